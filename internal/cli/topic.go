package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/admin"
)

func topicCommand() *cobra.Command {
	command := parent("topic", "List, describe, create and change topics")
	f := withClient(command)
	command.AddCommand(&cobra.Command{
		Use: "list", Short: "List the topics", Example: "  tidemark topic list -b kafka1:9092", Args: cobra.NoArgs, RunE: f.run(listTopics),
	}, createTopicCommand(f))
	for _, named := range []*cobra.Command{
		{
			Use: "describe TOPIC", Short: "Show each partition's offsets and where every replica's log ends", Args: cobra.ExactArgs(1),
			Long: "Show a topic's own settings, and for each partition the log's start, the last stable offset (LSO),\n" +
				"the high watermark (HW) and each replica's log end offset (LEO). A ! marks a replica that is out of sync.",
			Example: "  tidemark topic describe orders", RunE: f.run(describeTopic),
		},
		alterTopicCommand(f),
		f.destructive(&cobra.Command{
			Use: "delete TOPIC...", Short: "Delete topics and their records", Args: cobra.MinimumNArgs(1),
			Example: "  tidemark topic delete orders --yes", RunE: f.run(deleteTopics),
		}),
		f.destructive(&cobra.Command{
			Use: "compact TOPIC", Short: "Compact a topic now, and report what that freed", Args: cobra.ExactArgs(1),
			Long: "Compact every replica of a topic whose cleanup.policy includes compact, its newest records too.\n" +
				"min.compaction.lag.ms, delete.retention.ms and open transactions still keep what they keep.",
			Example: "  tidemark topic compact __consumer_offsets --yes", RunE: f.run(compactTopic),
		}),
		{
			Use: "reassign TOPIC [PARTITION=BROKER,BROKER...]...", Short: "Move partitions to other brokers, and wait until they have", Args: cobra.MinimumNArgs(1),
			Long:    "Move partitions to other brokers. Interrupting ends only the wait; with just a topic, wait for the moves under way.",
			Example: "  tidemark topic reassign orders 0=1,2,4 1=2,4,1", RunE: f.run(reassignTopic),
		},
	} {
		named.ValidArgsFunction = f.completing(topicNames)
		command.AddCommand(named)
	}
	return command
}

func topicNames(s *session) (names []string, _ error) {
	topics, err := s.cluster.Topics(s.ctx)
	for _, topic := range topics {
		names = append(names, topic.Name)
	}
	return names, err
}

func topicResource(name string) admin.Resource {
	return admin.Resource{Type: kmsg.ConfigResourceTypeTopic, Name: name}
}

func listTopics(s *session, _ []string) error {
	type summary struct {
		Name            string `json:"name"`
		Partitions      int    `json:"partitions"`
		Replicas        int    `json:"replicas"`
		UnderReplicated int    `json:"underReplicated"`
		Offline         int    `json:"offline"`
	}
	topics, err := s.cluster.Topics(s.ctx)
	if err != nil {
		return err
	}
	summaries := make([]summary, len(topics))
	for i, topic := range topics {
		t := summary{Name: topic.Name, Partitions: len(topic.Partitions)}
		for _, p := range topic.Partitions {
			t.Replicas = max(t.Replicas, len(p.Replicas))
			if p.Leader < 0 {
				t.Offline++
			} else if len(p.ISR) < len(p.Replicas) {
				t.UnderReplicated++
			}
		}
		summaries[i] = t
	}
	return list(s, summaries, "TOPIC,PARTITIONS,REPLICAS,UNDER-REPLICATED,OFFLINE", func(t summary) []any {
		return []any{t.Name, t.Partitions, t.Replicas, t.UnderReplicated, t.Offline}
	})
}

// settingFlags collects KEY=VALUE flags. A value may have commas in it.
type settingFlags map[string]string

func (settingFlags) String() string { return "" }
func (settingFlags) Type() string   { return "key=value" }

func (f settingFlags) Set(pair string) error {
	key, value, found := strings.Cut(pair, "=")
	if !found || key == "" {
		return errors.New("write it as key=value")
	}
	f[key] = value
	return nil
}

func createTopicCommand(f *clientFlags) *cobra.Command {
	topic := admin.NewTopic{Configs: map[string]string{}}
	command := &cobra.Command{
		Use: "create TOPIC", Short: "Create a topic", Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		Example: "  tidemark topic create orders --partitions 6 --replicas 3 --set retention.ms=86400000",
		RunE: f.run(func(s *session, args []string) error {
			topic.Name = args[0]
			if err := s.cluster.CreateTopic(s.ctx, topic); err != nil {
				return err
			}
			return s.done(map[string]string{"created": topic.Name}, "Created %s.", topic.Name)
		}),
	}
	command.Flags().Int32VarP(&topic.Partitions, "partitions", "p", 0, "how many partitions (default the cluster's)")
	command.Flags().Int16VarP(&topic.ReplicationFactor, "replicas", "r", 0, "how many copies of each (default the cluster's)")
	command.Flags().Var(settingFlags(topic.Configs), "set", "a setting; may be repeated")
	return command
}

func alterTopicCommand(f *clientFlags) *cobra.Command {
	change := topicChange{set: settingFlags{}}
	command := &cobra.Command{
		Use: "alter TOPIC", Short: "Change a topic's settings, or add partitions", Args: cobra.ExactArgs(1),
		Example: "  tidemark topic alter orders --set cleanup.policy=compact,delete --unset retention.ms\n  tidemark topic alter orders --partitions 12",
	}
	command.RunE = f.run(func(s *session, args []string) error {
		if command.Flags().Changed("partitions") && change.partitions < 1 {
			return fmt.Errorf("--partitions is %d; give more than the topic has", change.partitions)
		}
		return change.apply(s, args[0])
	})
	command.Flags().Int32VarP(&change.partitions, "partitions", "p", 0, "how many partitions in all")
	command.Flags().Var(change.set, "set", "a setting; may be repeated")
	command.Flags().StringArrayVar(&change.unset, "unset", nil, "the `key` of a setting to put back to its default; may be repeated")
	command.MarkFlagsOneRequired("partitions", "set", "unset")
	return f.destructive(command)
}

// topicChange is what `topic alter` was asked for.
type topicChange struct {
	partitions int32 // 0 for as many as there are
	set        settingFlags
	unset      []string
}

// apply grows the topic last, so that a mistaken setting leaves nothing that cannot be undone.
func (c *topicChange) apply(s *session, name string) (err error) {
	if c.partitions > 0 {
		err = s.confirm("Grow %s to %d partitions? Keys will go to other partitions, and it cannot shrink again.", name, c.partitions)
	}
	hasSettings := len(c.set)+len(c.unset) > 0
	if err == nil && hasSettings {
		err = s.cluster.AlterSettings(s.ctx, topicResource(name), c.set, c.unset)
	}
	if err == nil && c.partitions > 0 {
		if err = s.cluster.GrowTopic(s.ctx, name, c.partitions, nil); err != nil && hasSettings {
			err = fmt.Errorf("the settings were changed, but not the partitions: %w", err)
		}
	}
	if err != nil {
		return err
	}
	return s.done(map[string]string{"altered": name}, "Altered %s.", name)
}

func deleteTopics(s *session, names []string) error {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	for _, name := range names {
		if _, err := s.cluster.Topic(s.ctx, name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if err := s.confirm("Delete %s, with every record?", strings.Join(names, ", ")); err != nil {
		return err
	}
	for i, name := range names {
		if err := s.cluster.DeleteTopic(s.ctx, name); err != nil {
			return fmt.Errorf("%s, after %s had been deleted: %w", name, counted(i, "topic"), err)
		}
	}
	return s.done(map[string][]string{"deleted": names}, "Deleted %s.", strings.Join(names, ", "))
}

func compactTopic(s *session, args []string) error {
	if err := s.confirm("Compact %s now? Records that later ones replace will be gone.", args[0]); err != nil {
		return err
	}
	compactions, err := s.cluster.Compact(s.ctx, args[0])
	if errors.Is(err, admin.ErrNotTidemark) {
		return errors.New("only Tidemark can be told to compact; on Kafka, lower the topic's max.compaction.lag.ms")
	}
	if len(compactions) == 0 {
		return err
	}
	var freed int64
	for _, c := range compactions {
		freed += max(c.BytesBefore-c.BytesAfter, 0)
	}
	err = errors.Join(err, list(s, compactions, "PARTITION,BROKER,BEFORE,AFTER", func(c admin.Compaction) []any {
		return []any{c.Partition, c.Broker, sizeText(&c.BytesBefore), sizeText(&c.BytesAfter)}
	}))
	if s.asJSON {
		return err
	}
	return errors.Join(err, s.say("Freed %s on %s.", sizeText(&freed), counted(len(compactions), "replica")))
}

func reassignTopic(s *session, args []string) error {
	name, replicas := args[0], map[int32][]int32{}
	for _, move := range args[1:] {
		partition, brokers, _ := strings.Cut(move, "=")
		var numbers []int32
		for _, word := range slices.Insert(strings.Split(brokers, ","), 0, partition) {
			number, err := strconv.ParseInt(word, 10, 32)
			if err != nil {
				return fmt.Errorf("%q is not a partition and its brokers, as in 0=1,2,3", move)
			}
			numbers = append(numbers, int32(number))
		}
		replicas[numbers[0]] = numbers[1:]
	}
	if len(replicas) > 0 {
		if err := s.cluster.Reassign(s.ctx, name, replicas); err != nil {
			return err
		}
	}
	ctx, stop := s.untilInterrupted()
	defer stop()
	bar := newProgressBar(s.err, "Copying")
	err := s.cluster.AwaitReassignment(ctx, name, bar.set)
	bar.clear()
	switch {
	case ctx.Err() != nil:
		return errors.New("no longer waiting; the cluster goes on with the move")
	case err != nil:
		return err
	}
	return s.done(map[string]string{"reassigned": name}, "No partition of %s is moving any more.", name)
}
