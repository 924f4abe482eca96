package standin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-broker/tidemark/internal/admin"
)

func topicsTool() *Tool {
	return &Tool{
		name: "kafka-topics", purpose: "Create, delete, describe or change a topic.", run: runTopics,
		flags: connectionFlags(
			flag{"list", "", "list topics"},
			flag{"describe", "", "describe topics"},
			flag{"create", "", "create a topic"},
			flag{"alter", "", "add partitions"},
			flag{"delete", "", "delete topics"},
			flag{"topic", "NAME", "the topic; a regular expression, except with --create"},
			flag{"topic-id", "ID", "the topic to describe"},
			flag{"partitions", "N", "the number of partitions"},
			flag{"replication-factor", "N", "the number of replicas"},
			flag{"replica-assignment", "1:2,2:3", "each partition's brokers"},
			flag{"config", "KEY=VALUE", "a setting of the topic to create; may be repeated"},
			flag{"if-exists", "", "succeed if there is no such topic"},
			flag{"if-not-exists", "", "succeed if the topic exists"},
			flag{"exclude-internal", "", "leave out internal topics"},
			flag{"topics-with-overrides", "", "describe only topics with settings of their own"},
			flag{"unavailable-partitions", "", "describe only partitions without a leader"},
			flag{"under-replicated-partitions", "", "describe only partitions with a replica out of sync"},
			flag{"under-min-isr-partitions", "", "describe only partitions below min.insync.replicas"},
			flag{"at-min-isr-partitions", "", "describe only partitions at min.insync.replicas"},
		),
	}
}

func runTopics(ctx context.Context, c *call) error {
	action, err := c.oneOf("list", "describe", "create", "alter", "delete")
	if err = cmp.Or(err, c.require("bootstrap-server")); err != nil {
		return err
	}
	if err := checkTopicFlags(c, action); err != nil {
		return err
	}
	client, err := c.connect(ctx, nil)
	if err == nil {
		defer client.Close()
		err = map[string]func(context.Context, *call, *admin.Client) error{
			"list": listTopics, "describe": describeTopics, "create": createTopic, "alter": growTopics, "delete": deleteTopics,
		}[action](ctx, c, client)
	}
	if err != nil {
		c.printf("Error while executing topic command : %v\n", err)
	}
	return err
}

func checkTopicFlags(c *call, action string) error {
	var problems []error
	if action != "list" && action != "describe" {
		problems = append(problems, c.require("topic"), c.forbid(action, "exclude-internal"))
	}
	if action != "describe" {
		problems = append(problems, c.forbid(action, append(partitionFilters(), "topics-with-overrides", "topic-id")...))
	}
	if action != "create" {
		problems = append(problems, c.forbid(action, "config", "replication-factor", "if-not-exists"))
	}
	switch action {
	case "create":
		problems = append(problems, c.forbid("replica-assignment", "partitions", "replication-factor"), c.forbid(action, "if-exists"))
	case "alter":
		problems = append(problems, c.require("partitions"))
	default:
		problems = append(problems, c.forbid(action, "partitions", "replica-assignment"))
	}
	_, badPartitions := c.number("partitions", 32)
	_, badReplicas := c.number("replication-factor", 16)
	return cmp.Or(append(problems, badPartitions, badReplicas, c.forbid("topics-with-overrides", partitionFilters()...))...)
}

// chosenTopics gives the topics that --topic or --topic-id match, or all.
func chosenTopics(ctx context.Context, c *call, client *admin.Client) ([]admin.Topic, error) {
	pattern := ".*"
	if c.has("topic") && !c.has("topic-id") {
		pattern = topicPattern(c.value("topic"))
	}
	matcher, err := regexp.Compile("^(?:" + pattern + ")$")
	if err != nil {
		return nil, fmt.Errorf("%s is an invalid regex: %w", pattern, err)
	}
	topics, err := client.Topics(ctx)
	topics = slices.DeleteFunc(topics, func(t admin.Topic) bool {
		return !matcher.MatchString(t.Name) || t.Internal && c.has("exclude-internal") || c.has("topic-id") && t.ID.String() != c.value("topic-id")
	})
	switch {
	case err != nil || len(topics) > 0 || c.has("if-exists") || c.has("list"):
	case c.has("topic-id"):
		err = misusef("TopicId '%s' does not exist as expected", c.value("topic-id"))
	case c.has("topic"):
		err = misusef("Topic '%s' does not exist as expected", c.value("topic"))
	}
	return topics, err
}

// topicPattern takes a list with commas as alternatives, and forgives quotes that a shell left in.
func topicPattern(given string) string {
	return strings.Trim(strings.NewReplacer(",", "|", " ", "").Replace(given), `"'`)
}

func listTopics(ctx context.Context, c *call, client *admin.Client) error {
	topics, err := chosenTopics(ctx, c, client)
	if err != nil {
		return err
	}
	names := make([]string, len(topics))
	for i, topic := range topics {
		names[i] = topic.Name
	}
	c.printf("%s\n", strings.Join(names, "\n"))
	return nil
}

func createTopic(ctx context.Context, c *call, client *admin.Client) error {
	partitions, _ := c.number("partitions", 32)
	replicas, _ := c.number("replication-factor", 16)
	topic := admin.NewTopic{Name: c.value("topic"), Partitions: int32(partitions), ReplicationFactor: int16(replicas), Configs: c.pairs("config")}
	if strings.ContainsAny(topic.Name, "._") {
		c.printf("WARNING: Due to limitations in metric names, topics with a period ('.') or underscore ('_') could collide. " +
			"To avoid issues it is best to use either, but not both.\n")
	}
	var err error
	switch topic.Assignment, err = replicaAssignment(c); {
	case err != nil:
		return err
	case c.has("partitions") && partitions < 1:
		return misuse("The partitions must be greater than 0")
	case c.has("replication-factor") && replicas < 1 && replicas != -1:
		return misuse("The replication factor must be between 1 and 32767 inclusive")
	case slices.ContainsFunc(c.values("config"), func(pair string) bool { return !strings.Contains(pair, "=") }):
		return misuse(`requirement failed: Invalid topic config: all configs to be added must be in the format "key=val".`)
	}
	for key, value := range topic.Configs {
		topic.Configs[key] = strings.TrimSpace(value)
	}
	switch err := client.CreateTopic(ctx, topic); {
	case err == nil:
		c.printf("Created topic %s.\n", topic.Name)
	case !c.has("if-not-exists") || !errors.Is(err, kerr.TopicAlreadyExists):
		return err
	}
	return nil
}

func replicaAssignment(c *call) (assignment [][]int32, _ error) {
	if !c.has("replica-assignment") {
		return nil, nil
	}
	for partition := range strings.SplitSeq(c.value("replica-assignment"), ",") {
		var replicas []int32
		for broker := range strings.SplitSeq(partition, ":") {
			id, err := strconv.ParseInt(strings.TrimSpace(broker), 10, 32)
			if err != nil {
				return nil, misusef("%q in --replica-assignment is no broker id", broker)
			}
			replicas = append(replicas, int32(id))
		}
		assignment = append(assignment, replicas)
	}
	return assignment, nil
}

func growTopics(ctx context.Context, c *call, client *admin.Client) error {
	count, _ := c.number("partitions", 32)
	assignment, badAssignment := replicaAssignment(c)
	topics, err := chosenTopics(ctx, c, client)
	if err = cmp.Or(badAssignment, err); err != nil {
		return err
	}
	for _, topic := range topics {
		// The option lists the existing partitions too.
		added := assignment[min(len(topic.Partitions), len(assignment)):]
		err = cmp.Or(err, client.GrowTopic(ctx, topic.Name, int32(count), added))
	}
	return err
}

func deleteTopics(ctx context.Context, c *call, client *admin.Client) error {
	topics, err := chosenTopics(ctx, c, client)
	for _, topic := range topics {
		err = cmp.Or(err, client.DeleteTopic(ctx, topic.Name))
	}
	return err
}
