package sim

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/peer"
)

const (
	describeInterval  = 50 * time.Millisecond
	describesPerAudit = 5
	observerTimeout   = time.Second
)

// state is a partition as a broker describes it.
type state struct {
	leader, epoch                 int32
	replicas, isr, elr, lastKnown []int32
}

func (s state) String() string {
	text := fmt.Sprintf("leader %d, epoch %d, replicas %v, ISR %v", s.leader, s.epoch, s.replicas, s.isr)
	if len(s.elr)+len(s.lastKnown) > 0 {
		text += fmt.Sprintf(", ELR %v, last known ELR %v", s.elr, s.lastKnown)
	}
	return text
}

func (s state) equal(other state) bool {
	return s.leader == other.leader && s.epoch == other.epoch && slices.Equal(s.replicas, other.replicas) &&
		slices.Equal(s.isr, other.isr) && slices.Equal(s.elr, other.elr) && slices.Equal(s.lastKnown, other.lastKnown)
}

func (s state) whole() bool { return s.leader > 0 && len(s.isr) == len(s.replicas) }

// sight is what an observer knows of its broker. It is replaced, never changed.
type sight struct {
	states map[kafka.TopicPartition]state
	// audited says how far each replica has been read.
	audited map[kafka.TopicPartition]int64
}

// sight is empty unless the machine's present process is ready and has been heard from.
func (m *machine) sight() sight {
	if m.ready() {
		if s := m.process.sight.Load(); s != nil {
			return *s
		}
	}
	return sight{}
}

// seesWhole reports whether the node is ready and finds every replica in sync.
// A broker serves no metadata from before its own registration, so this is never
// old news about what an earlier process held.
func (m *machine) seesWhole() bool {
	states := m.sight().states
	for _, s := range states {
		if !s.whole() {
			return false
		}
	}
	return m.ready() && (states != nil || !m.isBroker)
}

// observer questions one broker as a client would, over a link that is never cut.
type observer struct {
	sight
	node   int32
	conn   *peer.Conn
	ledger *ledger
}

func (p *process) observe(ctx context.Context) {
	m := p.machine
	o := &observer{
		node: m.id, ledger: m.cluster.ledger, sight: sight{audited: map[kafka.TopicPartition]int64{}},
		conn: peer.New(peer.Options{
			Dial: m.cluster.host("observer").Dial, Address: brokerAddress(m.id), ClientID: "observer", MaxResponseBytes: 64 << 20,
		}),
	}
	defer o.conn.Close()
	for round := 0; round == 0 || pause(ctx, describeInterval); round++ {
		ctx, cancel := context.WithTimeout(ctx, observerTimeout)
		if o.describe(ctx) {
			for more := round%describesPerAudit == 0; more; {
				more = o.audit(ctx)
			}
			p.sight.Store(&sight{states: o.states, audited: maps.Clone(o.audited)})
		}
		cancel()
	}
}

func (o *observer) describe(ctx context.Context) (answered bool) {
	response, err := o.conn.Request(ctx, kmsg.NewPtrDescribeTopicPartitionsRequest())
	if err != nil {
		return false
	}
	states := make(map[kafka.TopicPartition]state, len(o.states))
	for _, topic := range response.(*kmsg.DescribeTopicPartitionsResponse).Topics {
		for _, p := range topic.Partitions {
			tp := kafka.TopicPartition{Topic: *topic.Topic, Partition: p.Partition}
			s := state{p.LeaderID, p.LeaderEpoch, p.Replicas, p.ISR, p.EligibleLeaderReplicas, p.LastKnownELR}
			states[tp] = s
			before := o.states[tp]
			if !s.equal(before) {
				o.ledger.described(tp, o.node, s)
			}
			if s.epoch != before.epoch {
				o.audited[tp] = o.ledger.logStart(tp) // a new leader may have made it cut what was read
			}
		}
	}
	o.states = states
	return true
}

// audit reads on in each of the broker's replicas, and reports whether there may be more.
func (o *observer) audit(ctx context.Context) (more bool) {
	request := newFetch()
	for tp, s := range o.states {
		if slices.Contains(s.replicas, o.node) {
			addToFetch(request, tp, o.audited[tp])
		}
	}
	response, err := o.conn.Request(ctx, request)
	if err != nil {
		return false
	}
	for _, topic := range response.(*kmsg.FetchResponse).Topics {
		for _, p := range topic.Partitions {
			tp := kafka.TopicPartition{Topic: topic.Topic, Partition: p.Partition}
			if p.ErrorCode == kerr.OffsetOutOfRange.Code {
				o.askStart(ctx, tp)
			}
			if p.ErrorCode != 0 {
				o.audited[tp] = o.ledger.logStart(tp) // its log may have been cut below that place, or start above it
				continue
			}
			o.ledger.started(tp, o.node, p.LogStartOffset)
			if o.states[tp].leader == o.node {
				o.ledger.leads(tp, o.node, p.LogStartOffset, p.HighWatermark)
			}
			batches := splitBatches(p.RecordBatches)
			for _, batch := range batches {
				o.ledger.served(tp, o.node, batch)
				o.audited[tp] = batch.NextOffset()
			}
			if len(batches) > 0 && o.audited[tp] > p.HighWatermark {
				o.ledger.failf(readsAreFinal, "node%d served %v up to %d, beyond its high watermark %d", o.node, tp, o.audited[tp], p.HighWatermark)
			}
			more = more || len(batches) > 0 && o.audited[tp] < p.HighWatermark
		}
	}
	return more
}

// askStart is for a leader: a follower tells its log start only to a fetch that it can serve.
func (o *observer) askStart(ctx context.Context, tp kafka.TopicPartition) {
	const earliest = -2
	p := kmsg.NewListOffsetsRequestTopicPartition()
	p.Partition, p.Timestamp = tp.Partition, earliest
	request := kmsg.NewPtrListOffsetsRequest()
	request.Version, request.Topics = 7, []kmsg.ListOffsetsRequestTopic{{Topic: tp.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{p}}}
	if response, err := o.conn.Request(ctx, request); err == nil {
		o.ledger.started(tp, o.node, response.(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].Offset)
	}
}

// newFetch is a consumer's request that does not wait, in the last version that names topics.
func newFetch() *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.ReplicaID, request.SessionEpoch = 12, -1, -1
	return request
}

func addToFetch(request *kmsg.FetchRequest, tp kafka.TopicPartition, offset int64) {
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = tp.Partition, offset, 1<<20
	request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: tp.Topic, Partitions: []kmsg.FetchRequestTopicPartition{p}})
}
