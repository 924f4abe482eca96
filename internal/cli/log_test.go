package cli

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/inspect"
	"github.com/tidemark-broker/tidemark/internal/producer"
	"github.com/tidemark-broker/tidemark/internal/record"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata")

// transcript collects commands with their output, and compares them with a file at the test's end.
type transcript struct{ bytes.Buffer }

func newTranscript(t *testing.T, name string) *transcript {
	path, err := filepath.Abs(filepath.Join("testdata", name))
	must(t, err)
	s := new(transcript)
	t.Cleanup(func() {
		if *update {
			writeFile(t, path, s.String())
		}
		want, err := os.ReadFile(path)
		must(t, err)
		if diff := cmp.Diff(string(want), s.String()); diff != "" {
			t.Errorf("the output differs from %s, which -update rewrites (-want +got):\n%s", name, diff)
		}
	})
	return s
}

func (s *transcript) run(t *testing.T, wantStatus int, line string) {
	t.Helper()
	before := listTree(t, ".")
	fmt.Fprintf(s, "$ tidemark log %s\n", escaped(line))
	if status := Run(strings.Split("log "+line, " "), s, s); status != wantStatus {
		t.Errorf("%q exits with %d, want %d", line, status, wantStatus)
	}
	s.WriteString("\n")
	if diff := cmp.Diff(before, listTree(t, ".")); diff != "" {
		t.Errorf("%q changed files:\n%s", line, diff)
	}
}

func TestDump(t *testing.T) {
	s := newTranscript(t, "log-dump.txt")
	enterDataDirectory(t)
	s.run(t, 0, "dump data --all --batches")
	s.run(t, 0, "dump data/orders-0 --from 00000000000000000005 --to 8")
	s.run(t, 0, "dump data/orders-0 --from 17 --all --json")
	s.run(t, 0, "dump data/orders-0 --from 18")
	s.run(t, 0, "dump "+ordersFile(6, ".timeindex"))
	s.run(t, 0, "dump "+ordersEpochs)

	writeOddRecords(t, "odd.log")
	s.run(t, 0, "dump odd.log")
	s.run(t, 0, "dump odd.log --json")
	s.run(t, 0, "verify odd.log")

	writeGroupRecords(t, "data/__consumer_offsets-3/00000000000000000000.log")
	s.run(t, 2, "dump data/__consumer_offsets-3")
	s.run(t, 0, "dump data/__consumer_offsets-3 --to 3 --json")
	s.run(t, 0, "dump data/__consumer_offsets-3 --to 0 --decode none")
	s.run(t, 2, "verify data/__consumer_offsets-3/00000000000000000000.log")

	overwrite(t, ordersFile(6, ".log"), 8, 0x7f)
	overwrite(t, ordersFile(6, ".log"), 3*orderBatchBytes-3, 'X')
	s.run(t, 2, "dump "+ordersFile(6, ".log"))
	s.run(t, 2, "verify data --json")
	s.run(t, 0, "verify "+ordersFile(0, ".index"))
	s.run(t, 0, "verify "+ordersEpochs)
}

func TestLogCommandsRefuseInOneLine(t *testing.T) {
	s := newTranscript(t, "log-refusals.txt")
	enterDataDirectory(t)
	must(t, syscall.Mkfifo("pipe.log", 0o666))
	writeFile(t, "copy.index", "")
	for _, line := range []string{
		"dump", "verify a b", "dmp", "dump no\x1bwhere", "verify .", "dump data/.kafka_cleanshutdown", "dump pipe.log", "verify copy.index",
		"dump data --fr\x1bom 1", "dump data --from -1", "dump data --to x", "dump data --from 5 --to 4", "dump data --decode yes",
	} {
		before := s.Len()
		if s.run(t, 1, line); strings.Count(s.String()[before:], "\n") != 3 {
			t.Errorf("%q gives more than one line", line)
		}
	}
}

type verifyCase struct {
	name   string
	status int
	change func(t *testing.T)
}

func overwriting(path string, at int, with ...byte) func(*testing.T) {
	return func(t *testing.T) { overwrite(t, path, at, with...) }
}

func writing(path, content string) func(*testing.T) {
	return func(t *testing.T) { writeFile(t, path, content) }
}

func removing(patterns ...string) func(*testing.T) {
	return func(t *testing.T) { remove(t, patterns...) }
}

func resizing(path string, size int64) func(*testing.T) {
	return func(t *testing.T) { must(t, os.Truncate(path, size)) }
}

func all(changes ...func(*testing.T)) func(*testing.T) {
	return func(t *testing.T) {
		for _, change := range changes {
			change(t)
		}
	}
}

func segmentCases() []verifyCase {
	const second, third = orderBatchBytes, 2 * orderBatchBytes
	first, middle, active := ordersFile(0, ".log"), ordersFile(6, ".log"), ordersFile(12, ".log")
	resealed := func(at int, with byte) func(*testing.T) {
		return func(t *testing.T) {
			edit(t, middle, func(content []byte) []byte {
				content[at] = with
				sealBatch(content[:second])
				return content
			})
		}
	}
	return []verifyCase{
		{"sound", 0, all()},
		{"a crash", 0, crash},
		{"a torn tail", 0, all(crash, resizing(active, third+70))},
		{"a tail of zeros", 0, all(crash, resizing(active, 4096))},
		{"a cut tail after a clean stop", 2, resizing(active, third+70)},
		{"a cut sealed segment", 2, all(crash, resizing(middle, third+10))},
		{"a lost last batch", 2, resizing(active, third)},
		{"a wrong length that looks like a torn tail", 2, all(crash, overwriting(active, 9, 1))},
		{"flipped bits in two segments", 2, all(overwriting(first, second+80, '!'), overwriting(active, third+80, '!'))},
		{"a length that is too short", 2, overwriting(first, 11, 60)},
		{"a wrong magic", 2, overwriting(first, second+16, 9)},
		{"an offset that falls", 2, overwriting(middle, second+7, 6)},
		{"an offset outside its segment", 2, overwriting(middle, second, 1)},
		{"an offset that overlaps the next segment", 2, overwriting(first, third+7, 5)},
		{"an epoch that falls across segments", 2, overwriting(active, 15, 0)},
		{"records that do not decode", 2, resealed(record.HeaderSize, 2)},
		{"a record's offset out of place", 2, resealed(record.HeaderSize+3, 8)},
		{"a lost segment", 2, removing(ordersFile(6, ".*"))},
		{"a segment that compaction emptied", 0, all(removing(ordersFile(6, ".*")), writing("data/cleaner-offset-checkpoint", "0\n1\norders 0 12\n"))},
		{"a swap that was interrupted", 0, func(t *testing.T) {
			kept, err := os.ReadFile(middle)
			must(t, err)
			writeFile(t, first+".swap", string(kept[second:]))
			remove(t, ordersFile(6, ".*"), ordersFile(0, ".*index"), ordersFile(0, ".summary"))
		}},
		{"segments that retention removed", 0, removing(ordersFile(0, ".*"))},
		{"an old format", 1, func(t *testing.T) {
			message := []byte("\x00\x00\xff\xff\xff\xff\x00\x00\x00\x01v")
			head := binary.BigEndian.AppendUint32(make([]byte, 8), uint32(4+len(message)))
			edit(t, first, func(content []byte) []byte {
				return slices.Concat(binary.BigEndian.AppendUint32(head, crc32.ChecksumIEEE(message)), message, content[second:])
			})
		}},
	}
}

func otherFileCases() []verifyCase {
	wrongProducer := func(t *testing.T) {
		var b record.Builder
		b.SetProducer(8, 0, 0)
		b.Add(fixtureTime, nil, nil)
		state := producer.NewState()
		state.Apply(b.Batch())
		writeFile(t, ordersFile(ordersEnd, ".snapshot"), string(state.AppendSnapshot(nil)))
	}
	return []verifyCase{
		{"wrong index entries", 0, all(overwriting(ordersFile(0, ".index"), 15, 1), overwriting(ordersFile(6, ".timeindex"), 7, 0))},
		{"indexes that are missing, cut or too long", 0, all(
			removing(ordersFile(0, ".index")), resizing(ordersFile(0, ".timeindex"), 12), resizing(ordersFile(6, ".index"), 11),
			overwriting(ordersFile(12, ".index"), 11, 99))},
		{"indexes as Kafka keeps them", 0, all(
			removing(ordersDir+"/*.summary"), resizing(ordersFile(12, ".index"), 800), resizing(ordersFile(12, ".timeindex"), 1200))},
		{"a garbled summary", 0, overwriting(ordersFile(0, ".summary"), 9, 1)},
		{"a garbled snapshot", 0, overwriting(ordersFile(ordersEnd, ".snapshot"), 20, 1)},
		{"another log's snapshot", 2, wrongProducer},
		{"garbled epochs", 0, writing(ordersEpochs, "0\n9\n")},
		{"missing epochs", 0, removing(ordersEpochs)},
		{"stale epochs", 0, writing(ordersEpochs, "0\n2\n0 0\n1 8\n")},
		{"wrong epochs", 2, writing(ordersEpochs, "0\n3\n0 0\n1 4\n2 16\n")},
		{"epochs that Kafka dropped with deleted records", 0, writing(ordersEpochs, "0\n2\n1 9\n2 16\n")},
		{"an epoch beyond the end", 0, writing(ordersEpochs, "0\n4\n0 0\n1 8\n2 16\n3 30\n")},
		{"a garbled checkpoint", 0, writing(highWatermarks, "0\n1\norders")},
		{"a high watermark beyond the end", 0, writing(highWatermarks, "0\n1\norders 0 30\n")},
		{"a lost partition", 2, all(removing(ordersDir), writing("data/meta.properties", ""))},
		{"a lost topic id", 2, removing(ordersDir + "/partition.metadata")},
	}
}

func TestVerify(t *testing.T) {
	s := newTranscript(t, "log-verify.txt")
	for _, c := range slices.Concat(segmentCases(), otherFileCases()) {
		t.Run(c.name, func(t *testing.T) {
			enterDataDirectory(t)
			c.change(t)
			fmt.Fprintf(s, "## %s\n", c.name)
			before := s.Len()
			if s.run(t, c.status, "verify data"); c.status != 0 || !strings.Contains(s.String()[before:], "repairable") {
				return
			}
			new(transcript).run(t, 2, "verify data --strict")
			restart(t)
			var after transcript
			if after.run(t, 0, "verify data --strict"); t.Failed() {
				t.Logf("after a start, which should have repaired it:\n%s", &after)
			}
		})
	}
}

// restart opens orders-0 as a node would, uses each index, and stops cleanly.
func restart(t *testing.T) {
	store, settings := fixtureStore()
	_, err := os.Stat(cleanShutdown)
	checkpoint := commitlog.Checkpoint{RecoveryPoint: 12}
	if err == nil {
		checkpoint.RecoveryPoint = ordersEnd
	}
	log, err := store.Open(ordersDir, settings, checkpoint, err == nil)
	must(t, err)
	for offset := log.StartOffset(); offset < log.End().Offset; offset++ {
		_, err := log.Locate(offset)
		must(t, err)
	}
	must(t, log.Close())
	store.Wait()
	recordCheckpoints(t, log.Checkpoint().RecoveryPoint, log.End().Offset)
}

func TestANodesOwnDirectoryIsSound(t *testing.T) {
	t.Chdir(t.TempDir())
	startNode(t, "data")()
	new(transcript).run(t, 0, "verify data --strict")
}

type failingWriter struct{ err error }

func (w failingWriter) Write([]byte) (int, error) { return 0, w.err }

func TestAClosedPipeEndsQuietlyAndAFullDiskDoesNot(t *testing.T) {
	enterDataDirectory(t)
	for _, command := range []string{"dump", "verify"} {
		var stderr bytes.Buffer
		if status := Run([]string{"log", command, "data"}, failingWriter{syscall.EPIPE}, &stderr); status != 141 || stderr.Len() > 0 {
			t.Errorf("%s into a closed pipe exits with %d and %q", command, status, &stderr)
		}
		if status := Run([]string{"log", command, "data"}, failingWriter{syscall.ENOSPC}, &stderr); status != 1 || !strings.Contains(stderr.String(), "no space") {
			t.Errorf("%s onto a full disk exits with %d and %q", command, status, &stderr)
		}
	}
}

func TestUsersBytesArePrintableAndLossless(t *testing.T) {
	anyBytes := rapid.OneOf(rapid.SliceOf(rapid.Byte()), rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) }))
	rapid.Check(t, func(t *rapid.T) {
		data := append([]byte{}, anyBytes.Draw(t, "data")...)
		printed := func(asJSON bool) string {
			var out strings.Builder
			p := newLogPrinter(&out, asJSON)
			p.value(inspect.Bytes(data))
			if p.Flush() != nil || !utf8.ValidString(out.String()) || strings.ContainsFunc(out.String(), func(c rune) bool { return !unicode.IsPrint(c) }) {
				t.Fatalf("%q is not fit for a terminal", out.String())
			}
			return out.String()
		}
		var fromText, fromJSON string
		_, textErr := fmt.Sscanf(printed(false), "%q", &fromText)
		encoded := []byte(printed(true))
		if json.Unmarshal(encoded, &fromJSON) != nil {
			var wrapped struct{ Base64 []byte }
			if err := json.Unmarshal(encoded, &wrapped); err != nil {
				t.Fatal(err)
			}
			fromJSON = string(wrapped.Base64)
		}
		if textErr != nil || fromText != string(data) || fromJSON != string(data) {
			t.Fatalf("%q comes back as %q from text (%v) and %q from JSON", data, fromText, textErr, fromJSON)
		}
	})
}
