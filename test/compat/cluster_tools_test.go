//go:build clients

package compat

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

// An operator runs Kafka's tools against a cluster.
type operator struct {
	*fleet
	tools kafkaTools
}

func startOperator(t *testing.T, layout cluster.Layout, settings map[string]string) operator {
	t.Helper()
	return operator{tools: findKafkaTools(t), fleet: startFleet(t, layout, settings)}
}

// expect runs a tool, and demands a match for each pattern in its output.
func (o operator) expect(command string, patterns ...string) {
	o.t.Helper()
	o.expectOutput(strings.Replace(command, " ", " --bootstrap-server "+o.Brokers[0].Addr+" ", 1), patterns...)
}

// expectOutput is expect for a command that names its own server.
func (o operator) expectOutput(command string, patterns ...string) {
	o.t.Helper()
	words := strings.Fields(command)
	output, err := o.tools.run(bounded(o.t), "", words[0], words[1:]...)
	must(o.t, "running "+command, err)
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(output) {
			o.t.Fatalf("%s printed nothing like %q:\n%s", command, pattern, output)
		}
	}
}

func (o operator) file(content string) string {
	o.t.Helper()
	path := filepath.Join(o.t.TempDir(), "plan.json")
	must(o.t, "writing a plan", os.WriteFile(path, []byte(content), 0o600))
	return path
}

// reassignment returns the start of a command that gives each of a topic's partitions its replicas.
func (o operator) reassignment(topic string, replicas ...[]int32) string {
	o.t.Helper()
	var partitions []map[string]any
	for partition, brokers := range replicas {
		partitions = append(partitions, map[string]any{"topic": topic, "partition": partition, "replicas": brokers})
	}
	plan, err := json.Marshal(map[string]any{"version": 1, "partitions": partitions})
	must(o.t, "encoding a plan", err)
	return "reassign-partitions --reassignment-json-file " + o.file(string(plan))
}

// awaitReplicas waits until each partition has exactly these replicas, all in sync.
func (o operator) awaitReplicas(topic string, replicas ...[]int32) {
	o.t.Helper()
	o.eventually("the replicas of "+topic, func() error {
		partitions, err := partitionsSeenBy(o.Brokers[0])
		for index, want := range replicas {
			if p := partitions[fmt.Sprint(topic, "-", index)]; err == nil && (!slices.Equal(p.Replicas, want) || len(p.ISR) != len(want)) {
				err = fmt.Errorf("partition %d has %v of %v in sync, want all of %v", index, p.ISR, p.Replicas, want)
			}
		}
		return err
	})
}

// createOrders gives the topic "orders" one partition, with a hundred records.
func (o operator) createOrders(replicas string) {
	o.t.Helper()
	o.expect("topics --create --topic orders --replica-assignment " + replicas)
	records := make([]*kgo.Record, 100)
	for i := range records {
		records[i] = &kgo.Record{Topic: "orders", Value: noise(1000)}
	}
	o.write(records)
}

func (o operator) expectOrders() {
	o.t.Helper()
	count := 0
	if o.scan("orders", func(*kgo.Record) { count++ }); count != 100 {
		o.t.Fatalf("%d of the 100 records are there", count)
	}
}

func TestToolReassignMovesAndCancels(t *testing.T) {
	o := startOperator(t, cluster.Combined, nil)
	o.createOrders("1:2")
	o.expect("reassign-partitions --generate --broker-list 2,3 --topics-to-move-json-file "+o.file(`{"version":1,"topics":[{"topic":"orders"}]}`),
		`(?s)Current .*"replicas":\[1,2\].*Proposed .*"replicas":\[(2,3|3,2)\]`)

	// A move to a broker that is down cannot finish. The tool would refuse to start it.
	must(t, "stopping a broker", o.Node(3).Stop())
	move := o.reassignment("orders", []int32{3, 2})
	o.eventually("a move to start", func() error {
		started, err := o.admin().AlterPartitionAssignments(bounded(t), kadm.AlterPartitionAssignmentsReq{"orders": {0: {3, 2}}})
		return errors.Join(err, started.Error())
	})
	o.expect("reassign-partitions --list", `orders-0: replicas: 3,2,1\. adding: 3\. removing: 1\.`)
	// It would also wait for that broker, to clear its throttles.
	o.expect(move+" --cancel --preserve-throttles", "Successfully cancelled partition reassignment for: orders-0")
	o.expect("reassign-partitions --list", "No partition reassignments found")
	o.awaitReplicas("orders", []int32{2, 1})

	must(t, "restarting the broker", o.Restart())
	o.expect(move+" --execute", "Successfully started partition reassignment for orders-0")
	o.awaitReplicas("orders", []int32{3, 2})
	o.expect(move+" --verify", "Reassignment of partition orders-0 is completed")
	o.awaitIdenticalLogs()
	o.expectOrders()
	o.eventually("the removed replica's files to go", func() error {
		if _, err := os.Stat(filepath.Join(o.Node(1).DataDir, "orders-0")); !os.IsNotExist(err) {
			return fmt.Errorf("broker 1 still has orders-0 (%w)", err)
		}
		return nil
	})
}

func TestToolReassignReplicatesTheOffsetsTopic(t *testing.T) {
	const topic = "__consumer_offsets"
	o := startOperator(t, cluster.Combined, map[string]string{"offsets.topic.replication.factor": "1"})
	o.createTopic("orders", 1, nil)
	var offsets kadm.Offsets
	offsets.AddOffset("orders", 0, 42, -1)
	admin := o.admin()
	must(t, "committing", admin.CommitAllOffsets(bounded(t), "billing", offsets))
	coordinator := admin.FindGroupCoordinators(bounded(t), "billing")["billing"]
	must(t, "finding the coordinator", coordinator.Err)

	replicas := [][]int32{{1, 2, 3}, {2, 3, 1}, {3, 1, 2}}
	raise := o.reassignment(topic, replicas...)
	o.expect(raise+" --execute", "Successfully started")
	o.awaitReplicas(topic, replicas...)
	o.expect(raise+" --verify", topic+"-0 is completed", topic+"-1 is completed", topic+"-2 is completed")
	o.awaitIdenticalLogs()

	must(t, "wiping what was the only replica", o.Node(coordinator.NodeID).Wipe())
	if got := o.committed("billing", "orders"); got[0] != 42 {
		t.Errorf("the group's offsets are %v, want 42", got)
	}
}

func TestToolLeaderElection(t *testing.T) {
	o := startOperator(t, cluster.Combined, map[string]string{"auto.leader.rebalance.enable": "false"})
	o.createOrders("2:3:1")
	must(t, "restarting the leader", o.Node(2).Restart())
	o.awaitFullISRs()
	o.expect("topics --describe --topic orders", `Leader: 3\s`)

	const elect = "leader-election --election-type preferred --topic orders --partition 0"
	o.expect(elect, `Successfully completed leader election \(PREFERRED\) for partitions orders-0`)
	o.expect("topics --describe --topic orders", `Leader: 2\s`)
	o.expect(elect, "Valid replica already elected for partitions orders-0")
	o.expectOrders()
}

func TestToolLeaderElectionIsUncleanOnRequest(t *testing.T) {
	// With separate controllers, two brokers can be down at once.
	o := startOperator(t, cluster.Separate, map[string]string{"min.insync.replicas": "1"})
	o.createOrders("2:3")
	must(t, "stopping the follower", o.Node(3).Stop())
	must(t, "stopping the leader", o.Node(2).Stop())
	must(t, "restarting the follower", o.Node(3).Restart())
	o.expect("topics --describe --topic orders", `Leader: none\s`)

	o.expect("leader-election --election-type unclean --all-topic-partitions", `Successfully completed leader election \(UNCLEAN\) for partitions orders-0`)
	o.expect("topics --describe --topic orders", `Leader: 3\s`)
	o.expectOrders()
}

func TestToolMetadataQuorum(t *testing.T) {
	for _, layout := range []cluster.Layout{cluster.Combined, cluster.Separate} {
		t.Run(layout.String(), func(t *testing.T) {
			o := startOperator(t, layout, nil)
			state := o.quorum()
			status := []string{fmt.Sprintf(`LeaderId:\s+%d\n`, state.LeaderID), fmt.Sprintf(`LeaderEpoch:\s+%d\n`, state.LeaderEpoch), `HighWatermark:\s+[1-9]`}
			var replication []string
			for _, node := range o.Nodes {
				list, role := "CurrentVoters", "Follower"
				if node.ControllerAddr == "" {
					list, role = "CurrentObservers", "Observer"
				} else if node.ID == state.LeaderID {
					role = "Leader"
				}
				status = append(status, fmt.Sprintf(`%s:.*"id": %d\b.*%s`, list, node.ID, regexp.QuoteMeta(node.ControllerAddr)))
				replication = append(replication, fmt.Sprintf(`(?m)^%d\s.*\s%s\s*$`, node.ID, role))
			}
			o.expect("metadata-quorum describe --status", status...)
			o.expect("metadata-quorum describe --replication", replication...)
		})
	}
}
