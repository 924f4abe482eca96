package inspect

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/logdir"
	"github.com/tidemark-broker/tidemark/internal/producer"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	testDir   = "/data/__consumer_offsets-0"
	firstName = testDir + "/00000000000000000000"
	// An offset of group g for partition 0 of topic t.
	offsetKey   = "\x00\x01\x00\x01g\x00\x01t\x00\x00\x00\x00"
	offsetValue = "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x2a\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01"
)

func diskWith(t testing.TB, files map[string][]byte) *vfs.Mem {
	disk := vfs.NewMem()
	err := vfs.MkdirAll(disk, testDir)
	for path, content := range files {
		err = errors.Join(err, vfs.WriteFile(disk, path, content))
	}
	if err != nil {
		t.Fatal(err)
	}
	return disk
}

func batchAt(offset int64, key, value string) record.Batch {
	var builder record.Builder
	builder.SetProducer(1, 0, int32(offset))
	builder.Add(1000+offset, []byte(key), []byte(value))
	b := builder.Batch()
	b.SetBaseOffset(offset)
	return b
}

func sealed(b []byte) []byte {
	binary.BigEndian.PutUint32(b[8:], uint32(len(b)-12))
	binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[record.CRCFrom:], crc32.MakeTable(crc32.Castagnoli)))
	return b
}

func faultsIn(t testing.TB, disk vfs.FS, path string) (faults []Fault, totals Totals) {
	totals, err := Verify(disk, path, func(f Fault) error {
		faults = append(faults, f)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return faults, totals
}

// exhaust reads every list, and fails on a value that a printer would not know.
func exhaust(t *testing.T, value any) {
	switch value := value.(type) {
	case Fields:
		for _, field := range value {
			exhaust(t, field.Value)
		}
	case List:
		for item := range value {
			exhaust(t, item)
		}
	case int, int16, int32, int64, bool, Word, Bytes, Millis:
	default:
		t.Errorf("an entry has a value of type %T", value)
	}
}

func dumpAll(t *testing.T, disk vfs.FS, onFault func(Fault)) {
	_, err := Dump(disk, "/data", DumpOptions{
		To: math.MaxInt64, AllFiles: true,
		OnEntry: func(e Entry) error { exhaust(t, e.Fields); return nil },
		OnFault: func(f Fault) error { onFault(f); return nil },
	})
	if err != nil {
		t.Fatal(err)
	}
}

func FuzzInspect(f *testing.F) {
	one, two := batchAt(0, offsetKey, offsetValue), batchAt(1, "\x00\x02\x00\x01g", "\x00\x00\x00\x00\x00\x00\x00\x01\xff\xff\xff\xff\x00\x00\x00\x00")
	producers := producer.NewState()
	producers.Apply(one)
	f.Add([]byte(slices.Concat(one, two)), []byte{0, 0, 0, 1, 0, 0, 0, byte(len(one))}, []byte("0\n1\n0 0\n"))
	f.Add([]byte(two), producers.AppendSnapshot(nil), []byte("0\n1\n__consumer_offsets 0 2\n"))
	f.Add(transactedLog(), abortedEntry(7, 0, 1), []byte{})
	f.Fuzz(func(t *testing.T, log, other, text []byte) {
		files := map[string][]byte{
			firstName + ".log": log, firstName + ".index": other, firstName + ".timeindex": other, firstName + ".summary": other, abortedName: other,
			testDir + "/00000000000000000002.snapshot": other, testDir + "/leader-epoch-checkpoint": text, "/data/" + logdir.RecoveryPointsName: text,
		}
		if len(log) >= record.HeaderSize {
			// With a true CRC, the fuzzer reaches the records.
			files[testDir+"/00000000000000000001.log"] = sealed(bytes.Clone(log))
		}
		disk := diskWith(t, files)
		check := func(fault Fault) {
			if fault.Position < 0 || fault.Position > int64(len(files[fault.File])) {
				t.Errorf("%+v lies outside its file", fault)
			}
		}
		faults, _ := faultsIn(t, disk, "/data")
		for _, fault := range faults {
			check(fault)
		}
		dumpAll(t, disk, check)
	})
}

// Only the base offset and the leader epoch escape the CRC, and there the neighbours tell.
func TestAnyDamagedByteIsFoundAndSparesTheOtherBatches(t *testing.T) {
	var log []byte
	for offset := range int64(3) {
		b := batchAt(offset, offsetKey, offsetValue)
		b.SetLeaderEpoch(1)
		log = append(log, b...)
	}
	size := len(log) / 3
	for at := size; at < 2*size; at++ {
		for _, flip := range []byte{0x01, 0x80} {
			damaged := bytes.Clone(log)
			damaged[at] ^= flip
			faults, totals := faultsIn(t, diskWith(t, map[string][]byte{firstName + ".log": damaged}), firstName+".log")
			if len(faults) != 1 || faults[0].Severity != Damage || faults[0].Position < int64(size) || totals.Records < 2 {
				t.Errorf("flipping %#x in byte %d of a batch gives %+v, and %d records", flip, at-size, faults, totals.Records)
			}
		}
	}
}

func TestMemoryDoesNotFollowTheInput(t *testing.T) {
	// One record with a value of 512 MiB, in frames of 1 MiB.
	const valueBytes = 512 << 20
	encoder, err := zstd.NewWriter(nil)
	if err != nil {
		t.Fatal(err)
	}
	head := binary.AppendVarint(append(binary.AppendVarint(nil, valueBytes+10), 0, 0, 0, 1), valueBytes)
	bomb := slices.Concat(batchAt(0, "", "")[:record.HeaderSize], encoder.EncodeAll(head, nil), bytes.Repeat(encoder.EncodeAll(make([]byte, 1<<20), nil), valueBytes>>20))
	bomb[record.CRCFrom+1] = byte(kafka.Zstd)

	longest := batchAt(0, offsetKey, offsetValue)
	binary.BigEndian.PutUint32(longest[8:], math.MaxInt32-12)

	// Each of these headers claims half of the file.
	decoy := batchAt(0, "", "")[:record.HeaderSize]
	binary.BigEndian.PutUint32(decoy[8:], 1<<20)

	for name, c := range map[string]struct {
		log  []byte
		want string
	}{
		"inflation": {sealed(bomb), "too large to read"},
		"length":    {longest, "ends inside a batch"},
		"decoys":    {bytes.Repeat(decoy, 2<<20/len(decoy)), "gave up"},
	} {
		disk := diskWith(t, map[string][]byte{firstName + ".log": c.log, "/copy.log": c.log})
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		verified, _ := faultsIn(t, disk, "/copy.log")
		var dumped []Fault
		dumpAll(t, disk, func(f Fault) { dumped = append(dumped, f) })
		runtime.ReadMemStats(&after)
		for _, faults := range [][]Fault{verified, dumped} {
			if len(faults) != 1 || !strings.Contains(faults[0].Message, c.want) {
				t.Errorf("%s gives %+v, want %q", name, faults, c.want)
			}
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 128<<20 {
			t.Errorf("%s took %d MiB", name, allocated>>20)
		}
	}
}

func TestAnUnreadableFileIsNoDamageAndEndsNothing(t *testing.T) {
	disk := diskWith(t, map[string][]byte{
		firstName + ".log":                    batchAt(0, offsetKey, offsetValue),
		testDir + "/00000000000000000001.log": batchAt(1, offsetKey, offsetValue),
	})
	disk.SetFault(func(_ vfs.Op, path string) error {
		if path == firstName+".log" {
			return syscall.EIO
		}
		return nil
	})
	if faults, totals := faultsIn(t, disk, testDir); totals.Faults[Unchecked] != 1 || totals.Faults[Damage] != 0 || totals.Records != 1 {
		t.Errorf("found %+v in %+v", faults, totals)
	}
}

func TestACallbacksErrorEndsTheDump(t *testing.T) {
	disk := diskWith(t, map[string][]byte{firstName + ".log": slices.Concat(batchAt(0, offsetKey, offsetValue), batchAt(1, offsetKey, offsetValue))})
	totals, err := Dump(disk, "/data", DumpOptions{To: math.MaxInt64, OnEntry: func(Entry) error { return syscall.EPIPE }})
	if !errors.Is(err, syscall.EPIPE) || totals.Batches != 1 {
		t.Errorf("the dump ends with %v after %d batches", err, totals.Batches)
	}
}
