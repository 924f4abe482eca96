package conformance

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	txnOffsetCommitVersion = 6
	// txnOffsetCommitV1 is the last version that needs AddOffsetsToTxn first.
	txnOffsetCommitV1 = 4

	unstableOffsetCommit code = 88
)

// stageAt commits offsets for a topic's first partitions in p's transaction, and gives each one's verdict.
func (m *groupMember) stageAt(version int16, p coordProducer, to topic, offsets ...int64) (codes []code) {
	m.t.Helper()
	staged := kmsg.TxnOffsetCommitRequestTopic{Topic: to.name, TopicID: to.id}
	for partition, offset := range offsets {
		staged.Partitions = append(staged.Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{Partition: int32(partition), Offset: offset, LeaderEpoch: -1})
	}
	p.settled(func() int16 {
		codes = make([]code, len(offsets))
		for _, answered := range only(m.t, call(m.client, version, &kmsg.TxnOffsetCommitRequest{
			TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Topics: []kmsg.TxnOffsetCommitRequestTopic{staged},
			Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation,
		}).Topics).Partitions {
			codes[answered.Partition] = code(answered.ErrorCode)
		}
		return int16(codes[0])
	})
	return codes
}

// stage commits from outside, in a transaction of version 2.
func (g testGroup) stage(p coordProducer, to topic, offsets ...int64) {
	g.t.Helper()
	wantEqual(g.t, "TxnOffsetCommit", g.outsider().stageAt(txnOffsetCommitVersion, p, to, offsets...), make([]code, len(offsets)))
}

// stableOffsets is fetchOffsets for a reader that requires them stable. No topics ask for all.
func (g testGroup) stableOffsets(topics ...kmsg.OffsetFetchRequestGroupTopic) []committedOffset {
	g.t.Helper()
	r := g.offsetFetchRequest(topics)
	r.RequireStable = true
	offsets := committedIn(g.t, only(g.t, call(g.client, offsetFetchVersion, r).Groups))
	slices.SortFunc(offsets, func(a, b committedOffset) int { return int(a.Partition - b.Partition) })
	return offsets
}

func unstableAt(partition int32) committedOffset {
	unstable := committedAt(partition, -1)
	unstable.Code = unstableOffsetCommit
	return unstable
}

func TestTxnOffsetsCountFromTheirCommit(t *testing.T) {
	eachGroupVersion(t, 0, txnOffsetCommitVersion, func(t *testing.T, g testGroup, version int16) {
		orders, p := g.createTopic(2), g.coordStarted()
		g.store(orders, 1, 1)
		for _, commit := range []bool{false, true} {
			if version <= txnOffsetCommitV1 {
				wantCode(t, "AddOffsetsToTxn", p.tryAddOffsets(3, g.id), none)
			}
			wantEqual(t, "TxnOffsetCommit", g.outsider().stageAt(version, p, orders, 5), []code{none})
			g.wantOffsets(1, 1)
			want := []committedOffset{unstableAt(0), committedAt(1, 1)}
			wantEqual(t, "stable offsets", g.stableOffsets(offsetsOf(orders, 0, 1)), want)
			wantEqual(t, "all stable offsets", g.stableOffsets(), want)
			p = p.end(since[int16](txnOffsetCommitV1+1, version, coordEndV2, coordEndV1), commit)
		}
		wantEqual(t, "offsets afterwards", g.stableOffsets(), []committedOffset{committedAt(0, 5), committedAt(1, 1)})
	})
}

// This runs alone: beside other transactions, Kafka has given version 3 the code of version 4.
func TestTxnOffsetsNeedTheirPartitionInTheTransaction(t *testing.T) {
	eachVersion(t, 3, txnOffsetCommitV1, func(t *testing.T, c *client, version int16) {
		g := c.newGroup()
		orders, p := g.createTopic(1), g.coordStarted()
		refusal := []code{since(4, version, transactionAbortable, invalidTxnState)}
		wantEqual(t, "before AddOffsetsToTxn", g.outsider().stageAt(version, p, orders, 5), refusal)
		wantCode(t, "AddOffsetsToTxn", p.tryAddOffsets(3, g.id), none)
		wantEqual(t, "after it", g.outsider().stageAt(version, p, orders, 5), []code{none})
		p.end(coordEndV1, true)
		wantEqual(t, "after the marker", g.outsider().stageAt(version, p, orders, 6), refusal)
		wantEqual(t, "the offsets", g.stableOffsets(), []committedOffset{committedAt(0, 5)})
	})
}

func TestTxnOffsetsOfAFencedProducer(t *testing.T) {
	g := groupTest(t)
	orders, zombie := g.createTopic(1), g.coordStarted()
	g.stage(zombie, orders, 5)
	wantEqual(t, "a partition with only a staged offset", g.stableOffsets(offsetsOf(orders, 0)), []committedOffset{unstableAt(0)})
	wantEqual(t, "entries among all offsets", len(g.stableOffsets()), 0)
	zombie.replacement()
	for _, version := range []int16{0, txnOffsetCommitV1, txnOffsetCommitVersion} {
		wantEqual(t, fmt.Sprint("version ", version), g.outsider().stageAt(version, zombie, orders, 6), []code{invalidProducerEpoch})
	}
	wantEqual(t, "the offset", g.stableOffsets(offsetsOf(orders, 0)), []committedOffset{committedAt(0, -1)})
}

func TestTxnOffsetsYieldToALaterRecord(t *testing.T) {
	g := groupTest(t)
	orders, first, second := g.createTopic(2), g.coordStarted(), g.coordStarted()
	g.stage(first, orders, 1, 1)
	g.stage(second, orders, 2, 2)
	g.store(orders, 3)
	second.end(coordEndV2, true)
	wantEqual(t, "while the first is open", g.stableOffsets(), []committedOffset{unstableAt(0), unstableAt(1)})
	first.end(coordEndV2, true)
	wantEqual(t, "in the end", g.stableOffsets(), []committedOffset{committedAt(0, 3), committedAt(1, 2)})
}

func TestTxnOffsetsAreDeletedWhileStaged(t *testing.T) {
	g := groupTest(t)
	orders, p := g.createTopic(2), g.coordStarted()
	g.stage(p, orders, 1, 2)
	wantCode(t, "delete an offset", g.deleteOffset(orders), none)
	p = p.end(coordEndV2, true)
	g.wantOffsets(2)

	g.stage(p, orders, 3)
	wantCode(t, "delete the group", g.delete(), none)
	p.end(coordEndV2, true)
	g.wantOffsets()
}

func TestTxnOffsetsCheckAClassicMember(t *testing.T) {
	g := groupTest(t)
	orders, p, m := g.createTopic(1), g.coordStarted(), g.newStaticMember("one")
	verdict := func(m *groupMember, version int16) int16 { return int16(only(t, m.stageAt(version, p, orders, 5))) }
	early := m.twin()
	early.generation = 1
	wantCode(t, "a missing group at version 5", verdict(early, 5), illegalGeneration)
	wantCode(t, "a missing group at version 6", verdict(early, 6), groupIDNotFound)

	m.join()
	wantCode(t, "before the assignment", verdict(m, 6), none)
	wantCode(t, "no member", verdict(g.outsider(), 6), none)
	ahead, fenced, stranger := m.twin(), m.twin(), m.twin()
	ahead.generation, fenced.id, stranger.id, stranger.instance = 2, "another", "another", nil
	wantCode(t, "another generation", verdict(ahead, 6), illegalGeneration)
	wantCode(t, "another holder of the instance id", verdict(fenced, 6), fencedInstanceID)
	wantCode(t, "a stranger", verdict(stranger, 6), unknownMemberID)

	wantEqual(t, "a missing partition", m.stageAt(6, p, orders, 5, 5), []code{none, unknownTopicOrPartition})
	wantEqual(t, "a missing topic's name", m.stageAt(5, p, missingTopic(), 5), []code{unknownTopicOrPartition})
	wantEqual(t, "a missing topic's id", m.stageAt(6, p, missingTopic(), 5), []code{unknownTopicID})
	p.end(coordEndV2, false)
}

func TestTxnOffsetsCheckAConsumer(t *testing.T) {
	g := groupTest(t).eagerly()
	orders, p := g.createTopic(1), g.coordStarted()
	m := g.newConsumer(orders).beatUntil(1)
	wantEqual(t, "the current epoch", m.committer(m.epoch).stageAt(5, p, orders, 5), []code{none})
	wantEqual(t, "no member", g.outsider().stageAt(6, p, orders, 5), []code{none})
	wantEqual(t, "another epoch at version 5", m.committer(m.epoch+1).stageAt(5, p, orders, 5), []code{illegalGeneration})
	wantEqual(t, "another epoch at version 6", m.committer(m.epoch+1).stageAt(6, p, orders, 5), []code{staleMemberEpoch})
	p.end(coordEndV2, true)
	g.wantOffsets(5)
}

func TestTxnOffsetsStayStagedAcrossACrash(t *testing.T) {
	t.Parallel()
	node := startNode(t, map[string]string{"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1"})
	g := connectTo(t, node.Addr).newGroup()
	orders, p := g.createTopic(2), g.coordStarted()
	g.stage(p, orders, 1, 1)
	g.store(orders, 2)
	if err := node.Kill(); err != nil {
		t.Fatal(err)
	}
	if err := node.Restart(); err != nil {
		t.Fatal(err)
	}
	g = connectTo(t, node.Addr).namedGroup(g.id)
	p.client = g.client
	p.awaitCoordinator()
	wantEqual(t, "after the restart", g.stableOffsets(offsetsOf(orders, 0, 1)), []committedOffset{unstableAt(0), unstableAt(1)})
	p.end(coordEndV2, true)
	wantEqual(t, "after the commit", g.stableOffsets(), []committedOffset{committedAt(0, 2), committedAt(1, 1)})
}
