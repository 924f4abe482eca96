package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const deleteRecordsVersion = 2

// lowWatermark is the answer of DeleteRecords for one partition.
type lowWatermark struct {
	Code   code
	Offset int64
}

func (c *client) deleteRecords(version int16, log topic, partition int32, offset int64) lowWatermark {
	c.t.Helper()
	response := call(c, version, &kmsg.DeleteRecordsRequest{TimeoutMillis: patienceMs, Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: log.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: offset}}},
	}})
	result := only(c.t, only(c.t, response.Topics).Partitions)
	return lowWatermark{Code: code(result.ErrorCode), Offset: result.LowWatermark}
}

func TestDeleteRecordsMovesTheStartForwardOnly(t *testing.T) {
	t.Parallel()
	eachVersion(t, 0, deleteRecordsVersion, func(t *testing.T, c *client, version int16) {
		log := c.createTopic(1)
		c.produce(log, 0, batchOf("a", "b", "c"), batchOf("d", "e"))
		for _, step := range []struct {
			offset int64
			want   lowWatermark
		}{
			{0, lowWatermark{Offset: 0}},
			{2, lowWatermark{Offset: 2}},
			{1, lowWatermark{Offset: 2}},
			{6, lowWatermark{offsetOutOfRange, -1}},
			{-2, lowWatermark{offsetOutOfRange, -1}},
			{-1, lowWatermark{Offset: 5}},
			{5, lowWatermark{Offset: 5}},
		} {
			wantEqual(t, "answer", c.deleteRecords(version, log, 0, step.offset), step.want)
		}
		wantEqual(t, "next offset", c.produce(log, 0, batchOf("f")), 5)
	})
}

func TestDeleteRecordsRefusals(t *testing.T) {
	t.Parallel()
	c := connect(t)
	ask := func(log topic, partition int32) lowWatermark {
		return c.deleteRecords(deleteRecordsVersion, log, partition, 0)
	}
	wantEqual(t, "a missing topic", ask(missingTopic(), 0), lowWatermark{unknownTopicOrPartition, -1})
	wantEqual(t, "a missing partition", ask(c.createTopic(1), 1), lowWatermark{unknownTopicOrPartition, -1})
	wantEqual(t, "an internal topic", ask(c.offsetsTopic(), 0), lowWatermark{invalidTopic, -1})
	wantEqual(t, "only compacted", ask(c.createTopic(1, "cleanup.policy=compact"), 0), lowWatermark{policyViolation, -1})
	wantEqual(t, "compacted and deleted", ask(c.createTopic(1, "cleanup.policy=compact,delete"), 0), lowWatermark{})
	wantEqual(t, "no policy", ask(c.createTopic(1, "cleanup.policy="), 0), lowWatermark{})
}

func TestDeleteRecordsShowsTheStartEverywhere(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, now := c.createTopic(1), recently()
	c.produce(log, 0, batchAt(now), batchAt(now+1, now+2, now+3))
	wantEqual(t, "answer", c.deleteRecords(deleteRecordsVersion, log, 0, 2), lowWatermark{Offset: 2})

	wantEqual(t, "earliest", c.startOffset(log), 2)
	wantEqual(t, "by time", c.listOffset(listOffsetsVersion, log, 0, now), listed{Offset: 2, Timestamp: now + 2})
	wantCode(t, "a fetch below it", c.fetchOne(fetchVersion, fetchRequest(from(log, 0, 1))).ErrorCode, offsetOutOfRange)
	fetched := c.fetchOne(fetchVersion, fetchRequest(from(log, 0, 2)))
	wantEqual(t, "a fetch at it", only(t, parseBatches(t, fetched.RecordBatches)).BaseOffset, 1)
	wantEqual(t, "in Fetch", fetched.LogStartOffset, 2)
	wantEqual(t, "in Produce", c.tryProduce(log, batchOf("a").Bytes()).LogStartOffset, 2)
}
