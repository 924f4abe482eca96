package fetch

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/partition"
)

// The first versions of Fetch with each feature.
const (
	versionWithFollowerReads = 11
	versionWithTopicIDs      = 13
	versionWithReplicaState  = 15
)

// reader is who a session serves.
type reader struct {
	byID bool
	// follower has kafka.NoNode for its ID if the reader is a consumer.
	follower partition.Follower
	// anyReplica is set for a consumer that knows that followers serve reads.
	anyReplica bool
}

func readerOf(request *kmsg.FetchRequest) reader {
	r := reader{
		byID:       request.Version >= versionWithTopicIDs,
		follower:   partition.Follower{ID: request.ReplicaID, BrokerEpoch: kafka.NoEpoch},
		anyReplica: request.Version >= versionWithFollowerReads,
	}
	if request.Version >= versionWithReplicaState {
		r.follower = partition.Follower{ID: request.ReplicaState.ID, BrokerEpoch: request.ReplicaState.Epoch}
	}
	if r.follower.ID < 0 {
		r.follower = partition.Follower{ID: kafka.NoNode}
	}
	return r
}

func (r *reader) isFollower() bool { return r.follower.ID != kafka.NoNode }

func (r *reader) view(p *partition.Partition, leaderEpoch int32) (partition.View, error) {
	switch {
	case r.isFollower():
		return p.ViewFor(r.follower, leaderEpoch)
	case r.anyReplica:
		return p.LocalView(leaderEpoch)
	}
	return p.View(leaderEpoch)
}

// waitsOut reports whether a partition's error leaves the poll waiting. A
// follower can do nothing about most errors until its leader's metadata or its
// own changes, and either ends the poll. So it needs no back-off, and loses no
// time to one after a failover.
func (r *reader) waitsOut(err error) bool {
	return r.isFollower() && r.follower.BrokerEpoch != kafka.NoEpoch && kafka.CodeOf(err) != kafka.OffsetOutOfRange
}
