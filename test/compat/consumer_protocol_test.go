//go:build clients

package compat

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

const (
	sharedGroup      = "sharers"
	sharedTopic      = "shared"
	sharedPartitions = 12
)

// sharing is a cluster, and every member that its shared group has had.
type sharing struct {
	*fleet
	everyone []*sharer
}

// The group starts classic, is rolled onto the consumer protocol, and ends classic.
func TestConsumerProtocolIsSharedByJavaFranzAndConfluent(t *testing.T) {
	tools := findKafkaTools(t)
	s := &sharing{fleet: startFleet(t, cluster.Combined, map[string]string{
		"group.consumer.heartbeat.interval.ms": "200", "group.consumer.min.heartbeat.interval.ms": "200",
		"group.consumer.session.timeout.ms": "10000", "group.consumer.min.session.timeout.ms": "10000",
	})}
	s.createTopic(sharedTopic, sharedPartitions, nil)
	// The one assignor that Java's verifiable consumer and franz-go both have is eager.
	oldJava, oldFranz := startJavaSharer(s.fleet, tools, "classic"), startFranzSharer(s.fleet, "classic franz-go", kgo.Balancers(kgo.RangeBalancer()))
	s.awaitShared("classic", oldJava, oldFranz)
	confluent := startConfluentSharer(s.fleet, "confluent-kafka")
	s.awaitShared("consumer", oldJava, oldFranz, confluent)

	oldJava.leave()
	oldFranz.leave()
	java, franz := startJavaSharer(s.fleet, tools, "consumer"), startFranzSharer(s.fleet, "franz-go", kgo.ServerSideBalancer())
	s.awaitShared("consumer", java, franz, confluent)
	s.expectToolToList(tools, 3)

	before, coordinator := s.memberIDs(), s.coordinator()
	must(t, "killing the coordinator", coordinator.Kill())
	s.awaitShared("consumer", java, franz, confluent)
	second := startConfluentSharer(s.fleet, "second confluent-kafka")
	s.awaitShared("consumer", java, franz, confluent, second)
	if after := s.memberIDs(); slices.ContainsFunc(before, func(id string) bool { return !slices.Contains(after, id) }) {
		t.Errorf("the members were %q before the failover, and are %q", before, after)
	}
	must(t, "restarting the coordinator", coordinator.Restart())

	java.crash()
	confluent.crash()
	s.awaitShared("consumer", franz, second)
	cooperative := startFranzSharer(s.fleet, "cooperative franz-go")
	s.awaitShared("consumer", franz, second, cooperative)
	franz.leave()
	second.leave()
	s.awaitShared("classic", cooperative)
	s.expectOneOwnerAtATime()
}

// awaitShared waits until the members own equal shares of the topic, in a group of
// a type. Then it writes to every partition, and waits until all is read and committed.
func (s *sharing) awaitShared(groupType string, members ...*sharer) {
	s.t.Helper()
	var names []string
	for _, m := range members {
		if names = append(names, m.name); !slices.Contains(s.everyone, m) {
			s.everyone = append(s.everyone, m)
		}
	}
	s.eventually(fmt.Sprintf("a %s group of %q", groupType, names), func() error {
		for _, m := range members {
			if owned := m.owned(); len(owned) != sharedPartitions/len(members) {
				return fmt.Errorf("%s owns %v", m.name, owned)
			}
		}
		listed, err := s.describe()
		if groupType == "classic" && !errors.Is(err, kerr.GroupIDNotFound) || groupType == "consumer" && listed.State != "Stable" {
			return errors.Join(fmt.Errorf("as a consumer group it is %q", listed.State), err)
		}
		return nil
	})
	var records []*kgo.Record
	for i := range int32(5 * sharedPartitions) {
		records = append(records, &kgo.Record{Topic: sharedTopic, Partition: i % sharedPartitions})
	}
	s.write(records)
	ends := map[int32]int64{}
	for _, r := range records {
		ends[r.Partition] = r.Offset + 1
	}
	s.eventually(fmt.Sprintf("%q to read and commit all", names), func() error {
		if read, committed := s.readWithoutGaps(), s.committed(sharedGroup, sharedTopic); !maps.Equal(read, ends) || !maps.Equal(committed, ends) {
			return fmt.Errorf("they read to %v and committed %v, of %v", read, committed, ends)
		}
		return nil
	})
}

// readWithoutGaps gives the first offset of each partition that no member has read.
func (s *sharing) readWithoutGaps() map[int32]int64 {
	var runs []eventPartition
	for _, m := range s.everyone {
		for _, e := range m.events() {
			if e.Name == consumedEvent {
				runs = append(runs, e.Partitions...)
			}
		}
	}
	slices.SortFunc(runs, func(a, b eventPartition) int { return int(a.MinOffset - b.MinOffset) })
	next := map[int32]int64{}
	for _, run := range runs {
		if run.MinOffset <= next[run.Partition] {
			next[run.Partition] = max(next[run.Partition], run.MaxOffset+1)
		}
	}
	return next
}

func (s *sharing) expectOneOwnerAtATime() {
	var all []tenure
	for _, m := range s.everyone {
		all = append(all, m.tenures()...)
	}
	for _, a := range all {
		for _, b := range all {
			if a.member != b.member && a.partition == b.partition && a.from < b.from && (a.until == 0 || b.from < a.until) {
				s.t.Errorf("two members owned a partition at once: %+v and %+v", a, b)
			}
		}
	}
}

func (s *sharing) describe() (kmsg.ConsumerGroupDescribeResponseGroup, error) {
	response, err := askCoordinator(s.fleet, sharedGroup, &kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: []string{sharedGroup}},
		func(r *kmsg.ConsumerGroupDescribeResponse) int16 { return r.Groups[0].ErrorCode })
	if err != nil {
		return kmsg.ConsumerGroupDescribeResponseGroup{}, err
	}
	return response.Groups[0], nil
}

func (s *sharing) memberIDs() (ids []string) {
	s.eventually("the group's members", func() error {
		described, err := s.describe()
		for _, m := range described.Members {
			ids = append(ids, m.MemberID)
		}
		return err
	})
	return ids
}

func (s *sharing) coordinator() *cluster.Node {
	found, err := ask[*kmsg.FindCoordinatorResponse](s.Brokers[0], &kmsg.FindCoordinatorRequest{CoordinatorKey: sharedGroup})
	must(s.t, "finding the coordinator", err)
	return s.Node(found.NodeID)
}

func (s *sharing) expectToolToList(tools kafkaTools, members int) {
	output, err := tools.run(bounded(s.t), "", "consumer-groups", "--bootstrap-server", s.seeds[0], "--describe", "--group", sharedGroup, "--members", "--verbose")
	must(s.t, "describing the group", err)
	// Each has a current and a target assignment.
	if strings.Count(output, sharedTopic+":") != 2*members {
		s.t.Errorf("kafka-consumer-groups does not show %d members with partitions:\n%s", members, output)
	}
}
