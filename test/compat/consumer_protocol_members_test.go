//go:build clients

package compat

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The events of Kafka's verifiable consumer, which every kind of member reports.
const (
	assignedEvent = "partitions_assigned"
	revokedEvent  = "partitions_revoked"
	consumedEvent = "records_consumed"
)

type memberEvent struct {
	Timestamp  int64
	Name       string
	Partitions []eventPartition
}

type eventPartition struct {
	Partition            int32
	MinOffset, MaxOffset int64
}

// A sharer is a real client that reads the shared topic as a member of the shared group.
type sharer struct {
	name   string
	events func() []memberEvent
	leave  func()
	// crash is nil for a client in the test's own process.
	crash func()
	// crashedAt is when it ceased to own anything without saying so.
	crashedAt time.Time
}

// tenure is a member's time with a partition, in Unix milliseconds. until is 0 while it lasts.
type tenure struct {
	member      string
	partition   int32
	from, until int64
}

func (s *sharer) tenures() (all []tenure) {
	end := func(at int64, ended func(partition int32) bool) {
		for i := range all {
			if all[i].until == 0 && ended(all[i].partition) {
				all[i].until = at
			}
		}
	}
	for _, e := range s.events() {
		for _, p := range e.Partitions {
			switch e.Name {
			case assignedEvent:
				all = append(all, tenure{member: s.name, partition: p.Partition, from: e.Timestamp})
			case revokedEvent:
				end(e.Timestamp, func(partition int32) bool { return partition == p.Partition })
			}
		}
	}
	if !s.crashedAt.IsZero() {
		end(s.crashedAt.UnixMilli(), func(int32) bool { return true })
	}
	return all
}

func (s *sharer) owned() (partitions []int32) {
	for _, t := range s.tenures() {
		if t.until == 0 {
			partitions = append(partitions, t.partition)
		}
	}
	return partitions
}

func startProcessSharer(f *fleet, name string, command *exec.Cmd) *sharer {
	f.t.Helper()
	process := startService(f.t, command)
	s := &sharer{name: name}
	s.events = func() (events []memberEvent) {
		output, err := os.ReadFile(command.Stdout.(*os.File).Name())
		must(f.t, "reading the output of "+name, err)
		for line := range strings.Lines(string(output)) {
			// The other lines are the client's log.
			if e := (memberEvent{}); json.Unmarshal([]byte(line), &e) == nil {
				events = append(events, e)
			}
		}
		return events
	}
	s.leave = func() {
		must(f.t, "stopping "+name, process.Signal(syscall.SIGTERM))
		select {
		case <-process.Exited():
		case <-bounded(f.t).Done():
			f.t.Fatalf("%s does not stop", name)
		}
	}
	s.crash = func() {
		must(f.t, "killing "+name, process.Kill())
		s.crashedAt = time.Now()
	}
	return s
}

func startJavaSharer(f *fleet, tools kafkaTools, protocol string) *sharer {
	return startProcessSharer(f, "Java on "+protocol, exec.Command(tools.path("verifiable-consumer"), "--bootstrap-server", strings.Join(f.seeds, ","),
		"--group-id", sharedGroup, "--topic", sharedTopic, "--group-protocol", protocol))
}

func startConfluentSharer(f *fleet, name string) *sharer {
	driver := python(f.t, "python-current", "share_confluent.py")
	return startProcessSharer(f, name, exec.Command(driver.interpreter, filepath.Join("clients", driver.file), strings.Join(f.seeds, ","), sharedGroup, sharedTopic))
}

func startFranzSharer(f *fleet, name string, options ...kgo.Opt) *sharer {
	var mu sync.Mutex
	var events []memberEvent
	report := func(name string, partitions ...eventPartition) {
		mu.Lock()
		defer mu.Unlock()
		events = append(events, memberEvent{time.Now().UnixMilli(), name, partitions})
	}
	reporting := func(name string) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			for _, partition := range partitions[sharedTopic] {
				report(name, eventPartition{Partition: partition})
			}
		}
	}
	client := f.client(append(options, kgo.ConsumerGroup(sharedGroup), kgo.ConsumeTopics(sharedTopic), kgo.FetchMaxWait(200*time.Millisecond),
		kgo.AutoCommitMarks(), kgo.AutoCommitInterval(200*time.Millisecond), kgo.HeartbeatInterval(200*time.Millisecond),
		kgo.OnPartitionsAssigned(reporting(assignedEvent)), kgo.OnPartitionsRevoked(reporting(revokedEvent)), kgo.OnPartitionsLost(reporting(revokedEvent)))...)
	var polling sync.WaitGroup
	polling.Go(func() {
		for ctx := f.t.Context(); ctx.Err() == nil; {
			fetches := client.PollFetches(ctx)
			if fetches.IsClientClosed() {
				return
			}
			fetches.EachRecord(func(r *kgo.Record) {
				report(consumedEvent, eventPartition{r.Partition, r.Offset, r.Offset})
				client.MarkCommitRecords(r)
			})
		}
	})
	f.t.Cleanup(polling.Wait)
	return &sharer{name: name, leave: client.Close, events: func() []memberEvent {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(events)
	}}
}
