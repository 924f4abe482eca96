package broker

import (
	"slices"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/quota"
)

// Quotas returns the clients' quotas in the newest published image, or nil if there are none.
func (b *Broker) Quotas() *quota.Rules { return b.published.Load().quotas }

// quotasIn gives the rules that go with image, which follows before.
func quotasIn(image *metadata.Image, before *publication) *quota.Rules {
	switch quotas := image.Quotas(); {
	case quotas.Len() == 0:
		return nil
	case quotas == before.image.Quotas():
		return before.quotas
	default:
		return quota.NewRules(quotas.All())
	}
}

// throttleCopying sets the rates of copying, and the replicas that they apply to.
func (b *Broker) throttleCopying(image *metadata.Image, limits *config.Limits) {
	sent, fetched := b.throttledReplicas(image, limits)
	b.Partitions.SetMoveRate(limits.MoveRate)
	b.Fetches.Throttle().SetRate(limits.LeaderRate)
	b.Fetches.Throttle().Cover(sent)
	b.fetchers.Throttle().SetRate(limits.FollowerRate)
	b.fetchers.Throttle().Cover(fetched)
}

// throttledReplicas gives those that this broker sends, and those that it fetches, under a rate.
func (b *Broker) throttledReplicas(image *metadata.Image, limits *config.Limits) (sent, fetched quota.Replicas) {
	self, sent, fetched := b.Config.ID, quota.Replicas{}, quota.Replicas{}
	limitsSending, limitsFetching := limits.LeaderRate != quota.Unlimited, limits.FollowerRate != quota.Unlimited
	if !limitsSending && !limitsFetching {
		return nil, nil
	}
	for topic := range image.Topics() {
		if topic.Configs[config.LeaderThrottledKey] == "" && topic.Configs[config.FollowerThrottledKey] == "" {
			continue
		}
		settings := b.Config.ResolveTopic(config.Layers{Topic: topic.Configs})
		asLeader, asFollower := settings.LeaderThrottled.On(self), settings.FollowerThrottled.On(self)
		for index := range int32(len(topic.Partitions)) {
			p, replica := &topic.Partitions[index], quota.Replica{TopicID: topic.ID, Partition: index}
			// A leader sees for itself who is in sync, sooner than an image says so.
			if limitsSending && asLeader(index) && p.Leader == self {
				sent[replica] = true
			}
			if limitsFetching && asFollower(index) && slices.Contains(p.Replicas, self) && !slices.Contains(p.ISR, self) {
				fetched[replica] = true
			}
		}
	}
	return sent, fetched
}
