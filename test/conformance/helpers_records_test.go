package conformance

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

// The special timestamps of ListOffsets.
const (
	latestTimestamp                = -1
	earliestTimestamp              = -2
	maxTimestamp                   = -3
	earliestLocalTimestamp         = -4
	latestTieredTimestamp          = -5
	earliestPendingUploadTimestamp = -6
)

// recently returns a time in ms that neither retention nor the limit on future timestamps objects to.
func recently() int64 { return time.Now().Add(-time.Minute).UnixMilli() }

// batchOf returns a batch with one record for each value.
func batchOf(values ...string) batch.Batch {
	records, timestamp := make([]batch.Record, len(values)), recently()
	for i, value := range values {
		records[i] = batch.Record{Timestamp: timestamp, Value: []byte(value)}
	}
	return batch.New(records...)
}

// batchAt returns a batch with one record for each timestamp.
func batchAt(timestamps ...int64) batch.Batch {
	records := make([]batch.Record, len(timestamps))
	for i, timestamp := range timestamps {
		records[i] = batch.Record{Timestamp: timestamp, Value: []byte("value")}
	}
	return batch.New(records...)
}

// batchOfSize returns a batch of one record that does not compress, and encodes to exactly size bytes.
func batchOfSize(t *testing.T, size int) batch.Batch {
	t.Helper()
	noise := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it cannot fail
	const leastOverhead, mostOverhead = batch.HeaderSize + 7, batch.HeaderSize + 15
	for overhead := leastOverhead; overhead <= mostOverhead; overhead++ {
		if b := batchOf(string(noise[:size-overhead])); len(b.Bytes()) == size {
			return b
		}
	}
	t.Fatalf("no batch of one record has %d bytes", size)
	return batch.Batch{}
}

// produceRequest writes to one partition with acks=all.
func produceRequest(to topic, partition int32, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{
		Acks:          -1,
		TimeoutMillis: patienceMs,
		Topics:        []kmsg.ProduceRequestTopic{produceTopic(to, partition, records)},
	}
}

func produceTopic(to topic, partition int32, records []byte) kmsg.ProduceRequestTopic {
	return kmsg.ProduceRequestTopic{
		Topic:      to.name,
		TopicID:    to.id,
		Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}},
	}
}

// tryProduce returns the broker's verdict on some bytes for partition 0.
func (c *client) tryProduce(to topic, records []byte) kmsg.ProduceResponseTopicPartition {
	c.t.Helper()
	return only(c.t, only(c.t, call(c, produceVersion, produceRequest(to, 0, records)).Topics).Partitions)
}

// produce appends each batch in a request of its own, and returns the last one's base offset.
func (c *client) produce(to topic, partition int32, batches ...batch.Batch) (baseOffset int64) {
	c.t.Helper()
	for _, b := range batches {
		result := only(c.t, only(c.t, call(c, produceVersion, produceRequest(to, partition, b.Bytes())).Topics).Partitions)
		wantCode(c.t, "produce", result.ErrorCode, none)
		baseOffset = result.BaseOffset
	}
	return baseOffset
}

// fetchRequest reads as a consumer, without a session, a limit or a wait.
func fetchRequest(topics ...kmsg.FetchRequestTopic) *kmsg.FetchRequest {
	r := kmsg.NewPtrFetchRequest()
	r.Topics = topics
	return r
}

// from names one partition to fetch.
func from(source topic, partition int32, offset int64) kmsg.FetchRequestTopic {
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, offset, math.MaxInt32
	return kmsg.FetchRequestTopic{Topic: source.name, TopicID: source.id, Partitions: []kmsg.FetchRequestTopicPartition{p}}
}

// fetchOne returns the answer to a fetch of one partition.
func (c *client) fetchOne(version int16, r *kmsg.FetchRequest) kmsg.FetchResponseTopicPartition {
	c.t.Helper()
	response := call(c, version, r)
	wantCode(c.t, "fetch", response.ErrorCode, none)
	return only(c.t, only(c.t, response.Topics).Partitions)
}

// readLog returns all of a partition's batches.
func (c *client) readLog(source topic, partition int32) []batch.Batch {
	c.t.Helper()
	var batches []batch.Batch
	for offset := int64(0); ; {
		fetched := c.fetchOne(fetchVersion, fetchRequest(from(source, partition, offset)))
		wantCode(c.t, "fetch", fetched.ErrorCode, none)
		if offset >= fetched.HighWatermark {
			return batches
		}
		more := parseBatches(c.t, fetched.RecordBatches)
		if len(more) == 0 {
			c.t.Fatalf("got no batch at offset %d, below the high watermark %d", offset, fetched.HighWatermark)
		}
		last := more[len(more)-1]
		batches, offset = append(batches, more...), last.BaseOffset+int64(last.LastOffsetDelta)+1
	}
}

func parseBatches(t *testing.T, data []byte) []batch.Batch {
	t.Helper()
	batches, err := batch.Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return batches
}

// values lists the values of all records, in order.
func values(batches []batch.Batch) []string {
	var all []string
	for _, b := range batches {
		for _, record := range b.Records {
			all = append(all, string(record.Value))
		}
	}
	return all
}

// listed is the answer of ListOffsets for one partition.
type listed struct {
	Code              code
	Offset, Timestamp int64
	Epoch             int32
}

func listOffsetsRequest(source topic, partition int32, timestamp int64) *kmsg.ListOffsetsRequest {
	p := kmsg.NewListOffsetsRequestTopicPartition()
	p.Partition, p.Timestamp = partition, timestamp
	r := kmsg.NewPtrListOffsetsRequest()
	r.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: source.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{p}}}
	return r
}

func (c *client) listOffset(version int16, source topic, partition int32, timestamp int64) listed {
	c.t.Helper()
	return c.listOne(version, listOffsetsRequest(source, partition, timestamp))
}

func (c *client) listOne(version int16, r *kmsg.ListOffsetsRequest) listed {
	c.t.Helper()
	p := only(c.t, only(c.t, call(c, version, r).Topics).Partitions)
	return listed{Code: code(p.ErrorCode), Offset: p.Offset, Timestamp: p.Timestamp, Epoch: p.LeaderEpoch}
}

// endOffset returns a partition's high watermark.
func (c *client) endOffset(source topic, partition int32) int64 {
	c.t.Helper()
	latest := c.listOffset(listOffsetsVersion, source, partition, latestTimestamp)
	wantCode(c.t, "list the latest offset", int16(latest.Code), none)
	return latest.Offset
}
