//go:build clients

package compat

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestStreamsCountsExactlyOnceThroughKills(t *testing.T) {
	home, stateDir := fullKafkaHome(t), t.TempDir()
	f := startTransactionalFleet(t, map[string]string{"group.min.session.timeout.ms": "1000"})
	f.createTopic("words", 3, nil)
	f.createTopic("counts", 3, nil)
	stopWriting := writeWords(f)
	app := startWordCount(f, home, stateDir)
	reader := f.client(kgo.ConsumeTopics("counts"), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond))
	counts := tally{}
	awaitCounts := func(what string, enough func() bool) {
		t.Helper()
		app.eventually(what, func() error {
			must(t, "the brokers", f.Crashed())
			reader.PollFetches(nil).EachRecord(func(r *kgo.Record) { counts.add(t, r) }) //nolint:staticcheck // nil asks for what is at hand
			if !enough() {
				return fmt.Errorf("the counts are %v", counts)
			}
			return nil
		})
	}
	// Everything written so far must get through, so no partition can be stuck unseen.
	awaitProgress := func(what string) {
		t.Helper()
		var written int64
		for _, end := range f.ends("words") {
			written += end
		}
		began := time.Now()
		awaitCounts("counts "+what, func() bool { return counts.total() > written })
		t.Logf("the counts caught up %s after %v", what, time.Since(began).Round(time.Millisecond))
	}

	awaitProgress("at the start")
	for i, node := range f.Brokers {
		must(t, "killing a broker", node.Kill())
		if i > 0 {
			must(t, "killing the application", app.Kill())
			// With its folder it keeps its transactional id, and fences its old self. Without, it waits for a time-out.
			if i == 2 {
				stateDir = t.TempDir()
			}
			app = startWordCount(f, home, stateDir)
		}
		awaitProgress(fmt.Sprint("without ", node))
		must(t, "restarting the broker", node.Restart())
		f.awaitFullISRs()
	}
	want := stopWriting()
	awaitCounts("the last counts", func() bool { return counts.total() >= want.total() })
	must(t, "stopping the application", app.input.Close())
	defer context.AfterFunc(bounded(t), func() { _ = app.Kill() })()
	must(t, "the application's end", app.Wait())

	final := tally{}
	f.settled("counts", kgo.ReadCommitted(), func(r *kgo.Record) { final.add(t, r) })
	if diff := cmp.Diff(want, final); diff != "" {
		t.Errorf("counts (-written +counted):\n%s", diff)
	}
	var all int64
	f.settled("counts", kgo.ReadUncommitted(), func(*kgo.Record) { all++ })
	t.Logf("%d words were counted, and %d counts aborted", final.total(), all-final.total())
}

type tally map[string]int64

// add demands that a word's counts rise in steps of one.
func (c tally) add(t *testing.T, r *kgo.Record) {
	t.Helper()
	word := string(r.Key)
	if c[word]++; string(r.Value) != strconv.FormatInt(c[word], 10) {
		t.Fatalf("offset %d of partition %d counts %s of %q, want %d", r.Offset, r.Partition, r.Value, word, c[word])
	}
}

func (c tally) total() (total int64) {
	for count := range maps.Values(c) {
		total += count
	}
	return total
}

// writeWords writes steadily until it is told to stop, and then gives what it wrote.
func writeWords(f *fleet) (stop func() tally) {
	client, written := f.client(kgo.DefaultProduceTopic("words")), tally{}
	ctx, cancel := context.WithCancel(f.t.Context())
	done := make(chan struct{})
	var err error
	go func() {
		defer close(done)
		pace := time.Tick(5 * time.Millisecond)
		for i := int32(0); ctx.Err() == nil && err == nil; i++ {
			<-pace
			word := fmt.Sprint("word-", i%17)
			err = client.ProduceSync(f.t.Context(), &kgo.Record{Partition: i % 3, Value: []byte(word)}).FirstErr()
			written[word]++
		}
	}()
	f.t.Cleanup(func() {
		client.Close()
		<-done
	})
	return func() tally {
		cancel()
		<-done
		must(f.t, "writing words", err)
		return written
	}
}

type wordCount struct {
	service
	input io.Closer
}

func startWordCount(f *fleet, home, stateDir string) wordCount {
	f.t.Helper()
	// RocksDB unpacks itself into the temporary folder, and a kill would leave it there.
	command := exec.Command(filepath.Join(home, "bin", "kafka-run-class.sh"), "-Djava.io.tmpdir="+f.t.TempDir(),
		filepath.Join("clients", "WordCount.java"), strings.Join(f.seeds, ","), stateDir)
	input, err := command.StdinPipe()
	must(f.t, "making a pipe", err)
	return wordCount{startService(f.t, command), input}
}
