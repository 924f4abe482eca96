package node_test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/insight"
)

// scrape gives each series without the prefix that all of them have.
func (m *machine) scrape() map[string]float64 {
	m.t.Helper()
	status, page := m.get("/metrics")
	if status != http.StatusOK {
		m.t.Fatalf("the scrape got %d: %s", status, page)
	}
	series := map[string]float64{}
	for line := range strings.Lines(page) {
		if line, ours := strings.CutPrefix(strings.TrimSpace(line), "tidemark_"); ours {
			space := strings.LastIndexByte(line, ' ')
			series[line[:space]], _ = strconv.ParseFloat(line[space+1:], 64) // Prometheus's own encoder wrote it
		}
	}
	return series
}

// absent stands for a series that a scrape must not have.
const absent = -1e9

func (m *machine) wantSeries(want map[string]float64) {
	m.t.Helper()
	series := m.scrape()
	for name, value := range want {
		if got, found := series[name]; found == (value == absent) || found && got != value {
			m.t.Errorf("%s has %s at %v (present: %t), want %v", m.name, name, got, found, value)
		}
	}
}

// commitToT commits to the first partition of t, through a broker that is or becomes the group's coordinator.
func (m *machine) commitToT(group string, offset int64) {
	m.t.Helper()
	m.within(10*time.Second, "a commit", func() bool { return m.tryCommitToT(group, offset) })
}

func (m *machine) tryCommitToT(group string, offset int64) bool {
	ask[*kmsg.FindCoordinatorResponse](m, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "any"})
	return ask[*kmsg.OffsetCommitResponse](m, &kmsg.OffsetCommitRequest{Version: 8, Group: group, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}}},
	}}).Topics[0].Partitions[0].ErrorCode == 0
}

func TestLagComesFromAnotherBrokerAndOutlivesIt(t *testing.T) {
	inCluster(t, func(c *cluster) {
		brokers := c.replicasOfT("2", "offsets.topic.num.partitions=3")
		leader, coordinator := brokers[0], brokers[1]
		var group string
		c.within(10*time.Second, "a group of the second broker", func() bool {
			group += "g"
			return coordinator.tryCommitToT(group, 3)
		})
		position := fmt.Sprintf(`{group=%q,partition="0",topic="t"}`, group)
		records, seconds, total := "group_partition_lag_records"+position, "group_partition_lag_seconds"+position, fmt.Sprintf("group_lag_records{group=%q}", group)

		time.Sleep(time.Minute)
		leader.mustWrite("t", recordsOfNow(2))
		time.Sleep(30 * time.Second)
		if got := coordinator.scrape()[seconds]; got < 90 || got > 100 {
			t.Errorf("the lag is %v seconds, want just over 90", got)
		}
		coordinator.commitToT(group, 11)
		coordinator.wantSeries(map[string]float64{records: 1, seconds: 30, total: 1, "group_lag_unknown_partitions": 0})
		leader.wantSeries(map[string]float64{records: absent})

		leader.freeze()
		for _, limit := range []time.Duration{time.Second, 0} {
			took := timed(func() {
				coordinator.wantSeries(map[string]float64{records: absent, total: absent, "group_partition_committed_offset" + position: 11, "group_lag_unknown_partitions": 1})
			})
			if took > limit {
				t.Errorf("a frozen leader held the scrape for %v, want at most %v", took, limit)
			}
		}
		c.within(20*time.Second, "lag from the next leader", func() bool { return coordinator.scrape()[records] == 1 })
		coordinator.wantSeries(map[string]float64{"cluster_offline_partitions": 0, "under_min_isr_partitions": 0})
		if got := coordinator.scrape()["under_replicated_partitions"]; got == 0 {
			t.Error("no partition is under-replicated")
		}
		coordinator.commitToT(group, 12)
		coordinator.wantSeries(map[string]float64{records: 0, seconds: 0})
	})
}

func TestTrafficAndErrorsAreCounted(t *testing.T) {
	inCluster(t, func(c *cluster) {
		brokers := c.replicasOfT("2")
		leader, follower, bytes := brokers[0], brokers[1], float64(2*len(recordsOfNow(5)))
		fetch := &kmsg.FetchRequest{Version: 11, ReplicaID: -1, SessionEpoch: -1, MaxBytes: 1 << 20, Topics: []kmsg.FetchRequestTopic{
			{Topic: "t", Partitions: []kmsg.FetchRequestTopicPartition{
				{CurrentLeaderEpoch: -1, PartitionMaxBytes: 1 << 20}, {Partition: 7, CurrentLeaderEpoch: -1},
			}},
		}}
		ask[*kmsg.FetchResponse](leader, fetch)
		if leader.offer("t", []byte("no batch")) == 0 {
			t.Error("text was taken for a batch")
		}
		if leader.create("t", 1, 1) == nil {
			t.Error("a topic was created twice")
		}
		const partition = `{partition="0",topic="t"}`
		leader.wantSeries(map[string]float64{
			`topic_written_records_total{topic="t"}`: 10, `topic_written_bytes_total{topic="t"}`: bytes,
			`topic_consumed_bytes_total{topic="t"}`: bytes, `topic_replicated_bytes_total{topic="t"}`: 2 * bytes,
			"partition_high_watermark" + partition: 10, "partition_in_sync_replicas" + partition: 3, "leader_elections_total": 0,
			`request_errors_total{api="Fetch",error="UNKNOWN_TOPIC_OR_PARTITION"}`:  1,
			`request_errors_total{api="CreateTopics",error="TOPIC_ALREADY_EXISTS"}`: 1,
			`request_errors_total{api="Produce",error="INVALID_RECORD"}`:            1,
		})
		follower.wantSeries(map[string]float64{
			`topic_written_records_total{topic="t"}`: 0, "partition_high_watermark" + partition: absent,
			"partition_log_end_offset" + partition: 10, "partition_size_bytes" + partition: bytes,
		})
	})
}

func TestSeriesAreCapped(t *testing.T) {
	inCluster(t, func(c *cluster) {
		m := c.sole("tidemark.metrics.max.series=10", "offsets.topic.num.partitions=1")
		m.mustCreate("t", 3, 1)
		m.mustCreate("u", 1, 1)
		for _, group := range []string{"e", "d", "c", "b", "a"} {
			m.commitToT(group, 0)
		}
		m.wantSeries(map[string]float64{
			`metrics_omitted_series{kind="topic"}`: 4, `metrics_omitted_series{kind="partition"}`: 15,
			`metrics_omitted_series{kind="group"}`: 6, `metrics_omitted_series{kind="group_partition"}`: 6,
			`group_lag_records{group="c"}`: 0, `group_lag_records{group="d"}`: absent, "leader_partitions": 5,
		})
	})
}

func TestNoGroupIDSpoilsAScrape(t *testing.T) {
	inCluster(t, func(c *cluster) {
		m := c.sole("offsets.topic.num.partitions=1")
		m.mustCreate("t", 1, 1)
		long := strings.Repeat("é", 5000)
		groups := []string{"\"} 1\ntidemark_x{a=\"\\", "a\xff", "a\xfe", "a\uFFFD", "a?", long + "1", long + "2"}
		for _, group := range groups {
			m.commitToT(group, 0)
		}
		var found int
		for name := range m.scrape() {
			if strings.HasPrefix(name, "group_members{") {
				found++
			}
			if len(name) > 400 || strings.HasPrefix(name, "x") {
				t.Errorf("the scrape has %q", name)
			}
		}
		if found != len(groups) {
			t.Errorf("%d groups have series, want %d", found, len(groups))
		}
	})
}

func TestOnlyNodesMayMeasureLag(t *testing.T) {
	inCluster(t, func(c *cluster) {
		question := &insight.Request[insight.MeasureLag, insight.Backlogs]{Question: insight.MeasureLag{Positions: []insight.Position{{Topic: "t"}}}}
		m := c.sole(withAuthorizer, openByDefault)
		m.mustCreate("t", 1, 1)
		if _, err := m.requestAt(9092, question); err != nil {
			t.Fatal(err)
		}
		m.mustCreateACLs(anonymousMay(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeCluster, "kafka-cluster", "*"))
		if answer, err := m.requestAt(9092, question); err == nil {
			t.Errorf("a user without ClusterAction got %+v", answer)
		}
	})
}

func TestProfilesAreServedOnlyWhenAskedFor(t *testing.T) {
	for setting, want := range map[string]int{"false": http.StatusNotFound, "true": http.StatusOK} {
		inCluster(t, func(c *cluster) {
			status, page := c.sole("tidemark.http.pprof.enable=" + setting).get("/debug/pprof/goroutine?debug=1")
			if status != want || want == http.StatusOK && !strings.Contains(page, "goroutine profile") {
				t.Errorf("with %s the answer is %d: %.100s", setting, status, page)
			}
		})
	}
}

func TestMetricsAndTheirDocumentsAgree(t *testing.T) {
	find := func(pattern string, paths ...string) map[string]bool {
		names := map[string]bool{}
		for _, path := range paths {
			content, err := os.ReadFile("../../" + path)
			if err != nil {
				t.Fatal(err)
			}
			for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(content), -1) {
				names[match[1]] = true
			}
		}
		return names
	}
	const manual, alerts = "docs/monitoring.md", "configs/monitoring/alerts.yaml"
	exported := map[string]bool{}
	inCluster(t, func(c *cluster) {
		// Unlike a scrape, the descriptions cover metrics that have no series yet.
		descs, registry := make(chan *prometheus.Desc, 1000), c.sole(withAuthorizer, openByDefault).process.metrics
		synctest.Wait() // the cleaner registers its own after the start
		registry.Describe(descs)
		close(descs)
		for desc := range descs {
			exported[strings.TrimPrefix(strings.Split(desc.String(), `"`)[1], "tidemark_")] = true
		}
	})
	documented := find("`([a-z_]+)[`{]", manual)
	for name := range exported {
		if !documented[name] {
			t.Errorf("%s lacks %s", manual, name)
		}
	}
	for name := range find(`tidemark_([a-z_]+?)(?:_bucket|_sum|_count)?\b`, manual, alerts, "configs/monitoring/dashboard.json") {
		if !exported[name] {
			t.Errorf("no node exports tidemark_%s", name)
		}
	}
	explained := find("`(Tidemark[A-Za-z]+)`", "docs/operations.md")
	for name := range find(`alert: (\w+)`, alerts) {
		if !explained[name] {
			t.Errorf("docs/operations.md lacks %s", name)
		}
	}
}
