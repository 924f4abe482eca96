//go:build clients

package compat

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

// Kafka stops cleanly, with its metadata among the partitions. Afterwards it gets its directory back.
func TestTakeoverFromKafka(t *testing.T) {
	k := startPredecessor(t, "", nil)
	k.fill()
	open := k.leaveTransactionOpen()
	k.expectRefusalWhileRunning()
	before := k.observe()
	k.stop()
	k.takeOver(before)

	metadataLog := k.metadataLog()
	k.Kind = cluster.Kafka
	if err := k.Restart(); err == nil || !strings.Contains(k.Output(), "taken-over-by-tidemark") || !maps.Equal(k.metadataLog(), metadataLog) {
		t.Fatalf("Kafka was not kept out: %v", err)
	}
	k.Kind = cluster.Tidemark
	k.start()
	before = k.observe()
	k.create("added", 1, nil)
	k.write(numbered("added", 1))
	k.stop()

	// The steps of docs/migration.md.
	identity := filepath.Join(k.DataDir, "meta.properties")
	must(t, "restoring Kafka's identity", os.Rename(identity+".kafka", identity))
	must(t, "moving our metadata away", os.Rename(filepath.Join(k.DataDir, "__tidemark_metadata"), filepath.Join(t.TempDir(), "metadata")))
	k.Kind = cluster.Kafka
	k.start()
	k.expectSame(before)
	filesIn(t, k.DataDir, "added-0.*-stray")
	k.write([]*kgo.Record{{Topic: "codecs", Value: []byte("back on Kafka")}})
	before = k.observe()
	k.stop()
	k.takeOver(before)
	k.commitOpenTransaction(open)
}

// Kafka is killed, with preallocated segments, two data directories, and snapshots of its metadata in a third.
func TestTakeoverFromKilledOlderKafka(t *testing.T) {
	dir := t.TempDir()
	k := startPredecessor(t, "4.0.1", map[string]string{
		"log.dirs": dir + "/a," + dir + "/b", "metadata.log.dir": dir + "/metadata",
		"log.preallocate": "true", "log.segment.bytes": "2000000", "metadata.log.max.record.bytes.between.snapshots": "2000",
		"log.flush.offset.checkpoint.interval.ms": "3600000",
	})
	k.fill()
	open := k.leaveTransactionOpen()
	before := k.observe()
	filesIn(t, k.metadataDir, "*.checkpoint")
	eventually(t, "Kafka to record the log start", func() error {
		return expectFile(dir+"/[ab]/log-start-offset-checkpoint", "trimmed 0 3")
	})
	eventually(t, "Kafka to finish compacting", func() error {
		if swaps, _ := filepath.Glob(dir + "/[ab]/*/*.swap"); len(swaps) > 0 {
			return fmt.Errorf("there is %s", swaps[0])
		}
		return nil
	})
	k.kill()
	k.takeOver(before)
	k.commitOpenTransaction(open)
}

func expectFile(pattern, text string) error {
	paths, _ := filepath.Glob(pattern) // a bad pattern matches nothing
	for _, path := range paths {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), text) {
			return nil
		}
	}
	return fmt.Errorf("none of %q holds %q", paths, text)
}

// A predecessor is a node that starts as Kafka, and goes on as Tidemark with the same server.properties.
type predecessor struct {
	*broker
	metadataDir string
	// producer has written the batches with sequences below sequence to the topic retried.
	producer int64
	sequence int32
}

func startPredecessor(t *testing.T, version string, overrides map[string]string) *predecessor {
	settings := map[string]string{
		"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "1", "auto.create.topics.enable": "false",
		"group.consumer.session.timeout.ms": "600000", "group.consumer.max.session.timeout.ms": "600000",
		"log.initial.task.delay.ms": "0", "log.cleaner.backoff.ms": "100", "log.flush.start.offset.checkpoint.interval.ms": "100",
	}
	maps.Copy(settings, overrides)
	node, err := cluster.Start(cluster.Options{Kind: cluster.Kafka, KafkaVersion: version, Settings: settings})
	must(t, "starting Kafka", err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the brokers' output:\n%s", node.Output())
		}
		must(t, "cleaning up", node.Close())
	})
	k := &predecessor{broker: &broker{Node: node, site: site{t: t, seeds: []string{node.Addr}}}, metadataDir: node.DataDir}
	if dir := settings["metadata.log.dir"]; dir != "" {
		k.metadataDir = dir
	}
	k.metadataDir = filepath.Join(k.metadataDir, "__cluster_metadata-0")
	return k
}

func (k *predecessor) expectRefusalWhileRunning() {
	rival, err := cluster.Prepare(cluster.Options{Settings: map[string]string{"log.dirs": k.DataDir}})
	must(k.t, "preparing Tidemark", err)
	defer rival.Close()
	if err := rival.Restart(); err == nil || !strings.Contains(rival.Output(), "which is running") {
		k.t.Fatalf("Tidemark did not notice that Kafka runs: %v", err)
	}
}

func (k *predecessor) metadataLog() map[string]string {
	files := map[string]string{}
	for _, path := range filesIn(k.t, k.metadataDir, "*") {
		content, err := os.ReadFile(path)
		must(k.t, "reading Kafka's metadata log", err)
		files[path] = string(content)
	}
	return files
}

// takeOver runs Tidemark on what Kafka left, through a kill and a clean stop.
func (k *predecessor) takeOver(before observed) {
	metadataLog, printed := k.metadataLog(), len(k.Output())
	k.Kind = cluster.Tidemark
	for round, end := range []func(){k.kill, k.stop, k.stop} {
		k.start()
		k.expectSame(before)
		k.expectRetryToBeRecognised()
		now := k.observe()
		for partition, epoch := range before.leaderEpochs {
			if now.leaderEpochs[partition] <= epoch {
				k.t.Errorf("the leader epoch of %s went from %d to %d", partition, epoch, now.leaderEpochs[partition])
			}
		}
		if id := k.newProducerID(); id <= k.producer+1000 {
			k.t.Errorf("producer id %d may be one of Kafka's, which gave out %d", id, k.producer)
		}
		k.produceInSequence(k.sequence)
		k.sequence++
		if round == 1 {
			k.finishRebalance()
		}
		k.commit("manual", int64(k.sequence))
		before = k.observe()
		end()
	}
	if !maps.Equal(k.metadataLog(), metadataLog) {
		k.t.Error("Kafka's metadata log has changed")
	}
	output := k.Output()[printed:]
	if strings.Count(output, "taking over from Kafka") != 1 || strings.Contains(output, "recovery cut") || strings.Contains(output, "ERROR") {
		k.t.Error("want one takeover, with no error and nothing cut")
	}
}

// observed is what clients see. All but the leader epochs must outlast a change of broker.
type observed struct {
	facts        map[string]any
	leaderEpochs map[string]int32
}

func (k *predecessor) expectSame(before observed) {
	k.t.Helper()
	if diff := cmp.Diff(before.facts, k.observe().facts); diff != "" {
		k.t.Fatalf("%s differs from the broker before it (-before +now):\n%s", k.Kind, diff)
	}
}

func (k *predecessor) observe() observed {
	admin, ctx := k.admin(), bounded(k.t)
	defer admin.Close()
	described, err := admin.Metadata(ctx)
	must(k.t, "describing the cluster", err)
	seen := observed{facts: map[string]any{"cluster": described.Cluster}, leaderEpochs: map[string]int32{}}
	for name, topic := range described.Topics {
		seen.facts["id of "+name] = topic.ID.String()
		settings, err := admin.DescribeTopicConfigs(ctx, name)
		seen.facts["settings of "+name] = k.dynamicSettings(settings, err)
		for index, partition := range topic.Partitions {
			seen.leaderEpochs[fmt.Sprint(name, "-", index)] = partition.LeaderEpoch
			if !topic.IsInternal {
				seen.facts[fmt.Sprint("records of ", name, "-", index)] = k.readPartition(ctx, admin, name, index)
			}
		}
	}
	seen.facts["settings of the broker"] = k.dynamicSettings(admin.DescribeBrokerConfigs(ctx, k.ID))
	seen.facts["a consumer group"] = k.rebalanceAsText()
	for _, group := range []string{"manual", "classic", "kip848", "transactional"} {
		offsets := k.committed(group, "codecs")
		if seen.facts["offsets of "+group] = offsets; len(offsets) == 0 {
			k.t.Errorf("%s has no offsets of group %s", k.Kind, group)
		}
	}
	return seen
}

func (k *predecessor) dynamicSettings(described kadm.ResourceConfigs, err error) (settings []string) {
	must(k.t, "describing settings", err)
	must(k.t, "describing settings", described[0].Err)
	for _, setting := range described[0].Configs {
		// Tidemark publishes the file's minimum as the cluster's, as Kafka does from 4.1 on.
		isPublished := setting.Key == "min.insync.replicas" && setting.Source == kmsg.ConfigSourceDynamicDefaultBrokerConfig
		if source := setting.Source.String(); strings.HasPrefix(source, "DYNAMIC") && !isPublished {
			settings = append(settings, fmt.Sprint(setting.Key, "=", setting.MaybeValue(), " from ", source))
		}
	}
	slices.Sort(settings)
	return settings
}

// readPartition gives a line for the bounds, one for a lookup by time, and one for each record and marker.
func (k *predecessor) readPartition(ctx context.Context, admin *kadm.Client, topic string, partition int32) []string {
	stable, err := admin.ListCommittedOffsets(ctx, topic)
	must(k.t, "listing last stable offsets", err)
	end := stable[topic][partition].Offset
	starts, err := admin.ListStartOffsets(ctx, topic)
	must(k.t, "listing start offsets", err)
	start := starts[topic][partition].Offset
	lines := []string{fmt.Sprint("from ", start, " to ", k.ends(topic)[partition], ", stable to ", end)}
	client := k.client(kgo.FetchMaxWait(50*time.Millisecond), kgo.KeepControlRecords(), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().AtStart()}}))
	defer client.Close()
	var last *kgo.Record
	for next := start; next < end; {
		fetches := client.PollFetches(ctx)
		must(k.t, "reading "+topic, fetches.Err())
		for r := range fetches.RecordsAll() {
			lines = append(lines, fmt.Sprintf("%d: %q=%q %v at %d, codec %d, epoch %d, producer %d",
				r.Offset, r.Key, r.Value, r.Headers, r.Timestamp.UnixMilli(), r.Attrs.CompressionType(), r.LeaderEpoch, r.ProducerID))
			next, last = r.Offset+1, r
		}
	}
	if last != nil {
		found, err := admin.ListOffsetsAfterMilli(ctx, last.Timestamp.UnixMilli(), topic)
		must(k.t, "looking up a time", err)
		lines = append(lines, fmt.Sprint("the last time is first at ", found[topic][partition].Offset))
	}
	return lines
}
