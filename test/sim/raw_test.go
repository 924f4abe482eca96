package sim

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/test/internal/batch"
	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

const (
	acksNone   = 0
	acksLeader = 1
	acksAll    = -1

	// moment is ample for any exchange between healthy nodes, and short of every timeout.
	moment = 200 * time.Millisecond
)

// connect opens a connection on which the broker gets exactly what a script sends.
func (m *machine) connect() *rawclient.Conn {
	m.cluster.t.Helper()
	socket, err := m.cluster.host("script").Dial(m.cluster.ctx, brokerAddress(m.id))
	m.cluster.must(err)
	return rawclient.Over(socket)
}

func (m *machine) call(request kmsg.Request) kmsg.Response {
	m.cluster.t.Helper()
	conn := m.connect()
	defer conn.Close()
	response, err := conn.Call(request)
	m.cluster.must(err)
	return response
}

// want ends the test unless two values are equal.
func want[T any](c *cluster, what string, got, wanted T) {
	c.t.Helper()
	if !cmp.Equal(got, wanted, cmpopts.EquateEmpty()) {
		c.t.Fatalf("%s: got %v, want %v", what, got, wanted)
	}
}

func (c *cluster) wantCode(what string, got int16, wanted *kerr.Error) {
	c.t.Helper()
	if typed := kerr.TypedErrorForCode(got); typed != wanted {
		c.t.Fatalf("%s: got %v, want %v", what, typed, wanted)
	}
}

// partitionOn123 creates a topic of one partition, led by node 1 and followed by
// 2 and 3. Settings are the topic's keys and values in turn.
func (c *cluster) partitionOn123(name string, settings ...string) kafka.TopicPartition {
	request := c.newTopic(name, -1, settings...)
	topic := &request.Topics[0]
	topic.ReplicationFactor = -1
	topic.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{1, 2, 3}}}
	return c.create(request)[0]
}

func newProduce(tp kafka.TopicPartition, acks int16, value string) *kmsg.ProduceRequest {
	return newKeyedProduce(tp, acks, nil, []byte(value))
}

func newKeyedProduce(tp kafka.TopicPartition, acks int16, key, value []byte) *kmsg.ProduceRequest {
	records := batch.New(batch.Record{Timestamp: time.Now().UnixMilli(), Key: key, Value: value}).Bytes()
	request := kmsg.NewPtrProduceRequest()
	request.Version, request.Acks, request.TimeoutMillis = 12, acks, 30_000
	request.Topics = []kmsg.ProduceRequestTopic{{
		Topic: tp.Topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: tp.Partition, Records: records}},
	}}
	return request
}

func produced(response kmsg.Response) kmsg.ProduceResponseTopicPartition {
	return response.(*kmsg.ProduceResponse).Topics[0].Partitions[0]
}

// write adds one batch for each offset from first to before end, with the offset as its value.
func (m *machine) write(tp kafka.TopicPartition, acks int16, first, end int64) {
	m.cluster.t.Helper()
	for offset := first; offset < end; offset++ {
		result := produced(m.call(newProduce(tp, acks, strconv.FormatInt(offset, 10))))
		m.cluster.wantCode("a write", result.ErrorCode, nil)
		want(m.cluster, "a write's offset", result.BaseOffset, offset)
	}
}

// numbers gives the values that write uses.
func numbers(first, end int64) (values []string) {
	for offset := first; offset < end; offset++ {
		values = append(values, strconv.FormatInt(offset, 10))
	}
	return values
}

func fetchFrom(tp kafka.TopicPartition, offset int64) *kmsg.FetchRequest {
	request := newFetch()
	addToFetch(request, tp, offset)
	return request
}

func fetched(response kmsg.Response) kmsg.FetchResponseTopicPartition {
	return response.(*kmsg.FetchResponse).Topics[0].Partitions[0]
}

func (m *machine) highWatermark(tp kafka.TopicPartition) int64 {
	m.cluster.t.Helper()
	result := fetched(m.call(fetchFrom(tp, m.logEnd(tp))))
	m.cluster.wantCode("a fetch", result.ErrorCode, nil)
	return result.HighWatermark
}

func (c *cluster) logEnds(tp kafka.TopicPartition) (ends []int64) {
	for _, m := range c.brokerNodes() {
		ends = append(ends, m.logEnd(tp))
	}
	return ends
}

// drain returns the values that a consumer gets within a moment.
func (c *cluster) drain(consumer *kgo.Client) (values []string) {
	c.t.Helper()
	for deadline := time.Now().Add(moment); time.Now().Before(deadline); c.sleep(glance) {
		fetches := pollNow(consumer)
		c.must(fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	return values
}

func pollNow(consumer *kgo.Client) kgo.Fetches {
	return consumer.PollFetches(nil) //nolint:staticcheck // a nil context means not to wait
}

func (c *cluster) awaitISR(tp kafka.TopicPartition, members ...int32) {
	c.await(fmt.Sprintf("the ISR of %v is %v", tp, members), func() bool {
		s := c.state(tp)
		if s.leader != kafka.NoNode {
			s = c.node(s.leader).sight().states[tp]
		}
		return slices.Equal(slices.Sorted(slices.Values(s.isr)), members)
	})
}

// awaitLeader waits until some broker knows that it leads the partition in an epoch after the given one.
func (c *cluster) awaitLeader(tp kafka.TopicPartition, after int32) *machine {
	c.await(fmt.Sprintf("%v has a new leader", tp), func() bool {
		s := c.state(tp)
		return s.epoch > after && s.leader != kafka.NoNode && c.node(s.leader).sight().states[tp].epoch == s.epoch
	})
	return c.node(c.state(tp).leader)
}

// wantLog waits for the cluster to come to rest, and checks the values that every replica holds.
func (c *cluster) wantLog(tp kafka.TopicPartition, wanted []string) {
	c.t.Helper()
	var values []string
	c.finalLogs().each(tp, func(_ int64, r batch.Record) { values = append(values, string(r.Value)) })
	want(c, "the log", values, wanted)
}

func (m *machine) logStart(tp kafka.TopicPartition) int64 {
	m.cluster.t.Helper()
	result := fetched(m.call(fetchFrom(tp, m.logEnd(tp))))
	m.cluster.wantCode("a fetch", result.ErrorCode, nil)
	return result.LogStartOffset
}

// values gives what the machine serves of a partition, from an offset on.
func (m *machine) values(tp kafka.TopicPartition, from int64) (values []string) {
	m.cluster.t.Helper()
	for {
		result := fetched(m.call(fetchFrom(tp, from)))
		m.cluster.wantCode("a fetch", result.ErrorCode, nil)
		batches, err := batch.Parse(result.RecordBatches)
		if m.cluster.must(err); len(batches) == 0 {
			return values
		}
		eachRecord(batches, func(offset int64, r batch.Record) {
			values, from = append(values, string(r.Value)), offset+1
		})
	}
}

func (m *machine) reassign(tp kafka.TopicPartition, replicas ...int32) {
	request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	request.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: tp.Topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: tp.Partition, Replicas: replicas}},
	}}
	m.cluster.wantCode("a reassignment", m.call(request).(*kmsg.AlterPartitionAssignmentsResponse).Topics[0].Partitions[0].ErrorCode, nil)
}

// handTo makes a broker the leader of a partition on nodes 1 to 3.
func (c *cluster) handTo(tp kafka.TopicPartition, heir *machine) {
	c.awaitWhole()
	heir.reassign(tp, append([]int32{heir.id}, slices.DeleteFunc([]int32{1, 2, 3}, func(id int32) bool { return id == heir.id })...)...)
	c.wantCode("a preferred election", heir.elect(tp, 0), nil)
	c.await(heir.name+" leads", func() bool { return heir.sight().states[tp].leader == heir.id })
}
