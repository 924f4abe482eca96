package conformance

import (
	"fmt"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestTxnInitKeepsTheIDAndRaisesTheEpoch(t *testing.T) {
	t.Parallel()
	eachVersion(t, 0, initProducerIDVersion, func(t *testing.T, c *client, version int16) {
		newcomer := c.coordNewcomer()
		first, errorCode := newcomer.tryInit(version)
		wantCode(t, "the first InitProducerId", errorCode, none)
		wantEqual(t, "the first epoch", first.epoch, 0)
		second, _ := newcomer.tryInit(version)
		second.wantToBe("the second instance", first.at(1))
		if other := c.coordStarted(); other.id == first.id {
			t.Errorf("two transactional ids have producer id %d", first.id)
		}
	})
}

func TestTxnInitRefusesBadTimeouts(t *testing.T) {
	t.Parallel()
	p := connect(t).coordNewcomer()
	for _, p.timeoutMs = range []int32{-1, 0, 900_001} {
		refused, errorCode := p.tryInit(initProducerIDVersion)
		wantCode(t, fmt.Sprint("a time-out of ", p.timeoutMs), errorCode, invalidTransactionTimeout)
		refused.wantToBe("a refusal", p)
	}
	wantCode(t, "describing the refused id", p.state().ErrorCode, transactionalIDNotFound)
	p.timeoutMs = 900_000
	wantEqual(t, "the longest time-out", p.next().state().TimeoutMillis, 900_000)
}

func TestTxnInitQuotingAnEpoch(t *testing.T) {
	t.Parallel()
	first := connect(t).coordStarted()
	wantFenced := func(what string, p coordProducer) {
		t.Helper()
		for version, want := range map[int16]code{3: invalidProducerEpoch, 4: producerFenced, 5: producerFenced} {
			_, errorCode := p.tryInit(version)
			wantCode(t, fmt.Sprintf("%s at v%d", what, version), errorCode, want)
		}
	}
	second := first.next()
	second.wantToBe("the next epoch", first.at(1))
	first.next().wantToBe("a retry", second)
	third := second.next()
	wantFenced("an older epoch", first)
	wantFenced("a future epoch", third.at(9))
	stranger := third
	stranger.id++
	wantFenced("another producer id", stranger)
	third.replacement().wantToBe("a new instance", first.at(3))
	wantFenced("the epoch before a new instance", third)

	// A producer whose id has expired starts afresh.
	stranger.name = uniqueName()
	stranger.awaitCoordinator()
	wantEqual(t, "the epoch under an unknown id", stranger.next().epoch, 0)
}

func TestTxnInitAbortsAndFencesItsPredecessor(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, untouched, zombie := c.createTopic(2), c.createTopic(1), c.coordStarted()
	zombie.add(log, 0, 1)
	wantCode(t, "Produce", zombie.tryWrite(coordProduceV1, log), none)

	successor := zombie.replacement()
	successor.wantToBe("the successor", zombie.at(2))
	for partition := range int32(2) {
		wantEqual(t, "markers", c.coordMarkers(log, partition), []string{zombie.at(1).marker("abort")})
	}
	for version := range int16(6) {
		want := since(2, version, producerFenced, invalidProducerEpoch)
		wantEqual(t, fmt.Sprint("AddPartitionsToTxn v", version), zombie.tryAdd(version, false, log, 0), []code{want})
		wantCode(t, fmt.Sprint("AddOffsetsToTxn v", min(version, 4)), zombie.tryAddOffsets(min(version, 4), "group"), want)
		zombie.wantEndRefused(fmt.Sprint("EndTxn v", version), version, true, want)
	}
	for _, version := range []int16{coordProduceV1, coordProduceV2} {
		wantCode(t, "Produce where the new epoch was never seen", zombie.tryWrite(version, untouched), invalidProducerEpoch)
	}
	wantEqual(t, "the state", successor.state().State, "Empty")
}

func TestTxnInitByAZombieDuringATransaction(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, zombie := c.createTopic(1), c.coordStarted()
	live := zombie.replacement()
	live.add(log, 0)
	_, errorCode := zombie.tryInit(initProducerIDVersion)
	wantCode(t, "the zombie's InitProducerId", errorCode, producerFenced)
	wantEqual(t, "the live producer's transaction", live.state().State, differs(t, difference[string]{
		kafka: "CompleteAbort", tidemark: "Ongoing", because: "A fenced producer's InitProducerId leaves its successor's transaction open. Kafka aborts it.",
	}))
}

func TestTxnInitByTheProducerAbortsItsOwnTransaction(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, p := c.createTopic(1), c.coordStarted()
	p.add(log, 0)
	p.next().wantToBe("the producer", p.at(1))
	wantEqual(t, "markers", c.coordMarkers(log, 0), []string{p.at(1).marker("abort")})
}

func TestTxnAddPartitions(t *testing.T) {
	t.Parallel()
	eachVersion(t, 0, 5, func(t *testing.T, c *client, version int16) {
		log, p := c.createTopic(3), c.coordStarted()
		wantEqual(t, "a missing partition", p.tryAdd(version, false, log, 0, 3), []code{operationNotAttempted, unknownTopicOrPartition})
		wantEqual(t, "a missing topic", p.tryAdd(version, false, missingTopic(), 0), []code{unknownTopicOrPartition})
		stranger, unknown := p, c.coordNewcomer()
		stranger.id++
		wantEqual(t, "another producer id", stranger.tryAdd(version, false, log, 0), []code{invalidProducerIDMapping})
		wantEqual(t, "an unknown id", unknown.tryAdd(version, false, log, 0), []code{invalidProducerIDMapping})
		unknown.name = ""
		wantEqual(t, "an empty id", unknown.tryAdd(version, false, log, 0), []code{invalidRequest})
		wantEqual(t, "the state after refusals", p.state().State, "Empty")

		if version >= 4 {
			wantEqual(t, "verifying with no transaction", p.tryAdd(version, true, log, 0), []code{transactionAbortable})
		}
		wantEqual(t, "adding", p.tryAdd(version, false, log, 2), []code{none})
		wantEqual(t, "adding again", p.tryAdd(version, false, log, 2), []code{none})
		if version >= 4 {
			wantEqual(t, "verifying", p.tryAdd(version, true, log, 1, 2), []code{transactionAbortable, none})
			wantEqual(t, "verifying another epoch", p.at(1).tryAdd(version, true, log, 2), []code{producerFenced})
		}
		wantEqual(t, "partitions", p.state().Topics, []kmsg.DescribeTransactionsResponseTransactionStateTopic{{Topic: log.name, Partitions: []int32{2}}})
		p.end(coordEndV1, false)
	})
}

func TestTxnAddOffsetsAddsTheGroupsPartition(t *testing.T) {
	t.Parallel()
	eachVersion(t, 0, 4, func(t *testing.T, c *client, version int16) {
		g, p := c.groupInPartitionZero(), c.coordStarted()
		wantCode(t, "AddOffsetsToTxn", p.tryAddOffsets(version, g.id), none)
		wantEqual(t, "partitions", p.state().Topics, []kmsg.DescribeTransactionsResponseTransactionStateTopic{{Topic: groupRecordsTopic, Partitions: []int32{0}}})
		p.end(coordEndV1, true)
	})
}

func TestTxnEndInTheOriginalProtocol(t *testing.T) {
	t.Parallel()
	eachVersion(t, 0, coordEndV1, func(t *testing.T, c *client, version int16) {
		log, p := c.createTopic(1), c.coordStarted()
		stranger := p
		stranger.id++
		for _, commit := range []bool{true, false} {
			p.wantEndRefused("before any transaction", version, commit, invalidTxnState)
			stranger.wantEndRefused("another producer id", version, commit, invalidProducerIDMapping)
			c.coordNewcomer().wantEndRefused("an unknown id", version, commit, invalidProducerIDMapping)
		}
		for _, commit := range []bool{true, false} {
			p.add(log, 0)
			p.end(version, commit)
			p.end(version, commit)
			p.wantEndRefused("the opposite decision", version, !commit, invalidTxnState)
		}
		wantEqual(t, "markers", c.coordMarkers(log, 0), []string{p.marker("commit"), p.marker("abort")})
	})
}

func TestTxnEndInVersion2(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, first := c.createTopic(1), c.coordStarted()
	first.wantEndRefused("a commit with no transaction", coordEndV2, true, invalidTxnState)
	wantCode(t, "a write that begins the transaction", first.tryWrite(coordProduceV2, log), none)
	wantEqual(t, "the state", first.state().State, "Ongoing")
	second := first.end(coordEndV2, true)
	second.wantToBe("after a commit", first.at(1))
	first.end(coordEndV2, true).wantToBe("a retry", second)
	first.wantEndRefused("the opposite decision", coordEndV2, false, invalidTxnState)
	second.wantEndRefused("a commit with no further transaction", coordEndV2, true, invalidTxnState)

	wantCode(t, "the next write", second.tryWrite(coordProduceV2, log), none)
	for _, commit := range []bool{true, false} {
		first.wantEndRefused("a late EndTxn", coordEndV2, commit, producerFenced)
	}
	wantEqual(t, "the state after late requests", first.state().State, "Ongoing")
	third := second.end(coordEndV2, false)
	third.wantToBe("after an abort", first.at(2))
	fourth := third.end(coordEndV2, false)
	fourth.wantToBe("after an abort of nothing", first.at(3))
	third.end(coordEndV2, false).wantToBe("its retry", fourth)
	third.next().wantToBe("InitProducerId after a lost answer", fourth)
	wantEqual(t, "markers", c.coordMarkers(log, 0), []string{second.marker("commit"), third.marker("abort")})
}

func TestTxnEndsThoughATopicWasDeleted(t *testing.T) {
	t.Parallel()
	c := connect(t)
	kept, deleted, p := c.createTopic(1), c.createTopic(1), c.coordStarted()
	p.add(kept, 0)
	p.add(deleted, 0)
	c.deleteTopic(deleted.name)
	p.end(coordEndV1, true)
	wantEqual(t, "markers", c.coordMarkers(kept, 0), []string{p.marker("commit")})
}

func TestTxnTimeoutAbortsUnderARaisedEpoch(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, original, v2 := c.createTopic(2), c.coordNewcomer(), c.coordNewcomer()
	original.timeoutMs, v2.timeoutMs = 100, 100
	original, v2 = original.next(), v2.next()
	original.add(log, 0)
	wantEqual(t, "adding as Produce does", v2.tryAdd(5, false, log, 1), []code{none})

	original.awaitState("CompleteAbort")
	wantEqual(t, "markers", c.coordMarkers(log, 0), []string{original.at(1).marker("abort")})
	wantEqual(t, "AddPartitionsToTxn", original.tryAdd(3, false, log, 0), []code{producerFenced})
	original.wantEndRefused("a commit", coordEndV1, true, producerFenced)
	original.next().wantToBe("quoting the epoch that timed out", original.at(1))

	v2.awaitState("CompleteAbort")
	v2.wantEndRefused("a commit in version 2", coordEndV2, true, invalidTxnState)
	v2.end(coordEndV2, false).wantToBe("an abort in version 2", v2.at(1))
}

func TestTxnEpochsRunOut(t *testing.T) {
	if !*slow {
		t.Skip("it takes 65,000 requests; use -slow")
	}
	t.Parallel()
	c := connectTo(t, startNode(t, nil).Addr)
	log := c.createTopic(1)
	exhausted := func() coordProducer {
		p := c.coordStarted()
		for p.epoch < math.MaxInt16-1 {
			p = p.next()
		}
		return p
	}
	wantFresh := func(what string, p, old coordProducer) {
		if p.id == old.id || p.epoch != 0 {
			t.Fatalf("%s: producer %d became %d at epoch %d, want another id at epoch 0", what, old.id, p.id, p.epoch)
		}
	}
	old := exhausted()
	fresh := old.next()
	wantFresh("InitProducerId", fresh, old)
	old.next().wantToBe("its retry", fresh)

	old = exhausted()
	wantCode(t, "Produce", old.tryWrite(coordProduceV2, log), none)
	fresh = old.end(coordEndV2, true)
	wantFresh("EndTxn", fresh, old)
	old.end(coordEndV2, true).wantToBe("its retry", fresh)
	wantEqual(t, "markers", c.coordMarkers(log, 0), []string{old.at(math.MaxInt16).marker("commit")})
	wantCode(t, "the next Produce", fresh.tryWrite(coordProduceV2, log), none)
	old.wantEndRefused("a late EndTxn", coordEndV2, true, invalidProducerIDMapping)
}
