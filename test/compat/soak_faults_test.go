package compat

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

var soakFaults = flag.Duration("soak-faults", 0, "how long TestEndurance keeps a cluster under mixed load and faults")

const (
	// outage outlasts a broker's session, so that each fault moves leaders.
	outage = 4 * time.Second
	// calm lets leaders return to their preferred replicas, so that each sample finds the same roles.
	calm = 8 * time.Second
)

// forgetful shortens all that a broker keeps for hours or days, so that what it holds levels off
// within the warm-up. Whatever grows after that is a leak.
var forgetful = map[string]string{
	"tidemark.http.pprof.enable":              "true",
	"auto.create.topics.enable":               "false",
	"leader.imbalance.check.interval.seconds": "2",

	"log.roll.ms":                     "15000",
	"log.retention.ms":                "90000",
	"log.retention.check.interval.ms": "2000",
	"log.cleaner.backoff.ms":          "2000",
	"log.cleaner.delete.retention.ms": "60000",

	"offsets.retention.minutes":                "1",
	"offsets.retention.check.interval.ms":      "2000",
	"producer.id.expiration.ms":                "90000",
	"producer.id.expiration.check.interval.ms": "2000",
	"transactional.id.expiration.ms":           "60000",

	"group.consumer.heartbeat.interval.ms":     "500",
	"group.consumer.min.heartbeat.interval.ms": "500",
	"group.consumer.session.timeout.ms":        "10000",
	"group.consumer.min.session.timeout.ms":    "10000",

	"max.incremental.fetch.session.cache.slots":       "100",
	"metadata.log.max.record.bytes.between.snapshots": "65536",
}

// A restart would hide a leak, so the first node is only ever paused and relieved of replicas. It is
// that node whose memory, goroutines, descriptors and disk must stay level.
func TestEndurance(t *testing.T) {
	if *soakFaults == 0 || *onKafka {
		t.Skip("make soak-faults runs this on Tidemark")
	}
	f := startTransactionalFleet(t, forgetful)
	survivor, mortals := f.Nodes[0], f.Nodes[1:]
	load, moves := startMixedLoad(f), mover{f, kadm.NewClient(f.client(impatient()...))}
	turns := []struct {
		fault
		victims []*cluster.Node
	}{
		{kill, mortals},
		{pause, f.Nodes},
		{stop, mortals},
		{fault{"reassign", moves.vacate, moves.restore}, f.Nodes},
	}

	usage := watchUsage(t, survivor, *soakFaults)
	for turn, began := 0, time.Now(); time.Since(began) < *soakFaults; turn++ {
		next := turns[turn%len(turns)]
		victim := next.victims[turn/len(turns)%len(next.victims)]
		what := fmt.Sprintf("%s of node %d", next.name, victim.ID)
		must(t, what, next.inflict(victim))
		load.runFor(outage)
		must(t, "after the "+what, next.heal(victim))
		f.awaitFullISRs()
		load.runFor(calm)
		load.awaitProgress()
		t.Logf("%7v  %-18s  %v", time.Since(began).Round(time.Second), what, usage.sample())
	}
	load.finish()
	usage.expectLevel()
}

// A mover takes a node's replicas of the lasting topics away, and gives them back.
type mover struct {
	*fleet
	admin *kadm.Client
}

func (m mover) vacate(node *cluster.Node) error { return m.assign(node.ID) }
func (m mover) restore(*cluster.Node) error     { return m.assign(-1) }

func (m mover) assign(without int32) error {
	topics, err := m.admin.ListTopicsWithInternal(bounded(m.t), trafficTopic, transferTopic, tableTopic, "__consumer_offsets", "__transaction_state")
	if err != nil {
		return err
	}
	var plan kadm.AlterPartitionAssignmentsReq
	topics.EachPartition(func(p kadm.PartitionDetail) {
		replicas := []int32{1 + p.Partition%3, 1 + (p.Partition+1)%3, 1 + (p.Partition+2)%3}
		plan.Assign(p.Topic, p.Partition, slices.DeleteFunc(replicas, func(id int32) bool { return id == without }))
	})
	results, err := m.admin.AlterPartitionAssignments(bounded(m.t), plan)
	if err != nil {
		return err
	}
	return results.Error()
}
