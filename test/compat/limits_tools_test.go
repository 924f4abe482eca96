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
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

// addLogDir restarts a node with a second directory.
func (o operator) addLogDir(node *cluster.Node) string {
	o.t.Helper()
	second := node.DataDir + "-second"
	properties, err := os.ReadFile(node.PropertiesFile)
	must(o.t, "reading the settings", err)
	properties = regexp.MustCompile(`(?m)^log\.dirs=.*$`).ReplaceAllLiteral(properties, []byte("log.dirs="+node.DataDir+","+second))
	must(o.t, "adding a directory", errors.Join(os.WriteFile(node.PropertiesFile, properties, 0o600), node.Restart()))
	return second
}

type plannedPartition struct {
	Topic     string   `json:"topic"`
	Partition int32    `json:"partition"`
	Replicas  []int32  `json:"replicas"`
	LogDirs   []string `json:"log_dirs"`
}

func TestToolReassignThrottlesAndMovesBetweenDirectoriesUnderLoad(t *testing.T) {
	o := startOperator(t, cluster.Combined, nil)
	traffic := startTraffic(o.fleet)
	second := o.addLogDir(o.Node(3))
	_, err := o.admin().CreateTopic(bounded(t), 1, 2, nil, "orders")
	must(t, "creating a topic", err)
	o.eventually("orders to be on brokers 1 and 2", func() error {
		started, err := o.admin().AlterPartitionAssignments(bounded(t), kadm.AlterPartitionAssignmentsReq{"orders": {0: {1, 2}}})
		return errors.Join(err, started.Error())
	})
	o.awaitReplicas("orders", []int32{1, 2})
	records := make([]*kgo.Record, 100)
	for i := range records {
		records[i] = &kgo.Record{Topic: "orders", Value: noise(10_000)}
	}
	o.write(records, kgo.ProducerBatchMaxBytes(16<<10))
	o.awaitFullISRs()

	// Broker 3 gets orders, straight into its second directory, and moves all the traffic there.
	plan := []plannedPartition{{"orders", 0, []int32{3, 2}, []string{second, "any"}}}
	partitions, err := partitionsSeenBy(o.Brokers[0])
	must(t, "listing the partitions", err)
	for index := range int32(trafficPartitions) {
		p := plannedPartition{trafficTopic, index, partitions[fmt.Sprint(trafficTopic, "-", index)].Replicas, []string{"any", "any", "any"}}
		p.LogDirs[slices.Index(p.Replicas, 3)] = second
		plan = append(plan, p)
	}
	text, err := json.Marshal(map[string]any{"version": 1, "partitions": plan})
	must(t, "encoding a plan", err)
	move := "reassign-partitions --reassignment-json-file " + o.file(string(text))

	o.expect(move+" --execute --throttle 1 --replica-alter-log-dirs-throttle 1",
		"The inter-broker throttle limit was set to 1 B/s", "Successfully started moving log directory to .*-second for replica traffic-5")
	traffic.awaitProgress()
	o.expect("log-dirs --describe --broker-list 3 --topic-list traffic",
		`"partition":"traffic-0","size":[1-9]\d+,"offsetLag":0,"isFuture":false`, `"partition":"traffic-0","size":\d+,"offsetLag":[1-9]\d*,"isFuture":true`)
	if partitions, err = partitionsSeenBy(o.Brokers[0]); err != nil || slices.Contains(partitions["orders-0"].ISR, 3) {
		t.Fatalf("a megabyte was copied at a byte a second: %+v (%v)", partitions["orders-0"], err)
	}

	o.expect(move+" --execute --additional --throttle 1000000 --replica-alter-log-dirs-throttle 100000000", "set to 1000000 B/s")
	o.awaitReplicas("orders", []int32{3, 2})
	o.eventually("the moves", func() error {
		left, err := filepath.Glob(filepath.Join(o.Node(3).DataDir, "[to]r[ad]*"))
		if len(left) > 0 {
			return fmt.Errorf("%v are in the first directory", left)
		}
		return err
	})
	o.expect(move+" --verify", "Reassignment of partition orders-0 is completed", "Reassignment of replica orders-0-3 completed successfully",
		"Reassignment of replica traffic-5-3 completed successfully", "Clearing broker-level throttles", "Clearing topic-level throttles")
	traffic.awaitProgress()
	traffic.finish()
	o.expectOrders()
	for _, p := range plan {
		name := fmt.Sprint(p.Topic, "-", p.Partition)
		o.eventually("identical logs of "+name, func() error {
			moved, err := readLog(&cluster.Node{DataDir: second}, name)
			other, otherErr := readLog(o.Node(2), name)
			if err = errors.Join(err, otherErr); err == nil && !slices.Equal(moved, other) {
				err = fmt.Errorf("the %d bytes that moved differ from the %d of broker 2", len(moved), len(other))
			}
			return err
		})
	}
}

func TestToolConfigsSetsQuotas(t *testing.T) {
	o := startOperator(t, cluster.Combined, nil)
	o.expect("configs --alter --user ann --client-defaults --add-config producer_byte_rate=1048576,request_percentage=12.5,consumer_byte_rate=5",
		"Completed updating config for user ann")
	o.expect("configs --alter --user ann --client-defaults --delete-config consumer_byte_rate", "Completed updating config for user ann")
	o.expect("configs --describe --entity-type users --entity-type clients",
		`(?m)^Quota configs for user-principal 'ann', the default client-id are `+
			`(producer_byte_rate=1048576.0, request_percentage=12.5|request_percentage=12.5, producer_byte_rate=1048576.0)$`)
}
