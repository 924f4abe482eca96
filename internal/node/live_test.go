package node_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// liveProbes shows, for each dynamic broker setting that is no default for
// topics, that a running node obeys a change. The partition package checks the rest.
func liveProbes() map[string]func(*cluster) {
	return map[string]func(*cluster){
		"num.replica.fetchers": probeFetchers,
	}
}

func TestEveryDynamicBrokerSettingActsWithoutARestart(t *testing.T) {
	settings, err := config.Load(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range settings.DescribeBroker(config.Layers{}) {
		if entry.ReadOnly || !entry.Honoured || isTopicDefault(settings, entry.Key) {
			continue
		}
		t.Run(entry.Key, func(t *testing.T) {
			probe := liveProbes()[entry.Key]
			if probe == nil {
				t.Fatal("nothing shows that a change acts: read it from Broker.Settings, and add a probe")
			}
			inCluster(t, probe)
		})
	}
}

func isTopicDefault(settings *config.Node, key string) bool {
	return slices.ContainsFunc(settings.DescribeTopic(config.Layers{Broker: map[string]string{key: ""}}), func(e config.Entry) bool {
		return e.Source == config.SourceBroker
	})
}

// probeFetchers changes their number while writes are being copied.
func probeFetchers(c *cluster) {
	const voter = "controller.quorum.voters=4@n4:9093"
	c.add(4, controllerOnly, voter, "min.insync.replicas=3").launch()
	nodes := c.three(brokerOnly, voter)
	leader := nodes[0]
	leader.mustCreate("t", 30, 3)
	connections := func() int {
		time.Sleep(time.Second)
		return int(leader.metric("tidemark_connections_open"))
	}
	for _, fetchers := range []int{3, 1, 2} {
		each(nodes[:2], func(m *machine) {
			if m != leader {
				m.alter(nil, fmt.Sprint("num.replica.fetchers=", fetchers))
				return
			}
			for range 20 {
				leader.mustAnswerAWrite("t", kafka.None)
			}
		})
		if got := connections(); got != 2*fetchers {
			c.t.Errorf("two followers with %d fetchers each have %d connections", fetchers, got)
		}
		leader.mustAnswerAWrite("t", kafka.None)
	}
}
