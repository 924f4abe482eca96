package partition

import (
	"slices"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// An open partition is handed new settings whenever they differ, so whatever
// changes them acts without a restart.
func TestEveryHonouredTopicSettingReachesPartitions(t *testing.T) {
	node, err := config.Load(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	resolve := func(configs map[string]string) settings {
		return *resolveSettings(node, metadata.Empty(), &metadata.Topic{Configs: configs})
	}
	for _, entry := range node.DescribeTopic(config.Layers{}) {
		// The controller obeys these two, and gives partitions the outcome.
		if !entry.Honoured || entry.Key == metadata.MinISRKey || entry.Key == "unclean.leader.election.enable" {
			continue
		}
		// Fetches and fetchers obey these.
		if entry.Key == config.LeaderThrottledKey || entry.Key == config.FollowerThrottledKey {
			continue
		}
		if !slices.ContainsFunc([]string{"7", "2000000", "0.25", "true", "gzip", "compact", "LogAppendTime"}, func(value string) bool {
			return resolve(map[string]string{entry.Key: value}) != resolve(nil)
		}) {
			t.Errorf("%s is honoured, but no value of it changes a partition's settings", entry.Key)
		}
	}
}
