package group

import (
	"bytes"
	"encoding/hex"
	"testing"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// These are records that Kafka 4.4 wrote.
const (
	goldenGroupKey   = "0002000a67702d62696c6c696e67"
	goldenOffsetKey0 = "0001000a67702d62696c6c696e67000967702d6f726465727300000000"
	goldenOffsetKey1 = "0001000a67702d62696c6c696e67000967702d6f726465727300000001"
	goldenTopicID    = "5400d4db9a874b81980ca536f13e70c6"
	goldenMemberUUID = "5ae163ff35104d58b03b2934693185c3"

	goldenStableGroup = "00030008636f6e73756d657200000001000572616e6765" +
		"0029696e73742d35616531363366662d333531302d346435382d623033622d323933343639333138356333000001a2ac29d33100000001" +
		"0029696e73742d35616531363366662d333531302d346435382d623033622d323933343639333138356333" +
		"0004696e7374000570726f6265000a2f3132372e302e302e31000003e80000271000000002010200000003030405"
	goldenOffset         = "0004000000000000002a00000007056e6f7465000001a2ac29d3410100105400d4db9a874b81980ca536f13e70c6"
	goldenExpiringOffset = "0001000000000000002a00046e6f7465000001a2ac29d34f000001a2ac2abdaf"
	goldenEmptyGroup     = "00030008636f6e73756d657200000002ffffffff000001a2ac29d36f00000000"
)

func unhex(t failer, text string) []byte {
	t.Helper()
	data, err := hex.DecodeString(text)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return data
}

func TestRecordsAreKafkasByteForByte(t *testing.T) {
	const name = "gp-billing"
	h := newHarness(t)
	h.createTopic("gp-orders", 2)
	h.catalog["gp-orders"].ID = kafka.UUID(unhex(t, goldenTopicID))
	h.random = bytes.NewReader(unhex(t, goldenMemberUUID))

	h.now = time.UnixMilli(0x1a2ac29d331)
	who := Identity{InstanceID: new("inst")}
	who.MemberID = h.reply(h.join("", static("inst"), func(j *Join) {
		j.Group, j.ClientID, j.RebalanceTimeout, j.Protocols[0].Metadata = name, "probe", time.Second, []byte{1, 2}
	}), nil).MemberID
	h.Sync(h.now, 100, &Sync{Group: name, Identity: who, Generation: 1, Assignments: map[string][]byte{who.MemberID: {3, 4, 5}}})
	commit := func(nowMs int64, partition, epoch int32, retentionMs int64) {
		o := offsetAt("gp-orders", partition, 42)
		o.LeaderEpoch, o.Metadata = epoch, "note"
		h.wantError(h.Commit(time.UnixMilli(nowMs), &Commit{Group: name, Identity: who, Generation: 1, RetentionMs: retentionMs, Offsets: []PartitionOffset{o}}), nil)
	}
	commit(0x1a2ac29d341, 1, 7, -1)
	commit(0x1a2ac29d34f, 0, -1, 60_000)
	h.Leave(time.UnixMilli(0x1a2ac29d36f), name, []Leaver{{Identity: who}})
	h.wantError(h.Delete(h.now, name), nil)

	var got [][2]string
	for _, r := range h.log {
		got = append(got, [2]string{hex.EncodeToString(r.Key), hex.EncodeToString(r.Value)})
		if len(r.Value) == 0 && r.Value != nil {
			t.Errorf("the tombstone of %x is empty, not null", r.Key)
		}
	}
	h.wantEqual(got, [][2]string{
		{goldenGroupKey, goldenStableGroup}, {goldenOffsetKey1, goldenOffset}, {goldenOffsetKey0, goldenExpiringOffset},
		{goldenGroupKey, goldenEmptyGroup}, {goldenOffsetKey0, ""}, {goldenOffsetKey1, ""}, {goldenGroupKey, ""},
	})
}

func (h *harness) replay(key, value string) {
	h.t.Helper()
	if understood, err := h.Replay(unhex(h.t, key), unhex(h.t, value)); !understood || err != nil {
		h.t.Fatalf("Replay = %v, %v", understood, err)
	}
}

func TestEveryVersionOfAnOffsetIsRead(t *testing.T) {
	const (
		key    = "000762696c6c696e67" + "00066f7264657273" + "00000002"
		offset = "000000000000002a"
		note   = "00016d"
		at     = "0000000000000064"
	)
	for name, test := range map[string]struct {
		key, value string
		epoch      int32
		expiry     int64
	}{
		"legacy key":      {"0000" + key, "0000" + offset + note + at, -1, -1},
		"v0":              {"0001" + key, "0000" + offset + note + at, -1, -1},
		"v1":              {"0001" + key, "0001" + offset + note + at + "00000000000000c8", -1, 200},
		"v2":              {"0001" + key, "0002" + offset + note + at, -1, -1},
		"v3":              {"0001" + key, "0003" + offset + "00000007" + note + at, 7, -1},
		"v4, no id":       {"0001" + key, "0004" + offset + "00000007" + "026d" + at + "00", 7, -1},
		"v4, a later tag": {"0001" + key, "0004" + offset + "00000007" + "026d" + at + "01" + "0901ff", 7, -1},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			h.replay(test.key, test.value)
			h.Start(h.now)
			fetch := Fetch{Group: testGroup, Offsets: []PartitionOffset{offsetAt("orders", 2, 0)}}
			h.wantError(h.Fetch(&fetch), nil)
			h.wantEqual(fetch.Offsets[0].Offset, Offset{
				Offset: 42, LeaderEpoch: test.epoch, Metadata: "m", CommitTimeMs: 100, ExpireTimeMs: test.expiry, TopicID: h.catalog["orders"].ID,
			})
		})
	}
}

func TestEveryVersionOfAGroupIsRead(t *testing.T) {
	const (
		head      = "000174" + "00000005" + "000170" + "00016d"
		at        = "0000000000000064"
		one       = "00000001" + "00016d"
		client    = "000163" + "000168"
		rebalance = "00007530"
		tail      = "00002710" + "0000000101" + "0000000102"
	)
	for value, wantRebalance := range map[string]time.Duration{
		"0000" + head + one + client + tail:                           sessionTimeout,
		"0001" + head + one + client + rebalance + tail:               rebalanceTimeout,
		"0002" + head + at + one + client + rebalance + tail:          rebalanceTimeout,
		"0003" + head + at + one + "ffff" + client + rebalance + tail: rebalanceTimeout,
		"0004" + "0274" + "00000005" + "0270" + "026d" + at + "02" + "026d" + "00" + "0263" + "0268" + rebalance + "00002710" + "0201" + "0202" + "00" + "00": rebalanceTimeout,
	} {
		h := newHarness(t)
		h.replay("0002000762696c6c696e67", value)
		h.Start(h.now)
		h.wantEqual(h.Describe(testGroup), Description{
			Summary: Summary{ID: testGroup, Type: ClassicType, Phase: Stable, ProtocolType: "t"}, Protocol: "p",
			Members: []Member{{Identity: Identity{MemberID: "m"}, ClientID: "c", ClientHost: "h", Metadata: []byte{1}, Assignment: []byte{2}}},
		})
		h.wantEqual(h.groups[testGroup].rebalanceTimeout(), wantRebalance)
		h.wantError(h.heartbeat("m", 5), nil)
		h.wantEqual(h.NextDeadline(), h.now.Add(sessionTimeout))
	}
}

func TestForeignRecordsAreSkippedAndDamagedOnesReported(t *testing.T) {
	h := newHarness(t)
	for _, test := range []struct {
		key, value string
		damaged    bool
	}{
		{key: "0011000167", value: "000000000001"},
		{key: "0003000167", value: "000100000001"},
		{key: "0003000167", value: "000000000001", damaged: true},
		{key: "ffff"},
		{key: goldenOffsetKey0, value: "0005ff"},
		{key: "00", damaged: true},
		{key: goldenOffsetKey0[:20], value: goldenOffset, damaged: true},
		{key: goldenOffsetKey0, value: goldenOffset[:20], damaged: true},
		{key: goldenGroupKey, value: goldenStableGroup[:100], damaged: true},
	} {
		if understood, err := h.Replay(unhex(t, test.key), unhex(t, test.value)); understood || (err != nil) != test.damaged {
			t.Errorf("Replay(%s, %s) = %v, %v", test.key, test.value, understood, err)
		}
	}
	h.wantEqual(h.Len(), 0)
}

func TestOffsetsOutliveAGroupRecordThatAloneWasDeleted(t *testing.T) {
	h := newHarness(t)
	leader, _ := h.stablePair(nil, nil)
	h.wantError(h.commit(leader, 2, offsetAt("orders", 0, 1)), nil)
	tombstone := h.log[0]
	tombstone.Value = nil
	h.log = append(h.log, tombstone)
	h.restart()
	h.wantGroup(Empty, 0)
	h.wantEqual(h.committed(), map[string]int64{"orders-0": 1})
}

func FuzzReplay(f *testing.F) {
	f.Add(unhex(f, goldenGroupKey), unhex(f, goldenStableGroup))
	f.Add(unhex(f, goldenOffsetKey1), unhex(f, goldenOffset))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		h := newHarness(t)
		if understood, _ := h.Replay(key, value); !understood {
			h.wantEqual(h.Len(), 0)
		}
		h.Start(h.now)
		h.pass(100 * 24 * time.Hour)
		for _, g := range h.Summaries() {
			h.wantEqual(g.Phase, Empty)
		}
	})
}

func FuzzReadSubscription(f *testing.F) {
	f.Add([]byte("\x00\x01\x00\x00\x00\x01\x00\x06orders"))
	f.Fuzz(func(t *testing.T, data []byte) {
		topics := map[string]bool{}
		readSubscription(data, topics)
		for topic := range topics {
			if !bytes.Contains(data, []byte(topic)) {
				t.Errorf("%q came from nowhere", topic)
			}
		}
	})
}
