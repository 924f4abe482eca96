package conformance

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const groupRecordsTopic = "__consumer_offsets"

func (g testGroup) offsetKey(of topic, partition int32) []byte {
	return (&kmsg.OffsetCommitKey{Version: 1, Group: g.id, Topic: of.name, Partition: partition}).AppendTo(nil)
}

func (g testGroup) groupKey() []byte {
	return (&kmsg.GroupMetadataKey{Version: 2, Group: g.id}).AppendTo(nil)
}

// storedValues returns the values that a key has had in a partition of the offsets topic.
func (g testGroup) storedValues(partition int32, key []byte) (values [][]byte) {
	g.t.Helper()
	offsets := topic{name: groupRecordsTopic, id: g.describeTopic(groupRecordsTopic).TopicID}
	for _, b := range g.readLog(offsets, partition) {
		for _, record := range b.Records {
			if bytes.Equal(record.Key, key) {
				values = append(values, record.Value)
			}
		}
	}
	return values
}

// lastStored decodes a key's newest value, which must be exactly the encoding of its fields.
func (g testGroup) lastStored(partition int32, key []byte, into interface {
	ReadFrom([]byte) error
	AppendTo([]byte) []byte
},
) {
	g.t.Helper()
	values := g.storedValues(partition, key)
	if len(values) == 0 {
		g.t.Fatalf("partition %d has no record with key %q", partition, key)
	}
	if err := into.ReadFrom(values[len(values)-1]); err != nil {
		g.t.Fatal(err)
	}
	wantEqual(g.t, "the value's bytes", values[len(values)-1], into.AppendTo(nil))
}

func (g testGroup) awaitTombstone(partition int32, key []byte) {
	g.t.Helper()
	eventually(g.t, "a tombstone", func() error {
		if values := g.storedValues(partition, key); len(values) == 0 || values[len(values)-1] != nil {
			return fmt.Errorf("key %q has the values %q", key, values)
		}
		return nil
	})
}

// groupInPartitionZero returns a new group id whose records go to the first of 50 partitions.
func (c *client) groupInPartitionZero() testGroup {
	c.t.Helper()
	for {
		id, hash := uniqueName(), int32(0)
		for _, unit := range id {
			hash = 31*hash + unit
		}
		if hash%50 == 0 {
			return c.namedGroup(id)
		}
	}
}

func wantStoredSince(t *testing.T, start time.Time, timestampMs int64) {
	t.Helper()
	if timestampMs < start.UnixMilli() || timestampMs > time.Now().UnixMilli() {
		t.Errorf("the stored time is %v, want one since %v", time.UnixMilli(timestampMs), start)
	}
}

func TestGroupRecordsGoToThePartitionOfJavasHash(t *testing.T) {
	t.Parallel()
	c := connect(t)
	orders := c.createTopic(1)
	// The last id hashes to the least integer.
	for id, partition := range map[string]int32{"order-service": 26, "grüße": 23, "🌊": 34, "polygenelubricants": 0} {
		g := c.namedGroup(id)
		g.store(orders, 1)
		wantEqual(t, "records of "+id, len(g.storedValues(partition, g.offsetKey(orders, 0))), 1)
	}
}

func TestGroupRecordsOfOffsets(t *testing.T) {
	t.Parallel()
	g := connect(t).groupInPartitionZero()
	orders, start := g.createTopic(1), time.Now()
	committed := commitWithMetadata(orders, "note")
	committed.Partitions[0].LeaderEpoch = 3
	stored := func(version int16, retentionMs int64) (value kmsg.OffsetCommitValue) {
		r := g.outsider().commitRequest(committed)
		r.RetentionTimeMillis = retentionMs
		call(g.client, version, r)
		g.lastStored(0, g.offsetKey(orders, 0), &value)
		wantStoredSince(t, start, value.CommitTimestamp)
		return value
	}
	// A retention of -1 is the broker's, so no expiry time is stored.
	for _, version := range []int16{2, 4, 9, offsetCommitVersion} {
		value := stored(version, -1)
		wantEqual(t, fmt.Sprintf("the value after v%d", version), value, kmsg.OffsetCommitValue{
			Version: 4, Offset: 1, LeaderEpoch: since[int32](6, version, 3, -1), Metadata: "note", CommitTimestamp: value.CommitTimestamp, TopicID: orders.id,
		})
	}
	value := stored(4, 3_600_000)
	wantEqual(t, "the version of a value that expires", value.Version, 1)
	wantEqual(t, "its lifetime", value.ExpireTimestamp-value.CommitTimestamp, 3_600_000)
	g.wantOffsets(1)
}

func TestGroupRecordsOfMembers(t *testing.T) {
	t.Parallel()
	g := connect(t).groupInPartitionZero()
	m, start := g.newStaticMember("worker"), time.Now()
	m.rebalanceTimeout = time.Minute
	g.settle(m)
	var stable, empty kmsg.GroupMetadataValue
	g.lastStored(0, g.groupKey(), &stable)
	wantStoredSince(t, start, stable.CurrentStateTimestamp)
	wantEqual(t, "a stable group", stable, kmsg.GroupMetadataValue{
		Version: 3, ProtocolType: "consumer", Generation: 1, Protocol: new("range"), Leader: &m.id, CurrentStateTimestamp: stable.CurrentStateTimestamp,
		Members: []kmsg.GroupMetadataValueMember{{
			MemberID: m.id, InstanceID: m.instance, ClientID: "rawclient", ClientHost: "/127.0.0.1",
			RebalanceTimeoutMillis: 60_000, SessionTimeoutMillis: 120_000, Subscription: []byte("for range"), Assignment: m.share(),
		}},
	})
	m.leave()
	g.lastStored(0, g.groupKey(), &empty)
	wantEqual(t, "an emptied group", empty, kmsg.GroupMetadataValue{
		Version: 3, ProtocolType: "consumer", Generation: 2, CurrentStateTimestamp: empty.CurrentStateTimestamp,
	})
}

func TestGroupRecordsOfDeletions(t *testing.T) {
	t.Parallel()
	g := connect(t).groupInPartitionZero()
	orders, doomed := g.createTopic(2), g.createTopic(1)
	g.store(orders, 1, 2)
	g.store(doomed, 3)

	g.deleteOffsets(orders, slices.Repeat([]int32{0}, 100)...)
	g.awaitTombstone(0, g.offsetKey(orders, 0))
	wantEqual(t, "records of an offset that one request deleted 100 times", len(g.storedValues(0, g.offsetKey(orders, 0))),
		differs(t, difference[int]{kafka: 101, tidemark: 2, because: "An offset that one request deletes many times gets one tombstone, so that a small request cannot fill the disk."}))
	g.deleteTopic(doomed.name)
	g.awaitTombstone(0, g.offsetKey(doomed, 0))
	wantCode(t, "delete the group", g.delete(), none)
	g.awaitTombstone(0, g.offsetKey(orders, 1))
	g.awaitTombstone(0, g.groupKey())
}
