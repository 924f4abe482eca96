package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// auditOffsets reads the offsets that a request is about to reset or delete, and
// returns what records the change. It is nil for any other request.
func (x access) auditOffsets(request kmsg.Request) func(kmsg.Response) {
	switch r := request.(type) {
	case *kmsg.OffsetCommitRequest:
		if r.Generation < 0 { // a member's commit is progress, not a reset
			return x.auditReset(r)
		}
	case *kmsg.OffsetDeleteRequest:
		before := x.committed(r.Group)
		return func(response kmsg.Response) {
			for _, t := range response.(*kmsg.OffsetDeleteResponse).Topics {
				for _, p := range t.Partitions {
					name := kafka.TopicPartition{Topic: t.Topic, Partition: p.Partition}
					x.recordOffset(p.ErrorCode, "offset deleted", r.Group, name, before, nil)
				}
			}
		}
	case *kmsg.DeleteGroupsRequest:
		before := map[string]offsetsByPartition{}
		for _, id := range r.Groups {
			if before[id] == nil {
				before[id] = x.committed(id)
			}
		}
		return func(response kmsg.Response) {
			for _, g := range response.(*kmsg.DeleteGroupsResponse).Groups {
				x.recordChange(g.ErrorCode, "group deleted", zap.String("group", clipped(g.Group)))
				for name := range before[g.Group] {
					x.recordOffset(g.ErrorCode, "offset deleted", g.Group, name, before[g.Group], nil)
				}
			}
		}
	}
	return nil
}

func (x access) auditReset(request *kmsg.OffsetCommitRequest) func(kmsg.Response) {
	before, asked := x.committed(request.Group), committedOffsets(request)
	return func(response kmsg.Response) {
		// The results are in the request's order.
		for _, t := range response.(*kmsg.OffsetCommitResponse).Topics {
			if topic := x.api.image().TopicByID(t.TopicID); topic != nil {
				t.Topic = topic.Name
			}
			for _, p := range t.Partitions {
				name := kafka.TopicPartition{Topic: t.Topic, Partition: p.Partition}
				x.recordOffset(p.ErrorCode, "offset reset", request.Group, name, before, &asked[0].Offset.Offset)
				asked = asked[1:]
			}
		}
	}
}

type offsetsByPartition map[kafka.TopicPartition]*int64

// committed is empty if the offsets can't be read, and then the change fails too.
func (x access) committed(groupID string) offsetsByPartition {
	fetches := []group.Fetch{{Group: groupID, All: true}}
	offsets := offsetsByPartition{}
	if errs := x.api.Groups.Fetch(x.ctx, fetches); errs[0] == nil {
		for _, o := range fetches[0].Offsets {
			offsets[o.TopicPartition] = &o.Offset.Offset
		}
	}
	return offsets
}

// recordOffset passes over an offset that stays as it was. One that is absent is null.
func (x access) recordOffset(code int16, event, groupID string, name kafka.TopicPartition, before offsetsByPartition, after *int64) {
	if old := before[name]; old != after && (old == nil || after == nil || *old != *after) {
		x.recordChange(code, event, zap.String("group", clipped(groupID)), partitionField(name.Topic, name.Partition),
			zap.Int64p("old", old), zap.Int64p("new", after))
	}
}
