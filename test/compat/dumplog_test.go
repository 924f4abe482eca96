//go:build clients

package compat

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestToolDumpLogReadsEveryFile(t *testing.T) {
	tools, b := findKafkaTools(t), startBroker(t, nil)
	ledger := newLedger(b)
	ledger.extend(5 * entriesPerSegment / 2)
	producerID, _, err := ledger.producer.ProducerID(bounded(t))
	must(t, "asking for the producer id", err)
	b.stop()

	dir := filepath.Join(b.DataDir, ledgerTopic+"-0")
	segments := dumpLog(t, tools, dir, ".log", "--print-data-log")
	if len(segments) != 3 {
		t.Fatalf("got %d segments, want 3", len(segments))
	}
	batchStarts := checkDumpedSegments(t, ledger, segments)

	t.Run("indexes", func(t *testing.T) {
		for _, index := range dumpIndexes(t, tools, dir, ".index", segments) {
			for _, entry := range index.lines {
				if got, found := batchStarts[entry.number(t, "offset")]; !found || got != entry.number(t, "position") {
					t.Errorf("the index of segment %d has %v, which is no batch's last offset and position", index.offset, entry)
				}
			}
		}
	})
	t.Run("time indexes", func(t *testing.T) {
		for _, index := range dumpIndexes(t, tools, dir, ".timeindex", segments) {
			for _, entry := range index.lines {
				if want := ledger.timeOf(entry.number(t, "offset")).UnixMilli(); entry.number(t, "timestamp") != want {
					t.Errorf("the time index of segment %d has %v, want timestamp %d", index.offset, entry, want)
				}
			}
		}
	})
	t.Run("snapshots", func(t *testing.T) {
		snapshots := dumpLog(t, tools, dir, ".snapshot")
		if last := snapshots[len(snapshots)-1].offset; last != ledger.length {
			t.Errorf("the last snapshot is at offset %d, want the log's end, %d", last, ledger.length)
		}
		for _, snapshot := range snapshots {
			// A producer has an entry for each batch that it may retry, oldest first.
			if len(snapshot.lines) != 5 {
				t.Fatalf("snapshot %d has %v, want five batches", snapshot.offset, snapshot.lines)
			}
			last := snapshot.offset - 1
			for _, batch := range slices.Backward(snapshot.lines) {
				if batch.number(t, "producerId") != producerID || batch.number(t, "lastOffset") != last || batch.number(t, "lastSequence") != last {
					t.Errorf("snapshot %d has %v, want producer %d with last offset and sequence %d", snapshot.offset, batch, producerID, last)
				}
				last = batch.number(t, "firstSequence") - 1
			}
		}
	})
}

// checkDumpedSegments demands the whole of the ledger's partition 0, and returns each batch's position by its last offset.
func checkDumpedSegments(t *testing.T, ledger *ledger, segments []dumpedFile) map[int64]int64 {
	t.Helper()
	batchStarts := map[int64]int64{}
	var next int64
	for _, segment := range segments {
		if segment.offset != next {
			t.Fatalf("segment %d follows offset %d", segment.offset, next-1)
		}
		for _, line := range segment.lines {
			if _, isBatch := line["baseOffset"]; isBatch {
				if line["isvalid"] != "true" || line.number(t, "partitionLeaderEpoch") != 0 {
					t.Fatalf("want a valid batch of leader epoch 0, got %v", line)
				}
				batchStarts[line.number(t, "lastOffset")] = line.number(t, "position")
				continue
			}
			want := ledger.entry(0, next)
			if line.number(t, "offset") != next || line["payload"] != string(want.Value) || line.number(t, "CreateTime") != want.Timestamp.UnixMilli() {
				t.Fatalf("want entry %d, got %v", next, line)
			}
			next++
		}
	}
	if next != ledger.length {
		t.Fatalf("got %d records, want %d", next, ledger.length)
	}
	return batchStarts
}

// dumpIndexes demands, for each segment, an index that has entries and passes the tool's sanity check.
func dumpIndexes(t *testing.T, tools kafkaTools, dir, suffix string, segments []dumpedFile) []dumpedFile {
	t.Helper()
	output := runDumpLog(t, tools, filesIn(t, dir, "*"+suffix), "--index-sanity-check")
	if passed := strings.Count(output, "passed sanity check"); passed != len(segments) {
		t.Fatalf("%d of %d indexes passed:\n%s", passed, len(segments), output)
	}
	indexes := dumpLog(t, tools, dir, suffix)
	for i, index := range indexes {
		if index.offset != segments[i].offset || len(index.lines) < 10 {
			t.Fatalf("index %d of segment %d has %d entries", index.offset, segments[i].offset, len(index.lines))
		}
	}
	return indexes
}

// A dumpedFile is what kafka-dump-log printed for the file that is named after offset.
type dumpedFile struct {
	offset int64
	lines  []dumpedLine
}

// A dumpedLine holds the "name: value" pairs of one batch, record, index entry or producer.
type dumpedLine map[string]string

func (l dumpedLine) number(t *testing.T, name string) int64 {
	t.Helper()
	number, err := strconv.ParseInt(l[name], 10, 64)
	if err != nil {
		t.Fatalf("no number %s in %v", name, l)
	}
	return number
}

func dumpLog(t *testing.T, tools kafkaTools, dir, suffix string, options ...string) []dumpedFile {
	t.Helper()
	pair := regexp.MustCompile(`(\w+): (\S+)`)
	paths := filesIn(t, dir, "*"+suffix)
	var files []dumpedFile
	for text := range strings.Lines(runDumpLog(t, tools, paths, options...)) {
		text = strings.TrimSuffix(text, "\n")
		switch {
		case strings.HasPrefix(text, "Dumping "):
			offset, err := strconv.ParseInt(strings.TrimSuffix(filepath.Base(text), suffix), 10, 64)
			must(t, "reading the offset in a file's name", err)
			files = append(files, dumpedFile{offset: offset})
		case !strings.HasPrefix(text, "Log starting offset"):
			pairs, payload, _ := strings.Cut(text, " payload: ")
			line := dumpedLine{"payload": payload}
			for _, match := range pair.FindAllStringSubmatch(pairs, -1) {
				line[match[1]] = match[2]
			}
			if len(files) == 0 || len(line) < 3 {
				t.Fatalf("kafka-dump-log said: %s", text)
			}
			files[len(files)-1].lines = append(files[len(files)-1].lines, line)
		}
	}
	if len(files) != len(paths) {
		t.Fatalf("%d of %d files were dumped", len(files), len(paths))
	}
	return files
}

// runDumpLog fails on any complaint: the tool reports an index that disagrees with its log, and still exits with 0.
func runDumpLog(t *testing.T, tools kafkaTools, paths []string, options ...string) string {
	t.Helper()
	arguments := append([]string{"--files", strings.Join(paths, ",")}, options...)
	output, complaints, err := capture(exec.CommandContext(bounded(t), tools.path("dump-log"), arguments...))
	must(t, fmt.Sprint("dumping ", paths), err)
	// Kafka's own files draw these too: the JVM's warnings, and a gap before any segment but the first.
	harmless := regexp.MustCompile(`WARNING: .*\n|Non-consecutive offsets in .*\n +-1 is followed by \d+\n`)
	if rest := harmless.ReplaceAllString(complaints, ""); rest != "" {
		t.Fatalf("kafka-dump-log complained:\n%s", rest)
	}
	return output
}
