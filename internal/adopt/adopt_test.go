package adopt_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/adopt"
	kt "github.com/tidemark-broker/tidemark/internal/adopt/adopttest"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	self      = int32(1)
	ordersDir = "/data/orders-0"
)

var ordersID, otherID = kafka.UUID{1}, kafka.UUID{2}

// stopped is a Kafka with the topic orders, whose one partition is in leader epoch 3.
type stopped struct {
	*kt.Kafka
	t      testing.TB
	source adopt.Source
}

func newStopped(t testing.TB) *stopped {
	k := &stopped{Kafka: kt.Format(t, "/data"), t: t}
	k.source = adopt.Source{
		Disk: k.Disk, Codecs: record.NewCodecs(), NodeID: self, MetadataDir: "/data", DirIDs: []kafka.UUID{kt.DirID(0)},
		Partitions: []adopt.Partition{{Name: kafka.TopicPartition{Topic: "orders"}, Path: ordersDir}},
	}
	k.Elect(self)
	k.Append(kt.Broker(self, kt.DirID(0)))
	k.Append(kt.Topic("orders", ordersID), kt.Partition(ordersID, 0, 3, self))
	k.PutPartition(ordersDir, ordersID)
	return k
}

// write gives the partition one segment.
func (k *stopped) write(batches ...record.Batch) { k.PutPartition(ordersDir, ordersID, batches) }

func plain(offset int64) record.Batch { return kt.Batch(offset, 0, nil, []byte("value")) }

func inTransaction(producer, offset int64) record.Batch {
	return kt.From(producer, offset, kt.Transactional, nil, []byte("value"))
}

func (k *stopped) read() (*adopt.Plan, error) {
	k.Disk.SetFault(func(op vfs.Op, path string) error {
		if op != vfs.OpOpen && op != vfs.OpRead {
			k.t.Errorf("reading did a %s of %s", op, path)
		}
		return nil
	})
	defer k.Disk.SetFault(nil)
	return adopt.Read(k.t.Context(), k.source)
}

func (k *stopped) mustRead() (*adopt.Plan, *metadata.Image) {
	k.t.Helper()
	plan, err := k.read()
	if err != nil {
		k.t.Fatal(err)
	}
	image, err := metadata.Empty().Apply(1, plan.Records...)
	if err != nil {
		k.t.Fatal(err)
	}
	return plan, image
}

func (k *stopped) mustHaveTopics(want ...string) {
	k.t.Helper()
	_, image := k.mustRead()
	var names []string
	for topic := range image.Topics() {
		names = append(names, topic.Name)
	}
	equal(k.t, "the topics", names, want)
}

func equal(t testing.TB, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func topic(name string, id byte) [][]byte {
	return [][]byte{kt.Topic(name, kafka.UUID{id}), kt.Partition(kafka.UUID{id}, 0, 0, self)}
}

func TestTopicsSettingsAndEpochsCarryOver(t *testing.T) {
	k := newStopped(t)
	k.Append(kt.Topic("again", kafka.UUID{7}), kt.Partition(kafka.UUID{7}, 0, 9, self), kt.Setting(kt.OfTopic, "again", "segment.ms", "5"))
	k.Append(kt.Record(9, 0, kafka.UUID{7}))
	k.Append(kt.Topic("again", otherID), kt.Partition(otherID, 1, 0, self), kt.Partition(otherID, 0, 0, self))
	k.Append(kt.Change(ordersID, 0, kt.Tags{1: int32(-1)}), kt.Change(ordersID, 0, kt.Tags{1: self}), kt.Change(ordersID, 0, kt.Tags{0: []any{self}, 99: "new"}))
	k.Append(
		kt.Setting(kt.OfTopic, "orders", "cleanup.policy", "compact, delete"), kt.Setting(kt.OfTopic, "orders", "message.format.version", "3.0"),
		kt.Setting(kt.OfTopic, "orders", "flush.ms", "1"), kt.Setting(kt.OfTopic, "orders", "flush.ms", nil),
		kt.Setting(kt.OfBroker, "", "log.retention.ms", "1000"), kt.Setting(kt.OfBroker, "1", "message.max.bytes", "2000"),
		kt.Setting(kt.OfBroker, "1", "ssl.key.password", "secret"), kt.Setting(kt.OfBroker, "1", "min.insync.replicas", "2"),
		kt.Setting(kt.OfBroker, "1", "a.plugin.key", "secret"), kt.Setting(kt.OfBroker, "2", "message.max.bytes", "3000"),
		kt.ProducerIDs(1000), kt.ProducerIDs(2000))

	plan, image := k.mustRead()
	orders, again := image.Topic("orders"), image.Topic("again")
	equal(t, "the ids", []any{orders.ID, again.ID}, []any{ordersID, otherID})
	equal(t, "orders-0", orders.Partitions[0],
		metadata.Partition{Replicas: []int32{self}, ELR: []int32{self}, Leader: kafka.NoNode, LeaderEpoch: 5, PartitionEpoch: 6})
	equal(t, "the counts", []int{plan.Topics, plan.Partitions, len(again.Partitions)}, []int{2, 3, 2})
	equal(t, "the settings", []any{orders.Configs, again.Configs, image.ClusterConfigs(), image.BrokerConfigs(1), image.BrokerConfigs(2)},
		"[map[cleanup.policy:compact,delete] map[] map[log.retention.ms:1000] map[message.max.bytes:2000] map[]]")
	equal(t, "the next producer id", image.NextProducerID(), 2000+1<<32)
	notices := strings.Join(plan.Notices, "\n")
	for _, want := range []string{"message.format.version", "a.plugin.key", "ssl.key.password", "min.insync.replicas", `broker "2"`, `"again-1" has no directory`} {
		if !strings.Contains(notices, want) || strings.Contains(notices, "secret") {
			t.Errorf("the notices lack %q, or give a value away:\n%s", want, notices)
		}
	}
}

func TestEpochsAndProducerIDsStayAboveThoseInTheLog(t *testing.T) {
	k := newStopped(t)
	later := kt.From(1<<33, 0, 0, nil, nil)
	later.SetLeaderEpoch(8)
	k.write(later, kt.From(1<<63-1, 1, 0, nil, nil))
	_, image := k.mustRead()
	equal(t, "the leader epoch", image.Topic("orders").Partitions[0].LeaderEpoch, 8)
	equal(t, "the next producer id", image.NextProducerID(), 1<<33+1+1<<32)
}

func TestOnlyTheNewestSnapshotAndTheLogAfterItCount(t *testing.T) {
	k := newStopped(t)
	k.Snapshot(k.Next, topic("old", 5)...)
	k.Put(k.Segment, []byte("not read"))
	k.Roll()
	k.Append(append(topic("below", 6), topic("above", 7)...)...)
	path := k.Snapshot(k.Next-2, topic("snapshot", 8)...)
	k.Put(strings.Replace(path, "00-", "99-", 1)+".part", []byte("unfinished"))
	k.Roll()
	k.Append(topic("rolled", 9)...)
	k.mustHaveTopics("above", "rolled", "snapshot")
}

func TestOnlyEndedMetadataTransactionsCount(t *testing.T) {
	k := newStopped(t)
	begin, end, abort := kt.Record(23, 0, kt.Tags{0: "a name"}), kt.Record(24, 0), kt.Record(25, 0)
	for _, value := range slices.Concat(
		[][]byte{begin}, topic("ended", 5), [][]byte{end, begin}, topic("aborted", 6), [][]byte{abort}, topic("plain", 7), [][]byte{begin}, topic("open", 8),
	) {
		k.Append(value)
	}
	k.mustHaveTopics("ended", "orders", "plain")
}

func TestATornTailIsLeftOut(t *testing.T) {
	k := newStopped(t)
	sound := len(k.Get(k.Segment))
	k.Append(topic("torn", 5)...)
	whole := k.Get(k.Segment)
	for size := sound; size < len(whole); size++ {
		k.Put(k.Segment, whole[:size])
		k.mustHaveTopics("orders")
		k.Put(k.Segment, whole[:size], []byte{^whole[size]}, make([]byte, 200))
		k.mustHaveTopics("orders")
	}
}

func oldMessage() []byte {
	body := kt.Encode(int8(1), int8(0), int64(0), int32(-1), int32(-1))
	return append(binary.BigEndian.AppendUint32(kt.Encode(int64(0), int32(len(body)+4)), crc32.ChecksumIEEE(body)), body...)
}

func credential() []byte {
	return kt.Record(11, 0, "ann", int8(1), "salt", "stored", "server", int32(4096))
}

func token() []byte {
	return kt.Record(10, 0, "User:ann", "User:ann", []any{"User:bob"}, int64(1), int64(2), int64(3), "token")
}

func quota(remove bool, entity ...any) []byte {
	return kt.Record(14, 0, entity, "producer_byte_rate", float64(1024), remove)
}

func TestRefusals(t *testing.T) {
	appending := func(records ...[]byte) func(*stopped) { return func(k *stopped) { k.Append(records...) } }
	for want, arrange := range map[string]func(*stopped){
		"3 controllers":               func(k *stopped) { k.Elect(1, 2, 3) },
		"2 controllers":               func(k *stopped) { k.AppendControl(6, int16(0), []any{kt.Struct{self}, kt.Struct{int32(2)}}) },
		"node 4 is a controller":      func(k *stopped) { k.Elect(4) },
		"node 5 is a controller":      func(k *stopped) { k.Snapshot(k.Next, kt.Record(27, 0, self), kt.Record(27, 0, int32(5))) },
		"node 2 is a broker":          appending(kt.Broker(2)),
		"on nodes [1 2]":              appending(kt.Change(ordersID, 0, kt.Tags{2: []any{self, int32(2)}})),
		"ZooKeeper":                   appending(kt.Record(21, 0, int8(1))),
		"ACLs":                        appending(kt.ACL(otherID)),
		"delegation tokens":           appending(token()),
		`a quota for a "pet"`:         appending(quota(false, kt.Struct{"pet", nil})),
		"tiered storage":              appending(kt.Setting(kt.OfTopic, "orders", "remote.storage.enable", "true")),
		"message.max.bytes":           appending(kt.Setting(kt.OfBroker, "", "message.max.bytes", "many")),
		"resource type 64":            appending(kt.Setting(64, "x", "y", "z")),
		"type 77 is unknown":          appending(kt.Record(77, 0)),
		"version 3 of type 3":         appending(kt.Record(3, 3)),
		"control type 9":              func(k *stopped) { k.AppendControl(9) },
		"do not fit":                  appending(kt.Record(2, 0, "short")),
		"no topic has the id":         appending(kt.Partition(otherID, 0, 0, self)),
		"lacks partition 1":           appending(kt.Partition(ordersID, 2, 0, self)),
		"legal name":                  appending(topic("../up", 5)...),
		".log\" is damaged at byte 0": func(k *stopped) { k.Put(k.Segment, make([]byte, 30), k.Get(k.Segment)[30:]) },
		".log\" is damaged at byte":   func(k *stopped) { k.Put(k.Segment, k.Get(k.Segment), []byte{1}); k.Roll(); k.Elect(self) },
		".checkpoint\" is damaged": func(k *stopped) {
			path := k.Snapshot(k.Next, topic("t", 5)...)
			k.Put(path, k.Get(path)[:record.Batch(k.Get(path)).Size()])
		},
		"from offset 4":               func(k *stopped) { k.Next++; k.Roll(); k.Elect(self) },
		"metadata.log.dir":            func(k *stopped) { k.source.MetadataDir = "/elsewhere" },
		"log.dirs the value that":     func(k *stopped) { k.source.Partitions, k.source.DirIDs = nil, nil },
		"is in both":                  func(k *stopped) { k.source.Partitions = slices.Repeat(k.source.Partitions, 2) },
		"no valid partition.metadata": func(k *stopped) { k.write(plain(0)); k.Put(ordersDir + "/partition.metadata") },
		"swapping in":                 func(k *stopped) { k.Put(kt.SegmentPath(ordersDir, 0) + ".swap") },
		"before v2":                   func(k *stopped) { k.Put(kt.SegmentPath(ordersDir, 0), oldMessage(), plain(1)) },
	} {
		t.Run(want, func(t *testing.T) {
			k := newStopped(t)
			arrange(k)
			if _, err := k.read(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestWhatWasRemovedAgainIsNoObstacle(t *testing.T) {
	k := newStopped(t)
	user, client := kt.Struct{"user", "ann"}, kt.Struct{"client-id", nil}
	k.Elect(1, 2)
	k.Append(kt.ACL(otherID), credential(), token(), quota(false, user, client), kt.Broker(2), kt.Record(27, 0, int32(2)), kt.Record(21, 0, int8(1)))
	k.Append(kt.Record(19, 0, otherID), kt.Record(22, 0, "ann", int8(1)), kt.Record(26, 0, "token"), quota(true, client, user),
		kt.Record(1, 0, int32(2), int64(7)), kt.Record(21, 0, int8(3)))
	k.Elect(self)
	emptied := kt.From(9, 5, kt.Transactional, nil)
	k.write(inTransaction(7, 0), kt.Marker(7, 1, false), inTransaction(7, 2), kt.Marker(7, 3, true), kt.Marker(8, 4, false), emptied, kt.Marker(9, 6, false), inTransaction(8, 7))
	k.source.Partitions[0].StartOffset = 1
	k.mustHaveTopics("orders")
	_, image := k.mustRead()
	equal(t, "the rules", []int{image.ACLs().Len(), image.ScramCredentials().Len(), image.Quotas().Len()}, []int{0, 0, 0})
}

func TestANodeThatNeverRanHasOnlyItsBootstrapRecords(t *testing.T) {
	k := &stopped{Kafka: kt.Format(t, "/data"), t: t}
	k.source = adopt.Source{Disk: k.Disk, Codecs: record.NewCodecs(), NodeID: self, MetadataDir: "/data"}
	k.mustHaveTopics()
	other := kt.Format(t, "/data")
	k.Put("/data/bootstrap.checkpoint", other.Get(other.Snapshot(0, credential())))
	_, image := k.mustRead()
	equal(t, "the credentials", image.ScramCredentials().Len(), 1)
}

func TestTheRecoveryPointPassesGapsButNotDamage(t *testing.T) {
	k := newStopped(t)
	k.PutPartition(ordersDir, ordersID, []record.Batch{plain(0)}, []record.Batch{plain(5)}, []record.Batch{plain(6), plain(7)[:40]}, []record.Batch{plain(9)})
	plan, _ := k.mustRead()
	equal(t, "the recovery points", plan.RecoveryPoints, map[string]int64{ordersDir: 5})
	k.source.Partitions[0].RecoveryPoint = 6
	plan, _ = k.mustRead()
	equal(t, "the recovery points", plan.RecoveryPoints, map[string]int64{})
}

func TestTidyRemovesOnlyWhatKafkaWould(t *testing.T) {
	k := newStopped(t)
	k.write(plain(0))
	k.Put(ordersDir+"/notes.deleted", []byte("mine"))
	want, segment := kt.Tree(t, k.Disk, "/"), kt.SegmentPath(ordersDir, 0)
	k.Put(segment, k.Get(segment), make([]byte, 100_000))
	k.Put(segment+".deleted", plain(0))
	k.Put(segment+".cleaned", plain(0))
	plan, _ := k.mustRead()
	if err := plan.Tidy(); err != nil || !maps.Equal(kt.Tree(t, k.Disk, "/"), want) {
		t.Errorf("got %v and the files %q", err, slices.Sorted(maps.Keys(kt.Tree(t, k.Disk, "/"))))
	}
}

// Random bytes seldom match a CRC, so a record's value is fuzzed beside the files.
func FuzzRead(f *testing.F) {
	for _, value := range [][]byte{
		kt.Broker(self, otherID), kt.Topic("t", otherID), kt.Partition(ordersID, 1, 0, self), kt.Change(ordersID, 0, kt.Tags{1: self, 2: []any{self}}),
		kt.Setting(kt.OfTopic, "orders", "segment.ms", "9"), kt.Setting(kt.OfBroker, "", "log.roll.ms", "9"), kt.ProducerIDs(5),
		token(), credential(), quota(false, kt.Struct{"user", nil}),
	} {
		f.Add(value, []byte(plain(5)[:65]), []byte(slices.Concat(inTransaction(7, 0), kt.Marker(7, 1, true), oldMessage()[:20])))
	}
	f.Fuzz(func(t *testing.T, value, tail, segment []byte) {
		k := newStopped(t)
		k.Append(value)
		k.Put(k.Segment, k.Get(k.Segment), tail)
		k.Put(kt.SegmentPath(ordersDir, 0), segment)
		if _, err := k.read(); err != nil {
			if strings.Contains(err.Error(), "\n") {
				t.Fatalf("the refusal is more than a line: %q", err)
			}
			return
		}
		_, image := k.mustRead()
		if _, err := metadata.Empty().Advance(metadata.Update{Snapshot: new(image.Snapshot())}); err != nil {
			t.Fatal(err)
		}
	})
}

func TestALoginSettingIsNeverLeftBehind(t *testing.T) {
	const key = "listener.name.a.plain.sasl.jaas.config"
	k := newStopped(t)
	k.Append(kt.Setting(kt.OfBroker, "1", key, "secret"))
	k.source.LacksLoginSetting = func(k, value string) bool { return k == key && value == "secret" }
	if _, err := k.read(); !strings.Contains(fmt.Sprint(err), key) || strings.Contains(fmt.Sprint(err), "secret") {
		t.Errorf("got %v", err)
	}
}
