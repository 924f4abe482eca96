package api

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/txn"
	"github.com/tidemark-broker/tidemark/internal/txnlink"
)

func (a *API) txnOffsetCommit(c call, request *kmsg.TxnOffsetCommitRequest) kmsg.Response {
	commit := group.Commit{
		Group:       request.Group,
		Identity:    group.Identity{MemberID: request.MemberID, InstanceID: request.InstanceID},
		Generation:  request.Generation,
		RetentionMs: -1,
		ByTopicID:   request.Version >= 6,
		Offsets:     stagedOffsets(request),
		StagedBy:    &group.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch},
	}
	err := a.Groups.CommitInTransaction(c.ctx, &commit, func(name kafka.TopicPartition) (func() error, error) {
		return a.clearOffsets(c, request, name)
	})
	a.logGroupRefusal(c, "refused to commit offsets in a transaction", request.Group, err)
	shared := txnOffsetCommitCode(err, request.Version)

	response := &kmsg.TxnOffsetCommitResponse{}
	offsets := commit.Offsets
	for _, topic := range request.Topics {
		results := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(topic.Partitions))
		for i := range results {
			results[i].Partition, results[i].ErrorCode = offsets[i].Partition, int16(cmp.Or(offsets[i].Code, shared))
		}
		if offsets = offsets[len(results):]; len(results) > 0 {
			response.Topics = append(response.Topics, kmsg.TxnOffsetCommitResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: results})
		}
	}
	return response
}

// clearOffsets does for a partition of the offsets topic what clearTransaction does for others.
func (a *API) clearOffsets(c call, request *kmsg.TxnOffsetCommitRequest, name kafka.TopicPartition) (checkGuard func() error, err error) {
	p, err := a.Partitions.ByName(name.Topic, name.Partition)
	if err != nil {
		return nil, kafka.NotCoordinator
	}
	check := txnlink.Check{
		TransactionalID: request.TransactionalID, Producer: txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}, Add: request.Version >= 5,
	}
	guard, err := p.Guard(writerOf(check))
	if err == nil && !guard.Open {
		check.Include(name, guard.CoordinatorEpoch)
		err = a.TxnLink.Check(c.ctx, check)[0]
	}
	return func() error { return p.CheckGuard(&guard) }, err
}

// txnOffsetCommitCode gives the code for err that clients of a version know.
func txnOffsetCommitCode(err error, version int16) kafka.ErrorCode {
	switch code := kafka.CodeOf(err); {
	case code == kafka.TransactionAbortable && version < 4:
		return kafka.InvalidTxnState
	case (code == kafka.GroupIDNotFound || code == kafka.StaleMemberEpoch) && version < 6:
		return kafka.IllegalGeneration
	case code == kafka.NotLeaderOrFollower:
		return kafka.NotCoordinator
	case code == kafka.ConcurrentTransactions:
		// Clients retry this one without looking for the coordinator again.
		return kafka.CoordinatorLoadInProgress
	default:
		return code
	}
}

// stagedOffsets lists a request's partitions, in its order.
func stagedOffsets(request *kmsg.TxnOffsetCommitRequest) []group.PartitionOffset {
	var offsets []group.PartitionOffset
	for _, topic := range request.Topics {
		for _, p := range topic.Partitions {
			offset := group.Offset{Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, CommitTimeMs: kafka.NoTimestamp, TopicID: topic.TopicID}
			if p.Metadata != nil {
				offset.Metadata = *p.Metadata
			}
			offsets = append(offsets, group.PartitionOffset{
				TopicPartition: kafka.TopicPartition{Topic: topic.Topic, Partition: p.Partition}, Offset: offset,
			})
		}
	}
	return offsets
}
