package compat

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A client drives one library or tool. Every client runs the same scenarios.
type client interface {
	// createTopic makes the job's topic, with the job's partition count.
	createTopic(ctx context.Context, job job) error
	// produce sends keys and values in order, each with the standard header, and waits for every
	// acknowledgement. The client's own partitioner places them.
	produce(ctx context.Context, job job, records []record) error
	// consume joins the job's group, reads the job's count of records, commits and closes.
	consume(ctx context.Context, job job) ([]record, error)
}

// features says what a client can do beyond producing and consuming in a group.
type features struct {
	codecs      []string
	idempotent  bool
	cooperative bool
	static      bool
}

// A job is what one run of a client is asked to do. The scripts in clients/ receive it as JSON.
type job struct {
	Broker      string `json:"broker"`
	Topic       string `json:"topic"`
	Partitions  int32  `json:"partitions"`
	Codec       string `json:"codec"`
	Group       string `json:"group"`
	ClientID    string `json:"client_id"`
	Instance    string `json:"instance"` // empty for a dynamic member
	Cooperative bool   `json:"cooperative"`
	Count       int    `json:"count"`
}

// A record is what every client can report about a record that it read.
type record struct {
	Partition int32
	Offset    int64
	Timestamp int64
	Headers   string // key=value, joined by commas
	Key       string
	Value     string
}

const (
	headerKey   = "origin"
	headerValue = "compat"

	scenarioPartitions = 4
	seedsPerPartition  = 5
	// A member learns of a rebalance from its heartbeat, so this sets the pace of the group scenarios.
	heartbeatInterval = 200 * time.Millisecond
)

// allCodecs is in the order of the codecs' numbers in a batch's attributes.
func allCodecs() []string { return []string{"none", "gzip", "snappy", "lz4", "zstd"} }

// testClient runs every scenario that the client has the features for.
func testClient(t *testing.T, c client, can features) {
	run := func(name string, test func(*scenario)) {
		t.Run(name, func(t *testing.T) { test(newScenario(t, c, can)) })
	}
	run("resume", (*scenario).resume)
	run("codecs", (*scenario).codecs)
	run("rebalance", func(s *scenario) { s.rebalance(false) })
	if can.cooperative {
		run("cooperative", func(s *scenario) { s.rebalance(true) })
	}
	if can.static {
		run("static", (*scenario).staticMember)
	}
}

// A scenario pairs a client with a broker of its own. franz-go is the witness of what the broker stored.
type scenario struct {
	t      *testing.T
	client client
	can    features
	broker *broker
	job    job
	made   int // records made so far, which keeps every value unique
}

func newScenario(t *testing.T, c client, can features) *scenario {
	b := startBroker(t, map[string]string{"num.partitions": fmt.Sprint(scenarioPartitions)})
	return &scenario{t: t, client: c, can: can, broker: b, job: job{
		Broker: b.Addr, Topic: "events", Partitions: scenarioPartitions, Codec: "none", Group: "readers", ClientID: "compat",
	}}
}

// resume: a group that committed, and whose broker then restarted, reads exactly what it had not read.
func (s *scenario) resume() {
	must(s.t, "creating the topic", s.client.createTopic(bounded(s.t), s.job))
	eventually(s.t, "the topic's partitions", func() error {
		if ends := s.broker.ends(s.job.Topic); len(ends) != scenarioPartitions {
			return fmt.Errorf("the topic has %d partitions, want %d", len(ends), scenarioPartitions)
		}
		return nil
	})
	s.expectToRead(s.job, s.produce("none"))

	unread := s.seed(allPartitions())
	s.broker.stop()
	s.broker.start()
	s.expectToRead(s.job, append(unread, s.produce("none")...))
}

// codecs: the client's batches are stored in the codec that it chose, and it reads them back.
func (s *scenario) codecs() {
	s.broker.createTopic(s.job.Topic, scenarioPartitions, nil)
	var stored []record
	for _, codec := range s.can.codecs {
		if codec != "none" {
			stored = append(stored, s.produce(codec)...)
		}
	}
	s.expectToRead(s.job, stored)
}

// produce has the client write new records, checks what the broker stored, and returns that.
func (s *scenario) produce(codec string) []record {
	s.t.Helper()
	sent := s.makeRecords(200)
	// One record is far larger than the clients' batches and than a socket's first buffer.
	sent[100].Value += strings.Repeat("0123456789", 20_000)
	before := s.broker.ends(s.job.Topic)
	job := s.job
	job.Codec = codec
	must(s.t, "producing with codec "+codec, s.client.produce(bounded(s.t), job, sent))

	var stored []record
	s.broker.scan(s.job.Topic, func(r *kgo.Record) {
		if r.Offset < before[r.Partition] {
			return
		}
		if got := allCodecs()[r.Attrs.CompressionType()]; got != codec {
			s.t.Fatalf("partition %d, offset %d is stored with codec %s, want %s", r.Partition, r.Offset, got, codec)
		}
		if s.can.idempotent && r.ProducerID < 0 {
			s.t.Fatalf("partition %d, offset %d has no producer id", r.Partition, r.Offset)
		}
		stored = append(stored, fromFranz(r))
	})
	if diff := gocmp.Diff(contentsByKey(sent), contentsByKey(stored)); diff != "" {
		s.t.Fatalf("records stored with codec %s (-sent +stored):\n%s", codec, diff)
	}
	return stored
}

// seed has the witness write a few records to each of the partitions.
func (s *scenario) seed(partitions []int32) []record {
	s.t.Helper()
	var batch []*kgo.Record
	for i, made := range s.makeRecords(seedsPerPartition * len(partitions)) {
		r := toFranz(s.job.Topic, made)
		r.Partition = partitions[i%len(partitions)]
		batch = append(batch, r)
	}
	s.broker.write(batch, kgo.ProducerBatchCompression(kgo.NoCompression()))
	var stored []record
	for _, r := range batch {
		stored = append(stored, fromFranz(r))
	}
	return stored
}

// makeRecords returns records whose values compress well: some clients drop a codec that does not help.
func (s *scenario) makeRecords(count int) []record {
	records := make([]record, count)
	for i := range records {
		s.made++
		records[i] = record{
			Headers: headerKey + "=" + headerValue,
			Key:     fmt.Sprintf("key-%d", s.made%50),
			Value:   fmt.Sprintf("value %d, grüße 🌊 %s", s.made, strings.Repeat("tide", 100)),
		}
	}
	return records
}

// expectToRead runs one consumer, which must read exactly these records and commit past them.
func (s *scenario) expectToRead(job job, want []record) {
	s.t.Helper()
	job.Count = len(want)
	s.expectRead(s.join(job), want)
}

func (s *scenario) expectRead(m *member, want []record) {
	s.t.Helper()
	<-m.done
	must(s.t, "consuming", m.err)
	if diff := gocmp.Diff(byPartition(want), byPartition(m.read)); diff != "" {
		s.t.Fatalf("records read (-stored +read):\n%s", diff)
	}
	ends, committed := s.broker.ends(s.job.Topic), s.broker.committed(s.job.Group, s.job.Topic)
	for partition, end := range ends {
		if committed[partition] != end && (end > 0 || committed[partition] > 0) {
			s.t.Fatalf("the group committed %v, want %v", committed, ends)
		}
	}
}

// A member is a consumer that runs beside the test.
type member struct {
	done chan struct{}
	read []record
	err  error
}

func (s *scenario) join(job job) *member {
	ctx := bounded(s.t)
	m := &member{done: make(chan struct{})}
	go func() {
		defer close(m.done)
		m.read, m.err = s.client.consume(ctx, job)
	}()
	s.t.Cleanup(func() {
		<-m.done
		if s.t.Failed() && m.err != nil {
			s.t.Logf("consumer %s: %v", job.ClientID, m.err)
		}
	})
	return m
}

func allPartitions() []int32 {
	partitions := make([]int32, scenarioPartitions)
	for i := range partitions {
		partitions[i] = int32(i)
	}
	return partitions
}

// contentsByKey keeps what a producer controls: the contents of each key's records, in order.
func contentsByKey(records []record) map[string][]string {
	contents := map[string][]string{}
	for _, r := range records {
		contents[r.Key] = append(contents[r.Key], r.Headers+" "+r.Value)
	}
	return contents
}

// byPartition drops the order between partitions, and keeps the order within each.
func byPartition(records []record) []record {
	return slices.SortedStableFunc(slices.Values(records), func(a, b record) int {
		return cmp.Compare(a.Partition, b.Partition)
	})
}
