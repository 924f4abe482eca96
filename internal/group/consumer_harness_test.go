package group

import (
	"errors"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/assignor"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// reader is a client of the consumer protocol that does as it is told at once.
type reader struct {
	h       *harness
	request ConsumerHeartbeat
	owned   []assignor.Partition
	// forbidden is a topic that it may not describe.
	forbidden string
}

func (h *harness) newReader(id string, topics ...string) *reader {
	return &reader{h: h, request: ConsumerHeartbeat{
		Group: testGroup, Identity: Identity{MemberID: id}, ClientID: "app", ClientHost: "/127.0.0.1", BringsID: true,
		RebalanceTimeoutMs: int32(rebalanceTimeout.Milliseconds()), Topics: append([]string{}, topics...),
	}}
}

// send sends a full heartbeat, and learns nothing from the answer.
func (r *reader) send(epoch int32) (ConsumerReply, error) {
	request := r.request
	request.Epoch, request.Owned = epoch, append([]assignor.Partition{}, r.owned...)
	if err := request.Check(r.h.settings); err != nil {
		return ConsumerReply{}, err
	}
	reply, err := r.h.ConsumerHeartbeat(r.h.now, &request)
	if !errors.Is(err, ErrMatchFirst) {
		return reply, err
	}
	request.Match(r.h.catalog, func(topic string) bool { return topic != r.forbidden })
	return r.h.ConsumerHeartbeat(r.h.now, &request)
}

func (r *reader) beat() *reader {
	r.h.t.Helper()
	reply, err := r.send(r.request.Epoch)
	r.h.wantError(err, nil)
	r.request.Epoch, r.owned = reply.Epoch, partitionsOf(reply.Assigned)
	return r
}

func (r *reader) wantRefusal(epoch int32, want error) {
	r.h.t.Helper()
	_, err := r.send(epoch)
	r.h.wantError(err, want)
}

func (r *reader) wantOwned(want ...string) {
	r.h.t.Helper()
	var got []string
	for _, p := range r.owned {
		got = append(got, r.h.catalog.TopicByID(p.Topic).Name+"-"+strconv.Itoa(int(p.Index)))
	}
	r.h.wantEqual(got, want)
}

// settle takes readers through as many heartbeats as any one change needs.
func (h *harness) settle(readers ...*reader) {
	h.t.Helper()
	for range 4 {
		for _, r := range readers {
			r.beat()
		}
	}
	h.wantSummary(ConsumerType, Stable)
}

func (h *harness) wantSummary(groupType Type, phase Phase) {
	h.t.Helper()
	if g := h.groups[testGroup]; g == nil || g.summary().Type != groupType || g.summary().Phase != phase {
		h.t.Fatalf("the groups are %+v, want one that is %s and %s", h.Summaries(), groupType, phase)
	}
}

// owning offers a classic consumer's metadata for the topic "orders".
func owning(partitions ...int32) joinOption {
	return func(j *Join) {
		subscription := kmsg.ConsumerMemberMetadata{
			Version: 1, Topics: []string{"orders"},
			OwnedPartitions: []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: "orders", Partitions: partitions}},
		}
		j.Protocols = []Protocol{{Name: "range", Metadata: subscription.AppendTo(nil)}}
	}
}

func ordersAssignment(partitions ...int32) []byte {
	assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "orders", Partitions: partitions}}}
	return assignment.AppendTo(nil)
}

func (h *harness) ordersIn(data []byte) (partitions []int32) {
	assigned, plain := h.readAssignment(data)
	if !plain {
		h.t.Fatalf("%x is no assignment", data)
	}
	return Indexes(claimsOn(assigned, 0))
}

// soleClassic forms generation 1 of a classic consumer that has all of "orders".
func (h *harness) soleClassic(options ...joinOption) (id string) {
	id = h.reply(h.join("", append(options, owning())...), nil).MemberID
	h.reply(h.sync(id, 1, map[string][]byte{id: ordersAssignment(0, 1, 2)}), nil)
	return id
}

// liveKeys counts the keys whose last record is no tombstone.
func (h *harness) liveKeys() int { return len(lastValues(h.log)) }

func (h *harness) orders(partitions ...int32) (set []assignor.Partition) {
	for _, index := range slices.Sorted(slices.Values(partitions)) {
		set = append(set, assignor.Partition{Topic: h.catalog["orders"].ID, Index: index})
	}
	return set
}

func (h *harness) refuseWrites() { h.refusal = kafka.CoordinatorNotAvailable }
