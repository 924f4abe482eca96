//go:build clients

package compat

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

// TestToolsAdministerThreeNodes gives each of Kafka's admin tools a turn on one cluster.
func TestToolsAdministerThreeNodes(t *testing.T) {
	o := startOperator(t, cluster.Combined, nil)
	o.expect("topics --create --topic orders --partitions 1 --replication-factor 3 --config retention.ms=-1", "Created topic orders")
	// Record n is n hours younger than the first, and the last is an hour old.
	first := time.Now().Add(-10 * time.Hour)
	var records []*kgo.Record
	for i := range 10 {
		records = append(records, &kgo.Record{Topic: "orders", Timestamp: first.Add(time.Duration(i) * time.Hour)})
	}
	o.write(records)
	o.expect("delete-records --offset-json-file "+o.file(`{"version":1,"partitions":[{"topic":"orders","partition":0,"offset":2}]}`),
		`partition: orders-0\s+low_watermark: 2`)
	o.expect("get-offsets --topic orders --time earliest", `orders:0:2\n`)

	o.resetAndDeleteAGroup(first)
	o.changeSettings()
	o.inspectTheCluster()
	o.expect("topics --delete --topic orders")
	if topics, err := o.admin().ListTopics(bounded(t)); err != nil || topics.Has("orders") {
		t.Errorf("after the deletion the topics are %v, with error %v", topics.Names(), err)
	}
}

func (o operator) resetAndDeleteAGroup(first time.Time) {
	o.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset("orders", 0, 3, -1)
	must(o.t, "committing", o.admin().CommitAllOffsets(bounded(o.t), "billing", offsets))
	o.expect("groups --list", `billing\s+Classic`)
	o.expect("consumer-groups --describe --group billing", `billing\s+orders\s+0\s+3\s+10\s+7\s`)
	for _, reset := range []struct {
		how  string
		want int64
	}{
		{"--topic orders --to-current", 3},
		{"--topic orders --to-latest", 10},
		{"--topic orders --shift-by -3", 7},
		{"--topic orders --to-earliest", 2},
		{"--topic orders:0 --to-offset 5", 5},
		{"--all-topics --to-datetime " + first.Add(210*time.Minute).UTC().Format("2006-01-02T15:04:05.000Z"), 4},
		{"--topic orders --by-duration PT2H30M", 8},
		{"--from-file " + o.file("orders,0,6\n"), 6},
	} {
		o.expect("consumer-groups --group billing --reset-offsets --execute " + reset.how)
		if got := o.committed("billing", "orders"); !maps.Equal(got, map[int32]int64{0: reset.want}) {
			o.t.Errorf("%s leaves the offsets %v, want %d", reset.how, got, reset.want)
		}
	}
	o.expect("consumer-groups --delete --group billing", `\('billing'\) was successful`)
	if got := o.committed("billing", "orders"); len(got) > 0 {
		o.t.Errorf("a deleted group has the offsets %v", got)
	}
}

func (o operator) changeSettings() {
	o.t.Helper()
	o.expect("configs --alter --group billing --add-config consumer.session.timeout.ms=50000", "Completed updating config for group billing")
	o.expect("configs --describe --entity-type groups", `(?s)group billing are:.*consumer.session.timeout.ms=50000`)
	o.expect("configs --alter --broker-logger 2 --add-config root=WARN", "Completed updating config for broker-logger 2")
	o.expect("configs --describe --broker-logger 2", "root=WARN")
	o.expectOfController("configs --alter --topic orders --add-config segment.ms=5000000", "Completed updating config for topic orders")
	o.expect("topics --describe --topic orders", `ReplicationFactor: 3\s+Configs: .*segment.ms=5000000`)
}

func (o operator) inspectTheCluster() {
	o.t.Helper()
	o.expectOfController("features downgrade --feature transaction.version=1", "transaction.version was downgraded to 1")
	o.expect("features describe", `metadata.version\s.*FinalizedVersionLevel: 4\.4`, `transaction.version\s.*FinalizedVersionLevel: 1\s`)
	o.expect("features upgrade --feature transaction.version=2", "transaction.version was upgraded to 2")
	o.expectOfController("metadata-quorum describe --status", fmt.Sprintf(`LeaderId:\s+%d\n`, o.quorum().LeaderID))

	described, err := o.admin().BrokerMetadata(bounded(o.t))
	must(o.t, "asking for the cluster id", err)
	o.expectOutput("cluster cluster-id --bootstrap-server "+o.Brokers[0].Addr, "Cluster ID: "+described.Cluster)
	o.expectOutput("cluster list-endpoints --bootstrap-controller "+o.Controllers[0].ControllerAddr, `(?s)\n1 .*controller.*\n2 .*controller.*\n3 .*controller`)
	must(o.t, "stopping a broker", o.Node(3).Stop())
	o.expectOutput("cluster unregister --id 3 --bootstrap-server "+o.Brokers[0].Addr, "Broker 3 is no longer registered")
}
