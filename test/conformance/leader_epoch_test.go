package conformance

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// epochEnd is the answer of OffsetForLeaderEpoch for one partition, or Fetch's diverging epoch.
type epochEnd struct {
	Code   code
	Epoch  int32
	Offset int64
}

func noEpochEnd(c code) epochEnd { return epochEnd{Code: c, Epoch: -1, Offset: -1} }

func endOfEpoch(source topic, partition, epoch, currentEpoch int32) kmsg.OffsetForLeaderEpochRequestTopic {
	return kmsg.OffsetForLeaderEpochRequestTopic{Topic: source.name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{
		{Partition: partition, LeaderEpoch: epoch, CurrentLeaderEpoch: currentEpoch},
	}}
}

func epochEndsRequest(topics ...kmsg.OffsetForLeaderEpochRequestTopic) *kmsg.OffsetForLeaderEpochRequest {
	return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: topics}
}

func (c *client) epochEnds(version int16, topics ...kmsg.OffsetForLeaderEpochRequestTopic) (ends []epochEnd) {
	c.t.Helper()
	for _, answered := range call(c, version, epochEndsRequest(topics...)).Topics {
		for _, p := range answered.Partitions {
			ends = append(ends, epochEnd{Code: code(p.ErrorCode), Epoch: p.LeaderEpoch, Offset: p.EndOffset})
		}
	}
	return ends
}

// afterEpoch says in which epoch the client's last record was written.
func afterEpoch(epoch int32, wanted kmsg.FetchRequestTopic) kmsg.FetchRequestTopic {
	wanted.Partitions[0].LastFetchedEpoch = epoch
	return wanted
}

// wantDivergence fetches partition 0 as a client whose last record, before offset, is of the given epoch.
func (c *client) wantDivergence(version int16, log topic, epoch int32, offset int64, want epochEnd) served {
	c.t.Helper()
	p := c.fetchOne(version, fetchRequest(afterEpoch(epoch, from(log, 0, offset))))
	got := epochEnd{Code: code(p.ErrorCode), Epoch: p.DivergingEpoch.Epoch, Offset: p.DivergingEpoch.EndOffset}
	wantEqual(c.t, fmt.Sprintf("offset %d after epoch %d", offset, epoch), got, want)
	return servedOf(c.t, version, p)
}

// wantEpochVerdict checks that the three requests that carry the current leader epoch judge it alike.
func (c *client) wantEpochVerdict(log topic, currentEpoch int32, want code) {
	c.t.Helper()
	fetch, list := fetchRequest(from(log, 0, 0)), listOffsetsRequest(log, 0, latestTimestamp)
	fetch.Topics[0].Partitions[0].CurrentLeaderEpoch = currentEpoch
	list.Topics[0].Partitions[0].CurrentLeaderEpoch = currentEpoch
	var got []code
	for _, v := range []struct{ fetch, list, end int16 }{{9, 4, 2}, {fetchVersion, listOffsetsVersion, epochEndVersion}} {
		got = append(got,
			code(c.fetchOne(v.fetch, fetch).ErrorCode), c.listOne(v.list, list).Code,
			only(c.t, c.epochEnds(v.end, endOfEpoch(log, 0, 0, currentEpoch))).Code)
	}
	wantEqual(c.t, fmt.Sprint("current epoch ", currentEpoch), got, []code{want, want, want, want, want, want})
}

func TestEpochEndInALogsFirstEpoch(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log := c.createTopic(2)
	c.produce(log, 0, batchOf("a", "b"))
	eachVersion(t, 2, epochEndVersion, func(t *testing.T, c *client, version int16) {
		wantEqual(t, "no topics", c.epochEnds(version), nil)
		got := c.epochEnds(version,
			endOfEpoch(log, 0, 0, -1), endOfEpoch(log, 1, 0, -1), endOfEpoch(log, 0, 1, -1), endOfEpoch(log, 0, -1, -1),
			endOfEpoch(log, 2, 0, -1), endOfEpoch(log, -1, 0, -1), endOfEpoch(missingTopic(), 0, 0, -1),
		)
		unknown := noEpochEnd(unknownTopicOrPartition)
		wantEqual(t, "ends", got, []epochEnd{{Offset: 2}, {Offset: 0}, noEpochEnd(none), noEpochEnd(none), unknown, unknown, unknown})
		wantEqual(t, "epoch -2", only(t, c.epochEnds(version, endOfEpoch(log, 0, -2, -1))), differs(t, difference[epochEnd]{
			kafka: epochEnd{Epoch: -2}, tidemark: noEpochEnd(none), because: "A leader epoch below -1 has no end offset, so that no client truncates for it.",
		}))
	})
}

func TestEpochEndAtVersionsThatKafkaDropped(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log := c.createTopic(1)
	c.produce(log, 0, batchOf("a", "b"))
	eachVersion(t, 0, 1, func(t *testing.T, c *client, version int16) {
		asked := endOfEpoch(log, 0, 0, -1)
		if differs(t, difference[bool]{kafka: false, tidemark: true, because: "OffsetForLeaderEpoch v0 and v1 are served, for clients that do not negotiate."}) {
			wantEqual(t, "ends", c.epochEnds(version, asked), []epochEnd{{Epoch: since[int32](1, version, 0, -1), Offset: 2}})
		} else {
			send(c, version, epochEndsRequest(asked))
			c.wantClosed()
		}
	})
}

func TestLogChecksTheCurrentLeaderEpoch(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log := c.createTopic(1)
	for epoch, want := range map[int32]code{-1: none, 0: none, 1: unknownLeaderEpoch} {
		c.wantEpochVerdict(log, epoch, want)
	}
	list := listOffsetsRequest(log, 0, latestTimestamp)
	list.Topics[0].Partitions[0].CurrentLeaderEpoch = -2
	wantEqual(t, "ListOffsets at -2", c.listOne(listOffsetsVersion, list), noOffset(fencedLeaderEpoch))
	wantEqual(t, "OffsetForLeaderEpoch at -2", c.epochEnds(epochEndVersion, endOfEpoch(log, 0, 0, -2)), []epochEnd{noEpochEnd(fencedLeaderEpoch)})
}

func TestFetchChecksTheLastFetchedEpochBeforeTheOffset(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log := c.createTopic(1)
	c.produce(log, 0, batchOf("a"), batchOf("b"))
	eachVersion(t, 12, fetchVersion, func(t *testing.T, c *client, version int16) {
		wantEqual(t, "inside the log", c.wantDivergence(version, log, 0, 1, noEpochEnd(none)), servedUpTo(2, 1))
		wantEqual(t, "at its end", c.wantDivergence(version, log, 0, 2, noEpochEnd(none)), servedUpTo(2))
		wantEqual(t, "past its end", c.wantDivergence(version, log, 0, 3, epochEnd{Offset: 2}), servedUpTo(2))
		c.wantDivergence(version, log, 1, 1, noEpochEnd(offsetOutOfRange))
		c.wantDivergence(version, log, 0, -1, noEpochEnd(offsetOutOfRange))
	})
}
