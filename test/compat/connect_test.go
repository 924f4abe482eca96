//go:build clients

package compat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

func TestConnectCopiesAFileExactlyOnceThroughAKill(t *testing.T) {
	f := startTransactionalFleet(t, map[string]string{"group.min.session.timeout.ms": "1000"})
	f.createTopic("lines", 1, nil)
	source, sink := filepath.Join(t.TempDir(), "source"), filepath.Join(t.TempDir(), "sink")
	file, err := os.Create(source)
	must(t, "creating the source", err)
	defer file.Close()
	var want []string
	grow := func(w worker) {
		t.Helper()
		for range 100 {
			want = append(want, fmt.Sprint("line ", len(want)))
			_, err := fmt.Fprintln(file, want[len(want)-1])
			must(t, "writing the source", err)
		}
		// A sink may repeat itself after a kill.
		w.eventually("the last line in the sink", func() error {
			copied, err := os.ReadFile(sink)
			for _, line := range want {
				if err == nil && !bytes.Contains(copied, []byte(line+"\n")) {
					err = fmt.Errorf("it lacks %q", line)
				}
			}
			return err
		})
	}

	w := startWorker(f.site)
	w.connect("source", map[string]string{"connector.class": "FileStreamSource", "file": source, "topic": "lines", "exactly.once.support": "required"})
	w.connect("sink", map[string]string{
		"connector.class": "FileStreamSink", "file": sink, "topics": "lines", "consumer.override.isolation.level": "read_committed",
		"consumer.override.session.timeout.ms": "3000", "consumer.override.heartbeat.interval.ms": "300",
	})
	grow(w)
	must(t, "killing the worker", w.Kill())
	must(t, "killing a broker", f.Brokers[2].Kill())
	// The next worker finds its connectors and their positions in the brokers.
	grow(startWorker(f.site))
	if diff := cmp.Diff(want, f.settledValues("lines", kgo.ReadCommitted())[0]); diff != "" {
		t.Errorf("the topic (-want +got):\n%s", diff)
	}
}

// This follows docs/migration.md.
func TestMirrorMakerMovesTopicsAndOffsetsFromKafka(t *testing.T) {
	const topic, group, partitions, deleted = "orders", "billing", 2, 7
	fullKafkaHome(t)
	node, err := cluster.Start(cluster.Options{Kind: cluster.Kafka, Settings: map[string]string{"offsets.topic.num.partitions": "1"}})
	must(t, "starting Kafka", err)
	t.Cleanup(func() { must(t, "stopping Kafka", node.Close()) })
	kafka, b := site{t: t, seeds: []string{node.Addr}}, startBroker(t, map[string]string{"group.initial.rebalance.delay.ms": "0"})
	order := func(kind string) (values map[int32][]string) {
		values = map[int32][]string{}
		var records []*kgo.Record
		for i := range int32(40) {
			records = append(records, &kgo.Record{Topic: topic, Partition: i % partitions, Value: fmt.Append(nil, kind, " order ", i)})
			values[i%partitions] = append(values[i%partitions], string(records[i].Value))
		}
		kafka.write(records)
		return values
	}
	kafka.createTopic(topic, partitions, map[string]string{"retention.ms": "123456789"})
	want := order("billed")
	// With a head deleted, offsets differ between the clusters and have to be translated.
	_, err = kafka.admin().DeleteRecords(bounded(t), kadm.Offsets{topic: {0: {Topic: topic, At: deleted}}})
	must(t, "deleting records", err)
	want[0] = want[0][deleted:]
	var billed kadm.Offsets
	for partition, end := range kafka.ends(topic) {
		billed.AddOffset(topic, partition, end, -1)
	}
	must(t, "committing", kafka.admin().CommitAllOffsets(bounded(t), group, billed))

	w := startWorker(b.site)
	w.mirror(kafka, b.site)
	w.eventually("the group's offsets", func() error {
		if offsets := b.committed(group, topic); len(offsets) < partitions || offsets[0] < int64(len(want[0])) || offsets[1] < int64(len(want[1])) {
			return fmt.Errorf("they are %v", offsets)
		}
		return nil
	})
	unbilled, resumed := order("unbilled"), map[int32][]string{}
	consumer := b.client(kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for ctx := bounded(t); len(resumed[0]) < len(unbilled[0]) || len(resumed[1]) < len(unbilled[1]); {
		fetches := consumer.PollFetches(ctx)
		must(t, "resuming", fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { resumed[r.Partition] = append(resumed[r.Partition], string(r.Value)) })
	}
	if diff := cmp.Diff(unbilled, resumed); diff != "" {
		t.Errorf("what the group read after the move (-want +got):\n%s", diff)
	}
	for partition, values := range unbilled {
		want[partition] = append(want[partition], values...)
	}
	if diff := cmp.Diff(want, b.settledValues(topic, kgo.ReadCommitted())); diff != "" {
		t.Errorf("the topic (-want +got):\n%s", diff)
	}
	expectSetting(b.site, topic, "retention.ms", "123456789")
}

func expectSetting(s site, topic, key, want string) {
	s.t.Helper()
	described, err := s.admin().DescribeTopicConfigs(bounded(s.t), topic)
	must(s.t, "describing "+topic, err)
	for _, setting := range described[0].Configs {
		if setting.Key == key && setting.MaybeValue() == want {
			return
		}
	}
	s.t.Errorf("%s lacks %s=%s", topic, key, want)
}

// A worker is Kafka Connect in distributed mode.
type worker struct {
	service
	address string
}

func startWorker(on site) worker {
	t := on.t
	t.Helper()
	home, address, file := fullKafkaHome(t), reservePort(t), filepath.Join(t.TempDir(), "worker.properties")
	must(t, "writing the worker's settings", os.WriteFile(file, fmt.Appendf(nil, `
bootstrap.servers=%s
listeners=http://%s
plugin.path=%s
plugin.discovery=service_load
group.id=connect
exactly.once.source.support=enabled
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter
config.storage.topic=connect-configs
offset.storage.topic=connect-offsets
status.storage.topic=connect-status
config.storage.replication.factor=%[4]d
offset.storage.replication.factor=%[4]d
status.storage.replication.factor=%[4]d
offset.storage.partitions=2
offset.flush.interval.ms=500
session.timeout.ms=6000
heartbeat.interval.ms=300
scheduled.rebalance.max.delay.ms=0
`, strings.Join(on.seeds, ","), address, filepath.Join(home, "plugins"), len(on.seeds)), 0o600))
	return worker{startService(t, exec.Command(filepath.Join(home, "bin", "connect-distributed.sh"), file)), address}
}

// connect creates a connector, once the worker is ready for it.
func (w worker) connect(name string, settings map[string]string) {
	w.t.Helper()
	body, err := json.Marshal(settings)
	must(w.t, "encoding the connector", err)
	w.eventually("the connector "+name, func() error {
		request, err := http.NewRequestWithContext(bounded(w.t), http.MethodPut, "http://"+w.address+"/connectors/"+name+"/config", bytes.NewReader(body))
		must(w.t, "making a request", err)
		request.Header.Set("Content-Type", "application/json")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if response.StatusCode == http.StatusBadRequest {
			w.t.Fatalf("the connector %s was refused: %s", name, answer)
		}
		if response.StatusCode >= http.StatusMultipleChoices {
			return errors.New(response.Status + ": " + string(answer))
		}
		return err
	})
}

// mirror starts MirrorMaker 2's connectors for records and for groups' offsets.
func (w worker) mirror(from, to site) {
	w.t.Helper()
	common := map[string]string{
		"source.cluster.alias": "kafka", "source.cluster.bootstrap.servers": from.seeds[0],
		"target.cluster.alias": "tidemark", "target.cluster.bootstrap.servers": to.seeds[0],
		"replication.policy.class":              "org.apache.kafka.connect.mirror.IdentityReplicationPolicy",
		"key.converter":                         "org.apache.kafka.connect.converters.ByteArrayConverter",
		"value.converter":                       "org.apache.kafka.connect.converters.ByteArrayConverter",
		"offset-syncs.topic.location":           "target",
		"offset-syncs.topic.replication.factor": "1",
	}
	records := map[string]string{
		"connector.class": "MirrorSourceConnector", "replication.factor": "1", "offset.lag.max": "0",
		"source.consumer.isolation.level": "read_committed", "sync.topic.acls.enabled": "false",
	}
	offsets := map[string]string{
		"connector.class": "MirrorCheckpointConnector", "checkpoints.topic.replication.factor": "1", "sync.group.offsets.enabled": "true",
		"sync.group.offsets.interval.seconds": "1", "emit.checkpoints.interval.seconds": "1", "refresh.groups.interval.seconds": "1",
	}
	maps.Copy(records, common)
	maps.Copy(offsets, common)
	w.connect("records", records)
	w.connect("offsets", offsets)
}
