package compat

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestTornTailIsCutOff(t *testing.T) {
	// Each tail is what a crash might leave of the batch that was being written.
	tails := map[string]func(batch []byte) []byte{
		"part of a header": func(batch []byte) []byte { return batch[:10] },
		"half a batch":     func(batch []byte) []byte { return batch[:len(batch)/2] },
		"all but one byte": func(batch []byte) []byte { return batch[:len(batch)-1] },
		"an unwritten end": func(batch []byte) []byte { clear(batch[len(batch)/2:]); return batch },
		"zeros":            func(batch []byte) []byte { return make([]byte, len(batch)) },
		"other bytes":      func(batch []byte) []byte { return bytes.Repeat([]byte{0x7f}, len(batch)) },
	}
	for name, tear := range tails {
		t.Run(name, func(t *testing.T) {
			survive(t, (*broker).kill, func(partitionDir string) {
				segments := filesIn(t, partitionDir, "*.log")
				rewrite(t, segments[len(segments)-1], func(segment []byte) []byte {
					batch, err := nextBatch(segment)
					must(t, "reading the last segment", err)
					return append(segment, tear(batch)...)
				})
			})
		})
	}
}

func TestDamagedIndexesAreRebuilt(t *testing.T) {
	damages := map[string]func(index []byte) []byte{
		"emptied":          func([]byte) []byte { return nil },
		"cut in an entry":  func(index []byte) []byte { return index[:max(0, len(index)-3)] },
		"cut after 48 B":   func(index []byte) []byte { return index[:min(48, len(index))] },
		"zeroed":           func(index []byte) []byte { return make([]byte, len(index)) },
		"padded with zero": func(index []byte) []byte { return append(index, make([]byte, 2400)...) },
		"reversed":         func(index []byte) []byte { slices.Reverse(index); return index },
		"one wrong byte": func(index []byte) []byte {
			// Entries take 8 or 12 bytes, so this is the last byte of an entry in either kind of index.
			if len(index) > 24 {
				index[len(index)/48*24+23] ^= 0x55
			}
			return index
		},
	}
	for ending, end := range endings() {
		for name, damage := range damages {
			t.Run(ending+"/"+name, func(t *testing.T) {
				survive(t, end, func(partitionDir string) {
					for _, path := range filesIn(t, partitionDir, "*index") {
						rewrite(t, path, damage)
					}
				})
			})
		}
	}
}

func TestMissingFilesAreRebuilt(t *testing.T) {
	for ending, end := range endings() {
		for _, pattern := range []string{"*.index", "*.timeindex", "*index", "*.snapshot"} {
			t.Run(ending+"/"+pattern, func(t *testing.T) {
				survive(t, end, func(partitionDir string) {
					for _, path := range filesIn(t, partitionDir, pattern) {
						must(t, "removing a file", os.Remove(path))
					}
				})
			})
		}
	}
}

// endings are the two ways for a broker to end. After a clean stop it has no reason to rescan its log.
func endings() map[string]func(*broker) {
	return map[string]func(*broker){"stopped": (*broker).stop, "killed": (*broker).kill}
}

// survive fills several segments, ends the broker, and has each partition's folder damaged. All that
// was acknowledged must then be there, and so must what is written next, after a further crash.
func survive(t *testing.T, end func(*broker), damage func(partitionDir string)) {
	b := startBroker(t, map[string]string{"offsets.topic.num.partitions": "1"})
	ledger := newLedger(b)
	ledger.extend(2 * entriesPerSegment)
	// The clean stop seals these segments for certain, with their indexes on disk and below the recovery point.
	b.stop()
	b.start()
	ledger.extend(entriesPerSegment)
	committer := newCommitter(b, "readers")

	end(b)
	for partition := range ledgerPartitions {
		damage(filepath.Join(b.DataDir, fmt.Sprintf("%s-%d", ledgerTopic, partition)))
	}
	b.start()
	ledger.verify()
	committer.verify()

	ledger.extend(10)
	b.kill()
	b.start()
	ledger.verify()
}

// filesIn returns the matching files in the order of their names, and fails if there is none.
func filesIn(t *testing.T, dir, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("%s has no file that matches %s (error: %v)", dir, pattern, err)
	}
	return paths
}

func rewrite(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, "reading a file to damage it", err)
	must(t, "damaging a file", os.WriteFile(path, change(data), 0o644))
}
