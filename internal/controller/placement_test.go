package controller

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// rackedCluster has a broker for each letter, in the rack of that name.
func rackedCluster(t *testing.T, racks string) *cluster {
	c := newCluster(t, 0)
	for i, rack := range racks {
		r := c.registration(int32(i + 1))
		r.Rack = new(string(rack))
		c.join(r)
	}
	return c
}

func (c *cluster) placed(name string, partitions, factor int) []metadata.Partition {
	c.t.Helper()
	wantSame(c.t, "creation", c.create(kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: int32(partitions), ReplicationFactor: int16(factor)}), kafka.None)
	return c.image.Topic(name).Partitions
}

// spread is the gap between the live brokers with the most and the fewest of
// the first slots of the partitions' replicas.
func (c *cluster) spread(partitions []metadata.Partition, slots int) int {
	counts := make(map[int32]int)
	for _, broker := range c.image.Brokers() {
		if broker.Active() {
			counts[broker.ID] = 0
		}
	}
	for _, p := range partitions {
		for _, id := range p.Replicas[:slots] {
			counts[id]++
		}
	}
	values := slices.Collect(maps.Values(counts))
	return slices.Max(values) - slices.Min(values)
}

func (c *cluster) racksOf(brokers ids) int {
	racks := make(map[string]bool)
	for _, id := range brokers {
		racks[c.image.Broker(id).Rack] = true
	}
	return len(racks)
}

func TestEachTopicIsSpreadEvenly(t *testing.T) {
	for _, layout := range []struct {
		racks string
		count int
		gap   int // in replicas; keeping a partition's in different racks comes first
	}{
		{"a", 1, 1}, {"aa", 1, 1}, {"aaa", 1, 1}, {"aaaa", 1, 1}, {"aaaaaaa", 1, 1},
		{"abc", 3, 1}, {"aabb", 2, 1}, {"aabbcc", 3, 2}, {"abcabcabc", 3, 1}, {"aaabc", 3, math.MaxInt},
	} {
		c := rackedCluster(t, layout.racks)
		for factor := 1; factor <= min(len(layout.racks), 4); factor++ {
			for count := 1; count <= 25; count++ {
				name := fmt.Sprintf("%s-%dx%d", layout.racks, count, factor)
				partitions := c.placed(name, count, factor)
				if leaders, replicas := c.spread(partitions, 1), c.spread(partitions, factor); leaders > 1 || replicas > layout.gap {
					t.Errorf("%s: brokers differ by %d leaders and %d replicas", name, leaders, replicas)
				}
				for _, p := range partitions {
					wantSame(t, name+": the replicas' fault", checkReplicas(c.image, p.Replicas), nil)
					wantSame(t, name+": racks", c.racksOf(p.Replicas), min(factor, layout.count))
				}
			}
		}
	}
}

func TestSmallTopicsAreSpreadOverTheCluster(t *testing.T) {
	for _, racks := range []string{"aaa", "aaaaa", "aabbcc"} {
		for factor := 1; factor <= 3; factor++ {
			c := rackedCluster(t, racks)
			var all []metadata.Partition
			for i := range 60 {
				all = append(all, c.placed(fmt.Sprint(i), 1, factor)...)
				if leaders, replicas := c.spread(all, 1), c.spread(all, factor); leaders > 1 || replicas > 2 {
					t.Fatalf("%s, %d topics of factor %d: brokers differ by %d leaders and %d replicas", racks, i+1, factor, leaders, replicas)
				}
			}
		}
	}
}

func TestAddedPartitionsEvenOutTheirTopic(t *testing.T) {
	c := newCluster(t, 5)
	c.placed(subject, 2, 3)
	for count := range int32(20) {
		c.placed(fmt.Sprint(count), 1, 2)
		c.handle(&kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: subject, Count: count + 3}}})
		partitions := c.image.Topic(subject).Partitions
		wantSame(t, "partitions", len(partitions), int(count+3))
		if leaders, replicas := c.spread(partitions, 1), c.spread(partitions, 3); leaders > 1 || replicas > 2 {
			t.Fatalf("at %d partitions, brokers differ by %d leaders and %d replicas", count+3, leaders, replicas)
		}
	}
}

func TestFailedBrokersPartitionsFallToAllOthers(t *testing.T) {
	c := newCluster(t, 3)
	c.placed(subject, 12, 3)
	c.lose(1)
	led := make(map[int32]int)
	for _, p := range c.image.Topic(subject).Partitions {
		led[p.Leader]++
	}
	wantSame(t, "leaders", fmt.Sprint(led), "map[2:6 3:6]")
}

func TestFencedBrokersAreALastResort(t *testing.T) {
	c := newCluster(t, 3)
	c.lose(1)
	for _, p := range c.placed("enough", 6, 2) {
		wantSame(t, "on the fenced broker", slices.Contains(p.Replicas, 1), false)
	}
	for _, p := range c.placed("short", 6, 3) {
		wantSame(t, "the last replica", p.Replicas[2], 1)
		wantSame(t, "in sync", len(p.ISR), 2)
	}
	topic := kmsg.CreateTopicsRequestTopic{Topic: "refused", NumPartitions: 1, ReplicationFactor: 4}
	wantSame(t, "more replicas than brokers", c.create(topic), kafka.InvalidReplicationFactor)
	c.lose(2, 3)
	topic.ReplicationFactor = 1
	wantSame(t, "no live broker", c.create(topic), kafka.InvalidReplicationFactor)
}
