//go:build clients

package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

// expectOfController is expect through the listener of a controller that does not lead.
func (o operator) expectOfController(command string, patterns ...string) {
	o.t.Helper()
	leader := o.quorum().LeaderID
	follower := o.Controllers[slices.IndexFunc(o.Controllers, func(n *cluster.Node) bool { return n.ID != leader })]
	o.expectOutput(strings.Replace(command, " ", " --bootstrap-controller "+follower.ControllerAddr+" ", 1), patterns...)
}

func (o operator) expectVoters(want ...int32) {
	o.t.Helper()
	var got []int32
	for _, voter := range o.quorum().CurrentVoters {
		got = append(got, voter.ReplicaID)
	}
	if !slices.Equal(got, want) {
		o.t.Fatalf("the voters are %v, want %v", got, want)
	}
}

func (o operator) removal(node *cluster.Node) string {
	o.t.Helper()
	identity, err := os.ReadFile(filepath.Join(node.DataDir, "meta.properties"))
	must(o.t, "reading a directory's id", err)
	// The id may begin with a hyphen.
	return fmt.Sprintf("metadata-quorum remove-controller --controller-id %d --controller-directory-id=%s",
		node.ID, regexp.MustCompile(`directory.id=(.*)`).FindSubmatch(identity)[1])
}

func fleetOf(t *testing.T, nodes ...*cluster.Node) *fleet {
	c := &cluster.Cluster{Nodes: nodes, Brokers: nodes, Controllers: nodes}
	return &fleet{Cluster: c, site: site{t: t, seeds: c.Addrs()}}
}

func TestToolMetadataQuorumGrowsAndShrinksUnderLoad(t *testing.T) {
	if *onKafka {
		t.Skip("Kafka's nodes need a format step of their own to join")
	}
	tools, first := findKafkaTools(t), startBroker(t, map[string]string{"offsets.topic.num.partitions": "3"}).Node
	load := startTraffic(fleetOf(t, first))
	joiner := func(id string) *cluster.Node {
		return startBroker(t, map[string]string{"node.id": id, "controller.quorum.voters": "", "controller.quorum.bootstrap.servers": first.ControllerAddr}).Node
	}
	second, third := joiner("2"), joiner("3")
	o := operator{tools: tools, fleet: fleetOf(t, first, second, third)}
	o.expectVoters(1)

	o.expect("metadata-quorum --command-config "+second.PropertiesFile+" add-controller", "Added controller 2 ")
	o.expectOfController("metadata-quorum --command-config "+third.PropertiesFile+" add-controller", "Added controller 3 ")
	o.expectVoters(1, 2, 3)
	var spread kadm.AlterPartitionAssignmentsReq
	for partition := range int32(trafficPartitions) {
		spread.Assign(trafficTopic, partition, []int32{1, 2, 3})
	}
	_, err := o.admin().AlterPartitionAssignments(bounded(t), spread)
	must(t, "spreading the topic", err)
	o.awaitReplicas(trafficTopic, slices.Repeat([][]int32{{1, 2, 3}}, trafficPartitions)...)
	load.awaitProgress()

	must(t, "killing the first node", first.Kill())
	fleetOf(t, second, third).createTopic("without-the-first", 1, nil)
	must(t, "restarting it", o.Restart())
	load.awaitProgress()

	// One of the two has taken the lead, and must hand it over.
	leader, other := second, third
	if o.quorum().LeaderID == third.ID {
		leader, other = third, second
	}
	o.expectOfController(o.removal(leader), "Removed KRaft controller")
	o.expect(o.removal(other), "Removed KRaft controller")
	o.expectVoters(1)
	load.awaitProgress()
	o.awaitFullISRs()
	load.finish()

	must(t, "killing all", o.Kill())
	must(t, "starting the last voter alone", first.Restart())
	fleetOf(t, first).createTopic("alone-again", 1, nil)
}
