package broker

import (
	"github.com/tidemark-broker/tidemark/internal/coordinator"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/partition"
)

// shardHolder is a coordinator.
type shardHolder interface {
	Load(index int32, log coordinator.Log, leaderEpoch int32)
	Drop(index int32)
}

// shards is the partitions of an internal topic that its coordinator was given.
type shards struct {
	topic  string
	holder shardHolder
	held   map[int32]leadership
}

// leadership is one spell as a partition's leader.
type leadership struct {
	partition *partition.Partition
	epoch     int32
}

func newShards(topic string, holder shardHolder) shards {
	return shards{topic: topic, holder: holder, held: map[int32]leadership{}}
}

// move makes the coordinator hold exactly the partitions that this broker
// leads, each loaded in its current epoch.
func (s shards) move(image *metadata.Image, partitions *partition.Manager) {
	for index, held := range s.held {
		if current, leading := s.leadershipOf(partitions, index); !leading || current != held {
			s.holder.Drop(index)
			delete(s.held, index)
		}
	}
	topic := image.Topic(s.topic)
	if topic == nil {
		return
	}
	for index := range int32(len(topic.Partitions)) {
		if current, leading := s.leadershipOf(partitions, index); leading && current != s.held[index] {
			s.holder.Load(index, current.partition, current.epoch)
			s.held[index] = current
		}
	}
}

func (s shards) leadershipOf(partitions *partition.Manager, index int32) (leadership, bool) {
	p, err := partitions.ByName(s.topic, index)
	if err != nil {
		return leadership{}, false
	}
	epoch, leading := p.LeaderEpoch()
	return leadership{partition: p, epoch: epoch}, leading
}
