// Package broker turns each metadata image into this node's duties, and then
// publishes it.
//
// It promises that whatever a published image says of this broker is already
// true: its partitions are open and have their roles, and its coordinator
// shards are loaded or loading.
package broker

import (
	"context"
	"sync/atomic"

	"github.com/tidemark-broker/tidemark/internal/coordinator"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/partition"
)

// Broker applies images. Apply belongs to one goroutine; Image and Await may
// be called from any.
type Broker struct {
	partitions *partition.Manager
	groups     *coordinator.Groups
	// shards holds the offsets partitions that the group coordinator was given.
	shards    map[int32]leadership
	published atomic.Pointer[publication]
}

// leadership is one spell as a partition's leader.
type leadership struct {
	partition *partition.Partition
	epoch     int32
}

type publication struct {
	image *metadata.Image
	// outdated is closed when a newer image is published.
	outdated chan struct{}
}

// New returns a broker that has published the empty image.
func New(partitions *partition.Manager, groups *coordinator.Groups) *Broker {
	b := &Broker{partitions: partitions, groups: groups, shards: map[int32]leadership{}}
	b.published.Store(&publication{image: metadata.Empty(), outdated: make(chan struct{})})
	return b
}

// Image returns the newest published image, without a lock.
func (b *Broker) Image() *metadata.Image { return b.published.Load().image }

// Await returns the first published image that satisfies ready, or the newest
// one when ctx ends.
func (b *Broker) Await(ctx context.Context, ready func(*metadata.Image) bool) *metadata.Image {
	for {
		current := b.published.Load()
		if ready(current.image) {
			return current.image
		}
		select {
		case <-current.outdated:
		case <-ctx.Done():
			return b.Image()
		}
	}
}

// Apply changes roles, then moves coordinator shards, then publishes image.
func (b *Broker) Apply(image *metadata.Image) error {
	before := b.published.Load()
	if err := b.partitions.Apply(image); err != nil {
		return err
	}
	b.moveShards(image)
	b.groups.ApplyImage(before.image, image)

	b.published.Store(&publication{image: image, outdated: make(chan struct{})})
	close(before.outdated)
	return nil
}

// moveShards makes the coordinator hold exactly the offsets partitions that
// this broker leads, each loaded in its current epoch.
func (b *Broker) moveShards(image *metadata.Image) {
	for index, held := range b.shards {
		if current, leading := b.leadershipOf(index); !leading || current != held {
			b.groups.Drop(index)
			delete(b.shards, index)
		}
	}
	offsets := image.Topic(kafka.OffsetsTopic)
	if offsets == nil {
		return
	}
	for index := range int32(len(offsets.Partitions)) {
		if current, leading := b.leadershipOf(index); leading && current != b.shards[index] {
			b.groups.Load(index, current.partition, current.epoch)
			b.shards[index] = current
		}
	}
}

func (b *Broker) leadershipOf(index int32) (leadership, bool) {
	p, err := b.partitions.ByName(kafka.OffsetsTopic, index)
	if err != nil {
		return leadership{}, false
	}
	epoch, leading := p.LeaderEpoch()
	return leadership{partition: p, epoch: epoch}, leading
}
