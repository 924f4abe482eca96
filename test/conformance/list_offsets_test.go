package conformance

import (
	"fmt"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

// noOffset is the answer for a refused partition or, with none, for no match.
func noOffset(c code) listed { return listed{Code: c, Offset: -1, Timestamp: -1, Epoch: -1} }

// wantListed checks a lookup in partition 0.
func (c *client) wantListed(log topic, timestamp int64, want listed) {
	c.t.Helper()
	wantEqual(c.t, fmt.Sprint("lookup of ", timestamp), c.listOffset(listOffsetsVersion, log, 0, timestamp), want)
}

// wantLookupsToMatch checks the lookups at and beside each of a log's timestamps against a plain search.
func (c *client) wantLookupsToMatch(log topic, timestamps []int64) {
	c.t.Helper()
	search := func(target int64) listed {
		for offset, timestamp := range timestamps {
			if timestamp >= target {
				return listed{Offset: int64(offset), Timestamp: timestamp}
			}
		}
		return noOffset(none)
	}
	var greatest int64
	for _, timestamp := range timestamps {
		greatest = max(greatest, timestamp)
		c.wantListed(log, timestamp, search(timestamp))
		c.wantListed(log, timestamp+1, search(timestamp+1))
	}
	c.wantListed(log, 0, search(0))
	c.wantListed(log, maxTimestamp, search(greatest))
}

func TestListOffsetsByTimesThatDoNotRise(t *testing.T) {
	t.Parallel()
	for _, codec := range batch.Codecs() {
		t.Run(codec.String(), func(t *testing.T) {
			c := connect(t)
			log, now := c.createTopic(1, "index.interval.bytes=100"), recently()
			var all []int64
			for _, times := range [][]int64{{20, 10, 30}, {15}, {30, 50, 40}, {5, 5}, {60, 90, 90, 70}, {90}, {80}} {
				for i := range times {
					times[i] += now
				}
				c.produce(log, 0, batchAt(times...).Compressed(codec))
				all = append(all, times...)
			}
			c.wantLookupsToMatch(log, all)
		})
	}
}

func TestListOffsetsAmongRecordsWithoutATime(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, now := c.createTopic(1), recently()
	c.produce(log, 0, batchAt(-1, -1))
	c.wantListed(log, 0, noOffset(none))
	c.wantListed(log, maxTimestamp, listed{Offset: 0, Timestamp: -1})
	c.produce(log, 0, batchAt(-1, now))
	c.wantListed(log, 0, listed{Offset: 3, Timestamp: now})
	c.wantListed(log, maxTimestamp, listed{Offset: 3, Timestamp: now})
}

func TestListOffsetsSpecialTimestamps(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, now := c.createTopic(2), recently()
	c.produce(log, 0, batchAt(now, now+2, now+1))
	eachVersion(t, 1, listOffsetsVersion, func(t *testing.T, c *client, version int16) {
		at := func(offset, timestamp int64) listed {
			return listed{Offset: offset, Timestamp: timestamp, Epoch: since[int32](4, version, 0, -1)}
		}
		nothing := noOffset(none)
		for timestamp, test := range map[int64]struct {
			firstVersion int16
			full, empty  listed
		}{
			now + 1:                        {1, at(1, now+2), nothing},
			math.MaxInt64:                  {1, nothing, nothing},
			latestTimestamp:                {1, at(3, -1), at(0, -1)},
			earliestTimestamp:              {1, at(0, -1), at(0, -1)},
			maxTimestamp:                   {7, at(1, now+2), nothing},
			earliestLocalTimestamp:         {8, at(0, -1), at(0, -1)},
			latestTieredTimestamp:          {9, nothing, nothing},
			earliestPendingUploadTimestamp: {11, nothing, nothing},
			-7:                             {firstVersion: math.MaxInt16},
		} {
			for partition, want := range []listed{test.full, test.empty} {
				for _, isolation := range []int8{0, readCommitted} {
					r := listOffsetsRequest(log, int32(partition), timestamp)
					r.IsolationLevel = isolation
					wantEqual(t, fmt.Sprintf("timestamp %d in partition %d", timestamp, partition),
						c.listOne(version, r), since(test.firstVersion, version, want, noOffset(unsupportedVersion)))
				}
			}
		}
	})
}

func TestListOffsetsVersion0AnswersInAList(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log := c.createTopic(1)
	c.produce(log, 0, batchOf("a", "b"))
	if !differs(t, difference[bool]{kafka: false, tidemark: true, because: "ListOffsets v0 is served, for clients that do not negotiate."}) {
		send(c, 0, listOffsetsRequest(log, 0, latestTimestamp))
		c.wantClosed()
		return
	}
	for _, test := range []struct {
		timestamp int64
		most      int32
		want      []int64
	}{
		{latestTimestamp, 1, []int64{2}},
		{latestTimestamp, 9, []int64{2, 0}},
		{earliestTimestamp, 9, []int64{0}},
		{latestTimestamp, -1, nil},
	} {
		r := listOffsetsRequest(log, 0, test.timestamp)
		r.Topics[0].Partitions[0].MaxNumOffsets = test.most
		result := only(t, only(t, call(c, 0, r).Topics).Partitions)
		wantCode(t, "lookup", result.ErrorCode, none)
		wantEqual(t, fmt.Sprintf("at most %d for %d", test.most, test.timestamp), result.OldStyleOffsets, test.want)
	}
}

func TestListOffsetsAnswersEachPartitionOnce(t *testing.T) {
	t.Parallel()
	log, missing := connect(t).createTopic(2), missingTopic()
	eachVersion(t, 1, listOffsetsVersion, func(t *testing.T, c *client, version int16) {
		r := kmsg.NewPtrListOffsetsRequest()
		wantEqual(t, "topics for no topic", len(call(c, version, r).Topics), 0)

		r.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: uniqueName()}}
		for _, asked := range []struct {
			topic
			partition int32
		}{{log, 0}, {missing, 0}, {log, 1}, {log, 0}, {log, 2}, {log, -1}, {missing, 1}, {missing, 1}} {
			r.Topics = append(r.Topics, listOffsetsRequest(asked.topic, asked.partition, latestTimestamp).Topics...)
		}
		response := call(c, version, r)
		got, results := map[string]map[int32]code{}, 0
		for _, answered := range response.Topics {
			got[answered.Topic] = map[int32]code{}
			for _, p := range answered.Partitions {
				got[answered.Topic][p.Partition] = code(p.ErrorCode)
				wantEqual(t, "there is an offset", p.Offset != -1, p.ErrorCode == 0)
				results++
			}
		}
		wantEqual(t, "codes", got, map[string]map[int32]code{
			log.name:     {0: invalidRequest, 1: none, 2: unknownTopicOrPartition, -1: unknownTopicOrPartition},
			missing.name: {0: unknownTopicOrPartition, 1: invalidRequest},
		})
		wantEqual(t, "results", results, 6)
	})
}

func TestListOffsetsRefusesAnUnknownIsolationLevel(t *testing.T) {
	t.Parallel()
	c := connect(t)
	r := listOffsetsRequest(c.createTopic(1), 0, latestTimestamp)
	r.IsolationLevel = 2
	wantEqual(t, "lookup", c.listOne(listOffsetsVersion, r), noOffset(differs(t, difference[code]{
		kafka: unknownServerError, tidemark: invalidRequest, because: "An unknown isolation level is the client's fault.",
	})))
}
