package node_test

import (
	"cmp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

func recordsOfNow(count int) record.Batch {
	var builder record.Builder
	builder.Reset()
	for range count {
		builder.Add(time.Now().UnixMilli(), nil, make([]byte, 1000))
	}
	return builder.Batch()
}

func (m *machine) mustWrite(topic string, batch record.Batch) (baseOffset int64) {
	m.t.Helper()
	result := ask[*kmsg.ProduceResponse](m, &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 10_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}},
	}}).Topics[0].Partitions[0]
	if err := kafka.ErrorFromWire(result.ErrorCode, result.ErrorMessage); err != nil {
		m.t.Fatal(err)
	}
	return result.BaseOffset
}

func (m *machine) wantDeletion(topic string, offset int64, want kafka.ErrorCode) {
	m.t.Helper()
	result := ask[*kmsg.DeleteRecordsResponse](m, &kmsg.DeleteRecordsRequest{Version: 2, TimeoutMillis: 1000, Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: offset}}},
	}}).Topics[0].Partitions[0]
	if got := kafka.ErrorCode(result.ErrorCode); got != want {
		m.t.Fatalf("deleting below %d gave %v, want %v", offset, got, want)
	}
}

func (m *machine) wantStart(topic string, want int64) {
	m.t.Helper()
	result := ask[*kmsg.ListOffsetsResponse](m, &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: kafka.NoEpoch, Timestamp: partition.EarliestOffset}}},
	}}).Topics[0].Partitions[0]
	if result.ErrorCode != 0 || result.Offset != want {
		m.t.Fatalf("%s starts at %d on %s (error %d), want %d", topic, result.Offset, m.name, result.ErrorCode, want)
	}
}

// replicasOfT starts a controller and three brokers, and writes offsets 0 to 9 of t. The leader comes first.
func (c *cluster) replicasOfT(minISR string, settings ...string) (brokers []*machine) {
	const voter = "controller.quorum.voters=9@n9:9093"
	controller := c.add(9, controllerOnly, voter, "min.insync.replicas="+minISR).launch()
	all := c.three(append(settings, brokerOnly, voter)...)
	controller.mustStart()
	all[0].mustCreate("t", 1, 3)
	for _, id := range all[0].topics()["t"][0].Replicas {
		brokers = append(brokers, all[id-1])
	}
	brokers[0].mustWrite("t", recordsOfNow(5))
	brokers[0].mustWrite("t", recordsOfNow(5))
	return brokers
}

func (m *machine) awaitLead() {
	m.t.Helper()
	m.within(15*time.Second, "the lead", func() bool { return m.topics()["t"][0].Leader == m.id })
}

func TestAnAcknowledgedStartSurvivesTheLossOfEveryBroker(t *testing.T) {
	for name, lose := range map[string]func(*machine){"kill": (*machine).kill, "power": (*machine).losePower} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c *cluster) {
				brokers := c.replicasOfT("2")
				brokers[0].wantDeletion("t", 7, kafka.None)
				for _, m := range brokers {
					lose(m)
					saved, _ := vfs.ReadFile(m.disk, "/data/log-start-offset-checkpoint") // a missing file fails the check
					c.mustMention(string(saved), "t 0 7\n")
				}
				startAll(brokers...)[0].awaitFullISRs()
				brokers[0].stop()
				brokers[1].awaitLead()
				brokers[1].wantStart("t", 7)
			})
		})
	}
}

func TestAReplicaThatMissedADeletionDoesNotUndoIt(t *testing.T) {
	inCluster(t, func(c *cluster) {
		brokers := c.replicasOfT("2")
		brokers[1].stop()
		brokers[0].wantDeletion("t", 7, kafka.None)
		startAll(brokers[1])[0].awaitFullISRs()
		brokers[0].kill()
		brokers[1].awaitLead()
		brokers[1].wantStart("t", 7)
	})
}

func TestADeletionWaitsForAbsentReplicasThatMayBeElected(t *testing.T) {
	inCluster(t, func(c *cluster) {
		brokers := c.replicasOfT("3")
		brokers[1].stop()
		brokers[0].wantDeletion("t", 7, kafka.RequestTimedOut)
		startAll(brokers[1])
		brokers[0].wantDeletion("t", 7, kafka.None)
	})
}

func (c *cluster) sole(settings ...string) *machine {
	return startAll(c.add(1, append(settings, combined, "controller.quorum.voters=1@n1:9093")...))[0]
}

func TestRetentionGoesOnBesideAPartitionThatFails(t *testing.T) {
	inCluster(t, func(c *cluster) {
		m := c.sole("log.retention.ms=1500", "log.retention.check.interval.ms=1000")
		for _, topic := range []string{"bad", "good"} {
			m.mustCreate(topic, 1, 1)
			m.mustWrite(topic, recordsOfNow(3))
		}
		m.disk.SetFault(func(op vfs.Op, path string) error {
			if op == vfs.OpOpen && strings.Contains(path, "bad-0") {
				return syscall.EACCES
			}
			return nil
		})
		time.Sleep(1400 * time.Millisecond)
		m.wantStart("good", 0)
		time.Sleep(time.Second)
		m.wantStart("good", 3)
		if deleted, failed := c.logged("deleted old segments").Len(), c.logged("could not delete old").Len(); deleted != 1 || failed != 1 {
			c.t.Errorf("%d deletions and %d failures were logged", deleted, failed)
		}

		m.disk.SetFault(nil)
		time.Sleep(3 * time.Second)
		_, metrics := m.get("/metrics")
		c.mustMention(metrics, "retention_deleted_segments_total 2\n", "retention_failures_total 1\n")
	})
}

func TestAnIdleProducerIsForgotten(t *testing.T) {
	inCluster(t, func(c *cluster) {
		m := c.sole("producer.id.expiration.ms=5000", "producer.id.expiration.check.interval.ms=1000")
		m.mustCreate("t", 1, 1)
		var builder record.Builder
		builder.SetProducer(7, 0, 0)
		builder.Add(time.Now().UnixMilli(), nil, nil)
		batch := builder.Batch()
		for i, want := range []int64{0, 0, 1} {
			if got := m.mustWrite("t", batch); got != want {
				c.t.Errorf("copy %d of a batch went to offset %d, want %d", i, got, want)
			}
			time.Sleep(4 * time.Second)
		}
	})
}

// recordsOf reads a key's values from one replica of t, with "deleted" for a tombstone.
func (m *machine) recordsOf(key string) (values []string) {
	m.t.Helper()
	request := kmsg.NewPtrFetchRequest()
	asked := []kmsg.FetchRequestTopicPartition{kmsg.NewFetchRequestTopicPartition()}
	request.Version, request.Topics = 12, []kmsg.FetchRequestTopic{{Topic: "t", Partitions: asked}}
	for asked[0].PartitionMaxBytes = 1; ; {
		answer := ask[*kmsg.FetchResponse](m, request).Topics[0].Partitions[0]
		if answer.ErrorCode == 0 && asked[0].FetchOffset >= answer.HighWatermark {
			return values
		}
		batch, _, err := record.Next(answer.RecordBatches)
		if err != nil {
			m.t.Fatalf("%s gave error %d at offset %d: %v", m.name, answer.ErrorCode, asked[0].FetchOffset, err)
		}
		// Each batch has at most one record.
		var only kmsg.Record
		if only.ReadFrom(batch[record.HeaderSize:]) == nil && string(only.Key) == key {
			values = append(values, cmp.Or(string(only.Value), "deleted"))
		}
		asked[0].FetchOffset = batch.NextOffset()
	}
}

// compactedT is replicasOfT with eager compaction, and a value for "key".
func (c *cluster) compactedT() (brokers []*machine) {
	brokers = c.replicasOfT("2", "log.cleaner.backoff.ms=500")
	brokers[0].alter("t", "cleanup.policy=compact", "delete.retention.ms=100", "segment.ms=100", "min.cleanable.dirty.ratio=0")
	brokers[0].put("key", []byte("value"))
	return brokers
}

func (m *machine) put(key string, value []byte) {
	var builder record.Builder
	builder.Add(time.Now().UnixMilli(), []byte(key), value)
	m.mustWrite("t", builder.Batch())
}

// churn gives the cleaners time and cause to remove what they may.
func (m *machine) churn() {
	for range 6 {
		time.Sleep(time.Second)
		m.put("other", []byte("value"))
	}
}

func (c *cluster) wantKeyGone(from ...*machine) {
	c.t.Helper()
	for _, m := range from {
		if got := m.recordsOf("key"); len(got) > 0 {
			c.t.Errorf("%s has %q", m.name, got)
		}
	}
}

func (m *machine) reassignT(to ...*machine) {
	m.t.Helper()
	var target kmsg.AlterPartitionAssignmentsRequestTopicPartition
	for _, replica := range to {
		target.Replicas = append(target.Replicas, replica.id)
	}
	response := ask[*kmsg.AlterPartitionAssignmentsResponse](m, &kmsg.AlterPartitionAssignmentsRequest{
		TimeoutMillis: 5000,
		Topics:        []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: "t", Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{target}}},
	})
	if code := response.Topics[0].Partitions[0].ErrorCode; code != 0 {
		m.t.Fatal(kafka.ErrorCode(code))
	}
}

func TestAReplicaThatWasAwayBringsNoDeletedKeyBack(t *testing.T) {
	inCluster(t, func(c *cluster) {
		brokers := c.compactedT()
		leader, away := brokers[0], brokers[1]
		away.stop()
		leader.put("key", nil)
		leader.churn()
		if got := leader.recordsOf("key"); !slices.Equal(got, []string{"deleted"}) {
			c.t.Errorf("while a replica is away, the leader has %q", got)
		}

		startAll(away)[0].awaitFullISRs()
		leader.churn()
		c.wantKeyGone(brokers...)
	})
}

func TestAReplicaThatWasUnassignedUnawaresBringsNoDeletedKeyBack(t *testing.T) {
	for name, absence := range map[string]struct{ begin, end func(*machine) }{
		"down":    {(*machine).stop, func(m *machine) { startAll(m) }},
		"cut off": {(*machine).isolate, (*machine).reconnect},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c *cluster) {
				brokers := c.compactedT()
				leader, away, third := brokers[0], brokers[1], brokers[2]
				absence.begin(away)
				time.Sleep(3 * time.Second)
				leader.reassignT(leader, third)
				leader.put("key", nil)
				leader.churn()
				leader.churn()
				c.wantKeyGone(leader, third)

				// After this nobody remembers how far the two had compacted without it.
				leader.reassignT(brokers...)
				third.stop()
				leader.stop()
				startAll(leader, third)
				absence.end(away)
				leader.awaitFullISRs()
				c.wantKeyGone(away)
			})
		})
	}
}
