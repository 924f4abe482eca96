package conformance

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

const oldestProduceVersion = 3

// written is the answer of Produce for one partition.
type written struct {
	Code   code
	Offset int64
}

func refusedWith(c code) written { return written{Code: c, Offset: -1} }

func writtenOf(result kmsg.ProduceResponseTopicPartition) written {
	return written{Code: code(result.ErrorCode), Offset: result.BaseOffset}
}

// wantWritten sends a batch to partition 0 and checks the verdict.
func (c *client) wantWritten(what string, to topic, b batch.Batch, want written) {
	c.t.Helper()
	wantEqual(c.t, what, writtenOf(c.tryProduce(to, b.Bytes())), want)
}

func produceMany(topics ...kmsg.ProduceRequestTopic) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: patienceMs, Topics: topics}
}

// writtenByPartition is for requests that give each partition a number of its
// own, whatever its topic. Kafka answers them in any order.
func writtenByPartition(t *testing.T, response *kmsg.ProduceResponse) map[int32]written {
	t.Helper()
	results := map[int32]written{}
	for _, answered := range response.Topics {
		for _, result := range answered.Partitions {
			if _, twice := results[result.Partition]; twice {
				t.Errorf("partition %d is answered twice", result.Partition)
			}
			results[result.Partition] = writtenOf(result)
		}
	}
	return results
}

func TestProducePartitionsSucceedOrFailAlone(t *testing.T) {
	t.Parallel()
	log := connect(t).createTopic(2)
	eachVersion(t, oldestProduceVersion, produceVersion, func(t *testing.T, c *client, version int16) {
		good, end := batchOf("a", "b").Bytes(), c.endOffset(log, 0)
		response := call(c, version, produceMany(
			produceTopic(missingTopic(), 5, good), produceTopic(topic{}, 6, good),
			produceTopic(log, 1, good[:len(good)-1]), produceTopic(log, 2, good), produceTopic(log, -1, good),
			produceTopic(log, 0, good),
		))
		noTopic := refusedWith(since(13, version, unknownTopicID, unknownTopicOrPartition))
		wantEqual(t, "results", writtenByPartition(t, response), map[int32]written{
			5: noTopic, 6: noTopic,
			1: refusedWith(invalidRecord), 2: refusedWith(unknownTopicOrPartition), -1: refusedWith(unknownTopicOrPartition),
			0: {Offset: end},
		})
		wantEqual(t, "ends", []int64{c.endOffset(log, 0), c.endOffset(log, 1)}, []int64{end + 2, 0})
	})
}

func TestProduceSuccessCarriesTheOffsetsAndNothingElse(t *testing.T) {
	t.Parallel()
	log := connect(t).createTopic(1)
	eachVersion(t, oldestProduceVersion, produceVersion, func(t *testing.T, c *client, version int16) {
		for _, acks := range []int16{1, -1} {
			want := kmsg.NewProduceResponseTopicPartition()
			want.BaseOffset, want.LogStartOffset = c.endOffset(log, 0), since[int64](5, version, 0, -1)
			r := produceRequest(log, 0, batchOf("a", "b").Bytes())
			r.Acks = acks
			answered := only(t, call(c, version, r).Topics)
			wantEqual(t, "topic", topic{answered.Topic, answered.TopicID}, since(13, version, topic{id: log.id}, topic{name: log.name}))
			wantEqual(t, "result", only(t, answered.Partitions), want)
		}
	})
}

func TestProduceRefusalCarriesNoOffsets(t *testing.T) {
	t.Parallel()
	c := connect(t)
	result := c.tryProduce(c.createTopic(1), batchAt(recently()+2*hourMs).Bytes())
	wantEqual(t, "result", writtenOf(result), refusedWith(invalidTimestamp))
	wantEqual(t, "append time", result.LogAppendTime, -1)
	wantEqual(t, "log start", result.LogStartOffset, differs(t, difference[int64]{
		kafka: 0, tidemark: -1, because: "No refusal carries the log start offset. Kafka gives it with some.",
	}))
}

func TestProduceRefusesOtherAcks(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, good := c.createTopic(1), batchOf("a").Bytes()
	for _, acks := range []int16{2, -2} {
		r := produceMany(produceTopic(log, 0, good), produceTopic(log, 1, good))
		r.Acks = acks
		wantEqual(t, fmt.Sprint("acks ", acks), writtenByPartition(t, call(c, produceVersion, r)),
			map[int32]written{0: refusedWith(invalidRequiredAcks), 1: refusedWith(unknownTopicOrPartition)})
	}
	wantEqual(t, "end", c.endOffset(log, 0), 0)
}

func TestProduceWithoutAcks(t *testing.T) {
	t.Parallel()
	unacknowledged := func(topics ...kmsg.ProduceRequestTopic) *kmsg.ProduceRequest {
		return &kmsg.ProduceRequest{Version: produceVersion, Topics: topics}
	}
	t.Run("gets no response", func(t *testing.T) {
		c := connect(t)
		log := c.createTopic(1)
		send(c, produceVersion, unacknowledged(produceTopic(log, 0, batchOf("a").Bytes())))
		c.wantWritten("the next request", log, batchOf("b"), written{Offset: 1})
	})
	t.Run("closes the connection if a partition fails", func(t *testing.T) {
		c := connect(t)
		log, good := c.createTopic(1), batchOf("a").Bytes()
		send(c, produceVersion, unacknowledged(produceTopic(log, 1, good), produceTopic(log, 0, good)))
		c.wantClosed()
		c.another().wantWritten("after the good partition's record", log, batchOf("b"), written{Offset: 1})
	})
	t.Run("is appended after the client hangs up", func(t *testing.T) {
		c := connect(t)
		log, leaver := c.createTopic(1), c.another()
		var frames []byte
		var want []string
		for i := range 50 {
			want = append(want, strconv.Itoa(i))
			r := unacknowledged(produceTopic(log, 0, batchOf(want[i]).Bytes()))
			frames = append(frames, rawclient.Frame(leaver.conn.Header(r), r.AppendTo(nil))...)
		}
		leaver.write(frames)
		leaver.conn.Close()
		eventually(t, "all records", func() error {
			if end := c.endOffset(log, 0); end < int64(len(want)) {
				return fmt.Errorf("the log ends at %d", end)
			}
			return nil
		})
		wantEqual(t, "values", values(c.readLog(log, 0)), want)
	})
}

func TestProducePipelinedRequestsLandInOrder(t *testing.T) {
	t.Parallel()
	c := connect(t)
	// Only the second topic's answers have to wait, for their syncs.
	logs := []topic{c.createTopic(1), c.createTopic(1, "flush.messages=1")}
	var inFlight []pending[*kmsg.ProduceResponse]
	var want []string
	for i := range 25 {
		want = append(want, strconv.Itoa(i))
		for _, log := range logs {
			r := produceRequest(log, 0, batchOf(want[i]).From(1, 0, int32(i)).Bytes())
			r.Acks = []int16{-1, 1}[i%2]
			inFlight = append(inFlight, send(c, produceVersion, r))
		}
	}
	for i, p := range inFlight {
		wantEqual(t, "result", writtenByPartition(t, p.await()), map[int32]written{0: {Offset: int64(i / len(logs))}})
	}
	for _, log := range logs {
		wantEqual(t, "values", values(c.readLog(log, 0)), want)
	}
}

func TestProduceNeedsNoMoreInSyncReplicasThanThereAre(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log := c.createTopic(1, "min.insync.replicas=2")
	c.produce(log, 0, batchOf("a"))
	wantEqual(t, "values", values(c.readLog(log, 0)), []string{"a"})
}

func TestProduceToALoneReplicaNeedsNoTime(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log := c.createTopic(1)
	for i, timeout := range []int32{0, -1} {
		r := produceRequest(log, 0, batchOf("a").Bytes())
		r.TimeoutMillis = timeout
		wantEqual(t, "result", writtenByPartition(t, call(c, produceVersion, r)), map[int32]written{0: {Offset: int64(i)}})
	}
}

func TestProduceOfNothing(t *testing.T) {
	t.Parallel()
	log := connect(t).createTopic(1)
	eachVersion(t, oldestProduceVersion, produceVersion, func(t *testing.T, c *client, version int16) {
		wantEqual(t, "topics for no topic", len(call(c, version, produceMany()).Topics), 0)
		bare := kmsg.ProduceRequestTopic{Topic: log.name, TopicID: log.id}
		wantEqual(t, "topics for no partition", len(call(c, version, produceMany(bare)).Topics), 0)
	})
}

func TestProduceAnswersOnceForAPartitionNamedTwice(t *testing.T) {
	t.Parallel()
	const because = "A partition that a request names twice is refused. Kafka drops one batch and reports success."
	eachVersion(t, 12, produceVersion, func(t *testing.T, c *client, version int16) {
		log, missing := c.createTopic(2), missingTopic()
		first, last := batchOf("first").Bytes(), batchOf("last").Bytes()
		response := call(c, version, produceMany(
			produceTopic(log, 0, first), produceTopic(log, 1, first), produceTopic(missing, 2, first),
			produceTopic(log, 0, last), produceTopic(missing, 2, last),
		))
		wantEqual(t, "results", writtenByPartition(t, response), map[int32]written{
			0: differs(t, difference[written]{tidemark: refusedWith(invalidRequest), because: because}),
			1: {},
			2: refusedWith(since(13, version, unknownTopicID, unknownTopicOrPartition)),
		})
		wantEqual(t, "end offset", c.endOffset(log, 0), differs(t, difference[int64]{kafka: 1, tidemark: 0, because: because}))
	})
}

func TestProduceRefusesATransactionWithoutAnID(t *testing.T) {
	t.Parallel()
	const transactionalIDAuthorizationFailed code = 53
	c := connect(t)
	log, plain, transactional := c.createTopic(2), batchOf("a"), batchOf("b").From(1, 0, 0)
	transactional.Flags = batch.Transactional
	response := call(c, produceVersion, produceMany(
		produceTopic(log, 0, plain.Bytes()), produceTopic(log, 1, transactional.Bytes()), produceTopic(missingTopic(), 2, plain.Bytes()),
	))
	refusal := refusedWith(transactionalIDAuthorizationFailed)
	wantEqual(t, "results", writtenByPartition(t, response), map[int32]written{0: refusal, 1: refusal, 2: refusal})

	needless := produceRequest(log, 0, plain.Bytes())
	needless.TransactionID = new(uniqueName())
	wantEqual(t, "an id without a transaction", writtenByPartition(t, call(c, produceVersion, needless)), map[int32]written{0: {}})
}
