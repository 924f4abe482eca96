package adopt

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// planner turns Kafka's metadata into ours, and holds it against the partitions on the disk.
type planner struct {
	Source
	cluster        *cluster
	plan           *Plan
	nextProducerID int64
	stored         map[kafka.TopicPartition][]Partition
}

func (p *planner) add(record metadata.Record) { p.plan.Records = append(p.plan.Records, record) }

func (p *planner) notice(format string, args ...any) {
	p.plan.Notices = append(p.plan.Notices, fmt.Sprintf(format, args...))
}

func (p *planner) run(ctx context.Context) error {
	p.stored = map[kafka.TopicPartition][]Partition{}
	for _, stored := range p.Partitions {
		p.stored[stored.Name] = append(p.stored[stored.Name], stored)
	}
	topics := p.cluster.topics
	ids := slices.SortedFunc(maps.Keys(topics), func(a, b kafka.UUID) int { return strings.Compare(topics[a].name, topics[b].name) })
	// The quick checks come first, so that their refusals do not wait for a scan.
	if err := cmp.Or(p.addOtherSettings(), p.addRules()); err != nil {
		return err
	}
	for _, id := range ids {
		if err := p.addTopic(id, topics[id]); err != nil {
			return err
		}
	}
	for _, id := range ids {
		for index := range int32(len(topics[id].partitions)) {
			if err := p.addPartition(ctx, id, topics[id], index); err != nil {
				return err
			}
		}
	}
	if p.nextProducerID >= implausibleProducerID {
		return fmt.Errorf("its next producer id, %d, leaves too few", p.nextProducerID)
	}
	p.add(&metadata.ProducerIDs{Next: p.nextProducerID + producerIDGap})
	_, err := metadata.Empty().Apply(1, p.plan.Records...)
	return err
}

func (p *planner) addTopic(id kafka.UUID, t *topic) error {
	if kafka.CheckTopicName(t.name) != nil || t.name == kafka.MetadataTopic || id.IsZero() || len(t.partitions) == 0 {
		return fmt.Errorf("topic %q (id %s) lacks a legal name, an id or partitions", t.name, id)
	}
	for index := range int32(len(t.partitions)) {
		switch state := t.partitions[index]; {
		case state == nil:
			return fmt.Errorf("topic %q lacks partition %d", t.name, index)
		case !slices.Equal(state.replicas, []int32{p.NodeID}):
			return fmt.Errorf("partition %d of topic %q has its replicas on nodes %v, and this is node %d; reassign it to this node alone while Kafka runs",
				index, t.name, state.replicas, p.NodeID)
		}
	}
	p.add(&metadata.CreateTopic{ID: id, Name: t.name})
	p.plan.Topics++
	if t.name == kafka.ShareStateTopic {
		p.notice("share groups were in use: their state stays in %s, but Tidemark does not serve them", t.name)
	}
	return p.addTopicSettings(id, t.name)
}

func (p *planner) addTopicSettings(id kafka.UUID, name string) error {
	settings := p.cluster.configs[resource{topicResource, name}]
	for _, key := range sortedKeys(settings) {
		switch key {
		case "message.format.version", "message.downconversion.enable", "message.timestamp.difference.max.ms":
			p.notice("%s of topic %q is left behind, as Kafka 4 has no such setting either", key, name)
			continue
		}
		valid, err := config.ValidateTopic(map[string]*string{key: new(settings[key])})
		if err != nil {
			return fmt.Errorf("topic %q has a setting to change with kafka-configs while Kafka runs: %s", name, *kafka.WireMessage(err))
		}
		p.add(&metadata.SetConfig{Scope: metadata.TopicScope, TopicID: id, Key: key, Value: valid[key]})
	}
	return nil
}

func (p *planner) addOtherSettings() error {
	byKindAndName := func(a, b resource) int { return cmp.Or(cmp.Compare(a.kind, b.kind), strings.Compare(a.name, b.name)) }
	for _, owner := range slices.SortedFunc(maps.Keys(p.cluster.configs), byKindAndName) {
		var err error
		switch settings := p.cluster.configs[owner]; {
		case len(settings) == 0, owner.kind == topicResource:
		case owner == resource{brokerResource, ""}:
			err = p.addBrokerSettings(metadata.SetConfig{Scope: metadata.ClusterScope}, settings)
		case owner == resource{brokerResource, strconv.Itoa(int(p.NodeID))}:
			err = p.addBrokerSettings(metadata.SetConfig{Scope: metadata.BrokerScope, BrokerID: p.NodeID}, settings)
		case owner.kind == brokerResource:
			p.notice("the settings of broker %q are left behind, as it is not in the cluster", owner.name)
		case owner.kind == groupResource:
			p.addGroupSettings(owner.name, settings)
		case owner.kind == clientMetricsResource:
			p.notice("the client metrics subscription %q is left behind, as Tidemark collects none", owner.name)
		default:
			err = fmt.Errorf("%q has settings of resource type %d, which is %w", owner.name, owner.kind, errTooNew)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) addBrokerSettings(scope metadata.SetConfig, settings map[string]string) error {
	for _, key := range sortedKeys(settings) {
		if scope.Scope == metadata.BrokerScope && (key == metadata.MinISRKey || key == metadata.UncleanElectionsKey) {
			p.notice("this broker's own %s is left behind, as only a topic or the whole cluster can set it", key)
			continue
		}
		if p.LacksLoginSetting != nil && p.LacksLoginSetting(key, settings[key]) {
			return fmt.Errorf("its dynamic setting %s decides who gets in, and only the settings file can hold it here; "+
				"give it the same value there, or delete it with kafka-configs while Kafka runs", key)
		}
		stored, err := config.AcceptStored(key, settings[key])
		if err != nil {
			return fmt.Errorf("it has a dynamic broker setting to change with kafka-configs while Kafka runs: %w", err)
		}
		if stored.Notice != "" {
			p.notice("%s", stored.Notice)
		}
		if stored.Keep {
			scope.Key, scope.Value = key, stored.Value
			p.add(new(scope))
		}
	}
	return nil
}

// addPartition leaves the partition without a leader, and this node eligible.
// It is elected when it has registered, in an epoch above all of Kafka's.
func (p *planner) addPartition(ctx context.Context, id kafka.UUID, t *topic, index int32) error {
	name, theirs := kafka.TopicPartition{Topic: t.name, Partition: index}, t.partitions[index]
	state := metadata.Partition{
		Replicas: theirs.replicas, ELR: theirs.replicas, Leader: kafka.NoNode,
		LeaderEpoch: theirs.leaderEpoch, PartitionEpoch: theirs.partitionEpoch,
	}
	home, err := p.findHome(name, id)
	if err != nil {
		return err
	}
	if home != nil {
		found := &survey{planner: p, Partition: *home}
		if err := found.run(ctx); err != nil {
			return err
		}
		// The log is ahead of Kafka's metadata if Tidemark has served it before.
		state.LeaderEpoch = max(state.LeaderEpoch, found.leaderEpoch)
	}
	if min(state.LeaderEpoch, state.PartitionEpoch) < 0 || max(state.LeaderEpoch, state.PartitionEpoch) > math.MaxInt32/2 {
		return fmt.Errorf("partition %q has the impossible epochs %d and %d", name, state.LeaderEpoch, state.PartitionEpoch)
	}
	p.add(&metadata.SetPartition{TopicID: id, Index: index, State: state})
	p.plan.Partitions++
	return nil
}

// findHome returns nil for a partition that Kafka had yet to create.
func (p *planner) findHome(name kafka.TopicPartition, id kafka.UUID) (home *Partition, err error) {
	for _, stored := range p.stored[name] {
		storedID, err := commitlog.TopicID(p.Disk, stored.Path)
		switch {
		case err != nil:
			return nil, err
		case storedID == id && home != nil:
			return nil, fmt.Errorf("partition %q is in both %q and %q; move one copy out of log.dirs", name, home.Path, stored.Path)
		case storedID == id:
			home = &stored
		case storedID.IsZero():
			if contents, err := commitlog.Inspect(p.Disk, stored.Path); err != nil || contents == commitlog.Records {
				return nil, cmp.Or(err, fmt.Errorf("%q has records but no valid partition.metadata; restore that file, with the topic id %s", stored.Path, id))
			}
		}
	}
	if home != nil {
		return home, nil
	}
	for _, dir := range p.cluster.brokers[p.NodeID] {
		if !slices.Contains(p.DirIDs, dir) {
			return nil, fmt.Errorf("partition %q is missing, and so is Kafka's data directory with the id %s; give log.dirs the value that Kafka had", name, dir)
		}
	}
	p.notice("partition %q has no directory, and starts empty", name)
	return nil, nil
}
