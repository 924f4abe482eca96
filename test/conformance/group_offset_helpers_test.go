package conformance

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// commitTopic is one topic of a commit, with an offset for each of its first partitions.
func commitTopic(to topic, offsets ...int64) kmsg.OffsetCommitRequestTopic {
	committed := kmsg.OffsetCommitRequestTopic{Topic: to.name, TopicID: to.id}
	for partition, offset := range offsets {
		p := kmsg.NewOffsetCommitRequestTopicPartition()
		p.Partition, p.Offset = int32(partition), offset
		committed.Partitions = append(committed.Partitions, p)
	}
	return committed
}

func (m *groupMember) commitRequest(topics ...kmsg.OffsetCommitRequestTopic) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation, RetentionTimeMillis: -1, Topics: topics,
	}
}

// commitAt returns the code of every partition, in the answer's order.
func (m *groupMember) commitAt(version int16, topics ...kmsg.OffsetCommitRequestTopic) []code {
	m.t.Helper()
	var codes []code
	for _, answered := range call(m.client, version, m.commitRequest(topics...)).Topics {
		for _, p := range answered.Partitions {
			codes = append(codes, code(p.ErrorCode))
		}
	}
	return codes
}

// commit returns the verdict on an offset for partition 0.
func (m *groupMember) commit(to topic, offset int64) (errorCode int16) {
	m.t.Helper()
	return int16(only(m.t, m.commitAt(offsetCommitVersion, commitTopic(to, offset))))
}

// outsider returns a client that commits without joining.
func (g testGroup) outsider() *groupMember {
	return &groupMember{client: g.client, group: g.id, generation: -1}
}

// store commits from outside, to each of a topic's first partitions.
func (g testGroup) store(to topic, offsets ...int64) {
	g.t.Helper()
	wantEqual(g.t, "commit", g.outsider().commitAt(offsetCommitVersion, commitTopic(to, offsets...)), make([]code, len(offsets)))
}

// committedOffset is one partition in an answer to OffsetFetch.
type committedOffset struct {
	Partition int32
	Offset    int64
	Epoch     int32
	Metadata  *string
	Code      code
}

func committedAt(partition int32, offset int64) committedOffset {
	return committedOffset{Partition: partition, Offset: offset, Epoch: -1, Metadata: new("")}
}

func offsetsOf(source topic, partitions ...int32) kmsg.OffsetFetchRequestGroupTopic {
	return kmsg.OffsetFetchRequestGroupTopic{Topic: source.name, TopicID: source.id, Partitions: partitions}
}

// offsetFetchRequest serves every version. Nil topics ask for all.
func (g testGroup) offsetFetchRequest(topics []kmsg.OffsetFetchRequestGroupTopic) *kmsg.OffsetFetchRequest {
	r := &kmsg.OffsetFetchRequest{Group: g.id, Groups: []kmsg.OffsetFetchRequestGroup{{Group: g.id, MemberEpoch: -1, Topics: topics}}}
	if topics != nil {
		r.Topics = make([]kmsg.OffsetFetchRequestTopic, len(topics))
	}
	for i, asked := range topics {
		r.Topics[i] = kmsg.OffsetFetchRequestTopic{Topic: asked.Topic, Partitions: asked.Partitions}
	}
	return r
}

// fetchOffsets returns every partition of an answer that has no error of its own, in its order.
func (g testGroup) fetchOffsets(version int16, topics ...kmsg.OffsetFetchRequestGroupTopic) []committedOffset {
	g.t.Helper()
	response := call(g.client, version, g.offsetFetchRequest(topics))
	if version >= 8 {
		return committedIn(g.t, only(g.t, response.Groups))
	}
	wantCode(g.t, "fetch offsets", response.ErrorCode, none)
	var all []committedOffset
	for _, answered := range response.Topics {
		for _, p := range answered.Partitions {
			all = append(all, committedOffset{p.Partition, p.Offset, p.LeaderEpoch, p.Metadata, code(p.ErrorCode)})
		}
	}
	return all
}

func committedIn(t *testing.T, group kmsg.OffsetFetchResponseGroup) []committedOffset {
	t.Helper()
	wantCode(t, "fetch offsets", group.ErrorCode, none)
	var all []committedOffset
	for _, answered := range group.Topics {
		for _, p := range answered.Partitions {
			all = append(all, committedOffset{p.Partition, p.Offset, p.LeaderEpoch, p.Metadata, code(p.ErrorCode)})
		}
	}
	return all
}

// offsets returns all of the group's offsets, in rising order.
func (g testGroup) offsets() []int64 {
	g.t.Helper()
	var offsets []int64
	for _, committed := range g.fetchOffsets(offsetFetchVersion) {
		offsets = append(offsets, committed.Offset)
	}
	slices.Sort(offsets)
	return offsets
}

func (g testGroup) wantOffsets(want ...int64) {
	g.t.Helper()
	wantEqual(g.t, "the group's offsets", g.offsets(), want)
}

// deleteOffsets returns the group's code, and those of the partitions in the answer's order.
func (g testGroup) deleteOffsets(from topic, partitions ...int32) (errorCode int16, each []code) {
	g.t.Helper()
	asked := kmsg.OffsetDeleteRequestTopic{Topic: from.name}
	for _, partition := range partitions {
		asked.Partitions = append(asked.Partitions, kmsg.OffsetDeleteRequestTopicPartition{Partition: partition})
	}
	response := call(g.client, 0, &kmsg.OffsetDeleteRequest{Group: g.id, Topics: []kmsg.OffsetDeleteRequestTopic{asked}})
	for _, answered := range response.Topics {
		for _, p := range answered.Partitions {
			each = append(each, code(p.ErrorCode))
		}
	}
	return response.ErrorCode, each
}

// deleteOffset returns the verdict on partition 0, in a request that must succeed as a whole.
func (g testGroup) deleteOffset(from topic) (errorCode int16) {
	g.t.Helper()
	whole, each := g.deleteOffsets(from, 0)
	wantCode(g.t, "delete offsets", whole, none)
	return int16(only(g.t, each))
}
