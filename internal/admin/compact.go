package admin

import (
	"cmp"
	"context"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/insight"
)

// Compaction is what compacting one replica came to.
type Compaction struct {
	insight.Compaction
	Broker int32 `json:"broker"`
}

// Compact has every live broker compact its replicas of a topic, and waits for them.
// With an error, some may have done so all the same.
func (c *Client) Compact(ctx context.Context, topic string) (compactions []Compaction, _ error) {
	if _, err := c.Topic(ctx, topic); err != nil {
		return nil, err
	}
	answers, err := askAll(ctx, c, insight.LongestCompaction, insight.CompactTopic{Topic: topic})
	for broker, answer := range answers {
		err = cmp.Or(err, refused(answer.ErrorCode, answer.ErrorMessage))
		for _, p := range answer.Partitions {
			compactions = append(compactions, Compaction{p, broker})
		}
	}
	slices.SortFunc(compactions, func(a, b Compaction) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Broker, b.Broker))
	})
	return compactions, err
}
