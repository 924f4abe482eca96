package node_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	kt "github.com/tidemark-broker/tidemark/internal/adopt/adopttest"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	kafkasDirs     = "log.dirs=/a,/b\nmetadata.log.dir=/meta"
	kafkasMetadata = "/meta/__cluster_metadata-0"
	kafkasProducer = 17
)

var kafkasTopicID = kafka.UUID{1}

func kafkasBatch(offset int64) record.Batch {
	return kt.From(kafkasProducer, offset, 0, []byte("key"), []byte("value"))
}

// killedKafka has a compacted partition with offsets 0, 5 and 9 that starts at
// 2, and a recovery point that lags behind its gaps.
func killedKafka(t *testing.T) *kt.Kafka {
	k := kt.Format(t, "/meta", "/a", "/b")
	k.Elect(1)
	k.Append(kt.Broker(1, kt.DirID(1), kt.DirID(2)), kt.ProducerIDs(1000))
	k.Append(kt.Topic("t", kafkasTopicID), kt.Partition(kafkasTopicID, 0, 4, int32(1)))
	plain := func(offset int64) []record.Batch {
		return []record.Batch{kt.Batch(offset, 0, []byte("key"), []byte("value"))}
	}
	k.PutPartition("/b/t-0", kafkasTopicID, plain(0), plain(5), []record.Batch{kafkasBatch(9), make([]byte, 5000)})
	k.Put("/b/t-0/00000000000000000005.index", make([]byte, 8000))
	k.Put("/b/t-0/00000000000000000005.timeindex", make([]byte, 12000))
	k.Put("/b/t-0/00000000000000000003.log.deleted", plain(3)[0])
	k.Put("/b/recovery-point-offset-checkpoint", []byte("0\n1\nt 0 0\n"))
	k.Put("/b/log-start-offset-checkpoint", []byte("0\n1\nt 0 2\n"))
	for _, suffix := range []string{"delete", "future", "stray"} {
		k.PutPartition("/a/t-0."+strings.Repeat("0f", 16)+"-"+suffix, kafkasTopicID, plain(0))
	}
	return k
}

// mustServeKafkas checks for all that killedKafka left, and returns the leader epoch.
func (m *machine) mustServeKafkas() int32 {
	m.t.Helper()
	described := m.metadata()
	topic := described.Topics[0]
	if p := topic.Partitions[0]; *described.ClusterID != kt.ClusterID || topic.TopicID != kafkasTopicID || p.Leader != 1 || p.LeaderEpoch <= 4 {
		m.t.Fatalf("cluster %s has %+v", *described.ClusterID, topic)
	}
	retry := ask[*kmsg.ProduceResponse](m, &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 5000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: kafkasBatch(0)}}},
	}}).Topics[0].Partitions[0]
	if retry.ErrorCode != 0 || retry.BaseOffset != 9 || retry.LogStartOffset != 2 {
		m.t.Fatalf("a retry of the last batch gives %+v", retry)
	}
	for from, want := range map[int64]int64{2: 5, 6: 9} {
		request, partition := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
		partition.FetchOffset, partition.PartitionMaxBytes = from, 1
		request.Version, request.Topics = 11, []kmsg.FetchRequestTopic{{Topic: "t", Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
		fetched := ask[*kmsg.FetchResponse](m, request).Topics[0].Partitions[0]
		if batch, _, err := record.Next(fetched.RecordBatches); err != nil || batch.BaseOffset() != want {
			m.t.Fatalf("a fetch from %d gives %+v, want offset %d", from, fetched, want)
		}
	}
	return topic.Partitions[0].LeaderEpoch
}

func TestATakeoverSurvivesAnyInterruption(t *testing.T) {
	k := killedKafka(t)
	original, identity := kt.Tree(t, k.Disk, kafkasMetadata), string(k.Get("/a/meta.properties"))
	var mu sync.Mutex
	var disks []*vfs.Mem
	k.Disk.SetFault(func(op vfs.Op, _ string) error {
		mu.Lock()
		defer mu.Unlock()
		if op != vfs.OpRead && op != vfs.OpOpen {
			disks = append(disks, k.Disk.Clone(), k.Disk.Crash(nil), k.Disk.Crash(rand.New(rand.NewPCG(1, uint64(len(disks))))))
		}
		return nil
	})
	takeOver := func(disk *vfs.Mem, then func(*machine)) {
		inCluster(t, func(c *cluster) {
			m := c.add(1, kafkasDirs)
			m.disk = disk
			startAll(m)[0].mustServeKafkas()
			then(m)
			if kept, _ := vfs.ReadFile(m.disk, "/a/meta.properties.kafka"); string(kept) != identity || !maps.Equal(kt.Tree(t, m.disk, kafkasMetadata), original) {
				c.t.Fatal("Kafka's metadata log or identity has changed")
			}
		})
	}
	takeOver(k.Disk, (*machine).stop)
	for _, disk := range disks {
		takeOver(disk, func(m *machine) {
			m.mustCreate("new", 1, 1)
			m.losePower()
			startAll(m)[0].mustHaveTopics("new", "t")
		})
	}
}

func TestARefusedTakeoverLeavesTheDiskAlone(t *testing.T) {
	for want, arrange := range map[string]func(*kt.Kafka, *machine){
		"ACLs":               func(k *kt.Kafka, _ *machine) { k.Append(kt.ACL(kafka.UUID{5})) },
		"ZooKeeper":          func(k *kt.Kafka, _ *machine) { k.Put("/b/meta.properties", []byte("broker.id=1\nversion=0\n")) },
		"running":            func(k *kt.Kafka, _ *machine) { _, _ = k.Disk.Lock("/b/.lock") },
		"set node.id=1":      func(_ *kt.Kafka, m *machine) { m.settings += "\nnode.id=2" },
		"only a single node": func(_ *kt.Kafka, m *machine) { m.settings += "\n" + combined + "\n" + threeVoters },
		"metadata.log.dir":   func(_ *kt.Kafka, m *machine) { m.settings += "\nmetadata.log.dir=/new" },
		`"t-0" is missing`:   func(_ *kt.Kafka, m *machine) { m.settings += "\nlog.dirs=/a,/new" },
	} {
		inCluster(t, func(c *cluster) {
			k, m := killedKafka(t), c.add(1, kafkasDirs)
			m.disk = k.Disk
			arrange(k, m)
			before := kt.Tree(t, k.Disk, "/")
			m.launch().mustRefuse(want)
			if after := kt.Tree(t, k.Disk, "/"); !maps.Equal(after, before) || c.logs.Len() > 0 {
				t.Errorf("%s: the refusal logged %d lines, and left %q", want, c.logs.Len(), slices.Sorted(maps.Keys(after)))
			}
		})
	}
}

func TestKafkasMetadataIsReadAgainOnlyAfterGoingBack(t *testing.T) {
	inCluster(t, func(c *cluster) {
		k, m := killedKafka(t), c.add(1, kafkasDirs)
		m.disk = k.Disk
		startAll(m)[0].stop()
		epoch := startAll(m)[0].mustServeKafkas()
		m.produce("t")
		m.stop()
		rename := func(from, to string) {
			if err := m.disk.Rename(from, to); err != nil {
				t.Fatal(err)
			}
		}
		const ours = "/meta/__tidemark_metadata"
		rename(ours, "/away")
		m.launch().mustRefuse(ours, "is missing")

		rename("/away", ours)
		for _, dir := range []string{"/meta", "/a", "/b"} {
			rename(dir+"/meta.properties.kafka", dir+"/meta.properties")
		}
		k.Append(kt.Topic("u", kafka.UUID{2}), kt.Partition(kafka.UUID{2}, 0, 0, int32(1)))
		m.launch().mustRefuse(ours, "move that away")

		rename(ours, "/away")
		if again := startAll(m)[0].mustServeKafkas(); again <= epoch {
			t.Errorf("the leader epoch went from %d to %d", epoch, again)
		}
		m.mustHaveTopics("t", "u")
	})
}
