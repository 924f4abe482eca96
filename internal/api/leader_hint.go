package api

import (
	"slices"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// needsLeaderHint reports whether an error means that the client's idea of the leader is out of date.
func needsLeaderHint(code int16) bool {
	return code == int16(kafka.NotLeaderOrFollower) || code == int16(kafka.FencedLeaderEpoch)
}

// leaderHint names a partition's leader and adds its address to brokers, which
// spares the client a Metadata request (KIP-951). The topic goes by id if that is set.
func (v clusterView) leaderHint(name string, id kafka.UUID, index int32, brokers *[]wire.Broker) (leader, epoch int32) {
	topic := v.Topic(name)
	if !id.IsZero() {
		topic = v.TopicByID(id)
	}
	if topic == nil || index < 0 || int(index) >= len(topic.Partitions) {
		return kafka.NoNode, kafka.NoEpoch
	}
	state := &topic.Partitions[index]
	at, live := v.live(state.Leader)
	if live && !slices.ContainsFunc(*brokers, func(b wire.Broker) bool { return b.ID == at.id }) {
		*brokers = append(*brokers, wire.Broker{ID: at.id, Host: at.host, Port: at.port, Rack: at.rack})
	}
	return state.Leader, state.LeaderEpoch
}
