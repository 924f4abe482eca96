package producer

import (
	"bytes"
	"encoding/binary"
	"math"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// writtenByKafka is what Kafka 4.4 wrote after the batches {7001, 2, 0, 3},
// {7001, 2, 3, 3} and {7002, 0, 2147483646, 3}.
const writtenByKafka = "\x00\x01\x77\xd5\x6f\xcc\x00\x00\x00\x02" +
	"\x00\x00\x00\x00\x00\x00\x1b\x59\x00\x02\x00\x00\x00\x05\x00\x00\x00\x00\x00\x00\x00\x05\x00\x00\x00\x02" +
	"\x00\x00\x01\x8b\xcf\xe5\x68\x14\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff" +
	"\x00\x00\x00\x00\x00\x00\x1b\x5a\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x08\x00\x00\x00\x02" +
	"\x00\x00\x01\x8b\xcf\xe5\x68\x14\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"

func TestSnapshotIsKafkas(t *testing.T) {
	want := NewState()
	want.Apply(send{7001, 2, 3, 3}.at(3))
	want.Apply(send{7002, 0, math.MaxInt32 - 1, 3}.at(6))
	if got, err := ParseSnapshot([]byte(writtenByKafka)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("error %v, or another state than that of each producer's last batch", err)
	}
	if got := want.AppendSnapshot([]byte("before")); string(got) != "before"+writtenByKafka {
		t.Errorf("wrote %x", got)
	}
}

func TestSnapshotAndReplayGiveTheLiveState(t *testing.T) {
	anySend := rapid.Custom(func(t *rapid.T) send {
		return send{
			id:       rapid.Int64Range(-1, 2).Draw(t, "id"),
			epoch:    rapid.SampledFrom([]int16{0, 0, 0, 0, 0, 0, 1}).Draw(t, "epoch"),
			sequence: rapid.Int32Min(-1).Draw(t, "sequence"),
			count:    rapid.IntRange(1, 4).Draw(t, "count"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		live, restored := NewState(), NewState()
		for i, s := range rapid.SliceOfN(anySend, 10, 60).Draw(t, "log") {
			if rapid.Bool().Draw(t, "restart") {
				var err error
				if restored, err = ParseSnapshot(restored.AppendSnapshot(nil)); err != nil {
					t.Fatal(err)
				}
			}
			live.Apply(s.at(int64(i) * 4))
			restored.Apply(s.at(int64(i) * 4))
			if !reflect.DeepEqual(live, restored) {
				t.Fatalf("the states differ after batch %d", i)
			}
		}
	})
}

func signed(snapshot []byte) []byte {
	if len(snapshot) >= countAt {
		binary.BigEndian.PutUint32(snapshot[crcAt:], checksum(snapshot))
	}
	return snapshot
}

func TestParseSnapshotRefusesDamage(t *testing.T) {
	with := func(at int, value byte) []byte {
		snapshot := []byte(writtenByKafka)
		snapshot[at] = value
		return snapshot
	}
	for mention, snapshot := range map[string][]byte{
		"too few":          []byte(writtenByKafka[:9]),
		"version 2":        with(1, 2),
		"CRC":              with(30, 9),
		"states 3 entries": signed(with(entriesAt-1, 3)),
		"93 bytes":         signed([]byte(writtenByKafka + "x")),
	} {
		if _, err := ParseSnapshot(snapshot); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v, want an error that mentions %q", err, mention)
		}
	}
}

func FuzzParseSnapshot(f *testing.F) {
	f.Add([]byte(writtenByKafka))
	f.Fuzz(func(t *testing.T, data []byte) {
		state, err := ParseSnapshot(signed(bytes.Clone(data)))
		if err != nil {
			return
		}
		// The states may differ in one place: a producer's newest batch is stored with the time of its last marker.
		stored := state.AppendSnapshot(nil)
		if again, err := ParseSnapshot(stored); err != nil || !bytes.Equal(again.AppendSnapshot(nil), stored) {
			t.Fatalf("error %v, or the state changed on its way through a snapshot", err)
		}
	})
}
