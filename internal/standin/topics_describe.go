package standin

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/admin"
)

func partitionFilters() []string {
	return []string{"unavailable-partitions", "under-replicated-partitions", "under-min-isr-partitions", "at-min-isr-partitions"}
}

func describeTopics(ctx context.Context, c *call, client *admin.Client) error {
	topics, err := chosenTopics(ctx, c, client)
	if err = cmp.Or(err, client.AddDetails(ctx, topics)); err != nil {
		return err
	}
	isFiltered := slices.ContainsFunc(partitionFilters(), c.has)
	for _, topic := range topics {
		settings, err := client.Settings(ctx, admin.Resource{Type: kmsg.ConfigResourceTypeTopic, Name: topic.Name})
		if err != nil {
			return err
		}
		var overrides []string
		minISR := 1
		for _, setting := range settings {
			if setting.Source != kmsg.ConfigSourceDefaultConfig {
				overrides = append(overrides, setting.Name+"="+orNull(setting.Value))
			}
			if number, err := strconv.Atoi(orNull(setting.Value)); err == nil && setting.Name == "min.insync.replicas" {
				minISR = number
			}
		}
		if !isFiltered && len(topic.Partitions) > 0 && (len(overrides) > 0 || !c.has("topics-with-overrides")) {
			c.printf("Topic: %s\tTopicId: %s\tPartitionCount: %d\tReplicationFactor: %d\tConfigs: %s\n",
				topic.Name, topic.ID, len(topic.Partitions), replicationFactor(topic.Partitions[0]), strings.Join(overrides, ","))
		}
		for _, p := range topic.Partitions {
			if !c.has("topics-with-overrides") && (!isFiltered || passesFilter(c, p, minISR)) {
				c.printf("\tTopic: %s%s\n", topic.Name, partitionLine(p))
			}
		}
	}
	return nil
}

func replicationFactor(p admin.Partition) int { return len(p.Replicas) - len(p.Adding) }

func passesFilter(c *call, p admin.Partition, minISR int) bool {
	return c.has("unavailable-partitions") && p.Leader < 0 ||
		c.has("under-replicated-partitions") && len(p.ISR) < replicationFactor(p) ||
		c.has("under-min-isr-partitions") && (p.Leader < 0 || len(p.ISR) < minISR) ||
		c.has("at-min-isr-partitions") && len(p.ISR) == minISR
}

func partitionLine(p admin.Partition) string {
	leader := "none"
	if p.Leader >= 0 {
		leader = strconv.Itoa(int(p.Leader))
	}
	line := "\tPartition: " + strconv.Itoa(int(p.Index)) + "\tLeader: " + leader + "\tReplicas: " + joinNumbers(p.Replicas) + "\tIsr: " + joinNumbers(p.ISR)
	if len(p.Adding)+len(p.Removing) > 0 {
		line += "\tAdding Replicas: " + joinNumbers(p.Adding) + "\tRemoving Replicas: " + joinNumbers(p.Removing)
	}
	if !p.KnowsELR {
		return line + "\tElr: N/A\tLastKnownElr: N/A"
	}
	return line + "\tElr: " + joinNumbers(p.ELR) + "\tLastKnownElr: " + joinNumbers(p.LastKnownELR)
}
