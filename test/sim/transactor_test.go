package sim

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/peer"
	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

const (
	offsetsPartitions  = 2
	transactionTimeout = 4 * time.Second
	// A request is given up after askTimeout, and one try of it after tryTimeout.
	askTimeout, tryTimeout = 5 * time.Second, 1200 * time.Millisecond
)

var errGaveUp = errors.New("no answer")

// courier takes requests to the leaders of partitions, for one goroutine. Like
// any client, it stays with a leader until that fails it.
type courier struct {
	*cluster
	from    host
	conns   map[int32]*peer.Conn
	leaders map[kafka.TopicPartition]int32
	// strays says that a request may still be on its way.
	strays bool
}

func (c *cluster) newCourier(from host) *courier {
	return &courier{cluster: c, from: from, conns: map[int32]*peer.Conn{}, leaders: map[kafka.TopicPartition]int32{}}
}

func (c *courier) hangUp() {
	for _, conn := range c.conns {
		conn.Close()
	}
}

// ask repeats a request until the code that read finds in its answer is final.
func ask[R kmsg.Response](ctx context.Context, c *courier, tp kafka.TopicPartition, request kmsg.Request, read func(R) int16) error {
	for deadline := time.Now().Add(askTimeout); time.Now().Before(deadline) && ctx.Err() == nil; pause(ctx, 60*time.Millisecond) {
		if c.leaders[tp] <= 0 {
			c.leaders[tp] = c.state(tp).leader
		}
		if leader := c.leaders[tp]; leader > 0 {
			response, err := c.try(ctx, leader, request)
			if c.strays = c.strays || err != nil; err == nil {
				if err = kerr.ErrorForCode(read(response.(R))); !kerr.IsRetriable(err) && !errors.Is(err, kerr.ConcurrentTransactions) {
					return err
				}
			}
		}
		delete(c.leaders, tp)
	}
	return errGaveUp
}

func (c *courier) try(ctx context.Context, node int32, request kmsg.Request) (kmsg.Response, error) {
	if c.conns[node] == nil {
		c.conns[node] = peer.New(peer.Options{Dial: c.from.Dial, Address: brokerAddress(node), ClientID: c.from.name, MaxResponseBytes: 1 << 20})
	}
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	return c.conns[node].Request(ctx, request)
}

// transactor is one instance of a transactional producer. It sends its own
// requests, so that it knows exactly what it was told, and can go on as a zombie.
// Its group has the name of its transactional id.
type transactor struct {
	*courier
	id string
	// version is the transaction version that it speaks, 1 or 2.
	version    int16
	producerID int64
	epoch      int16
	sequences  map[kafka.TopicPartition]int32
}

func (c *cluster) newTransactor(from host, id string, version int16) *transactor {
	return &transactor{courier: c.newCourier(from), id: id, version: version, producerID: kafka.NoProducerID, epoch: kafka.NoProducerEpoch}
}

// transactionState is the one partition of its topic.
func transactionState() kafka.TopicPartition {
	return kafka.TopicPartition{Topic: kafka.TransactionStateTopic}
}

// createTransactionState is for a healthy cluster.
func (c *cluster) createTransactionState() {
	c.ledger.allowCompaction(kafka.TransactionStateTopic)
	c.await(kafka.TransactionStateTopic+" exists", func() bool {
		c.node(1).call(&kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "anyone", CoordinatorType: 1})
		return c.state(transactionState()).whole()
	})
}

func (t *transactor) offsets() kafka.TopicPartition {
	return kafka.TopicPartition{Topic: kafka.OffsetsTopic, Partition: kafka.CoordinatorPartition(t.id, offsetsPartitions)}
}

func (t *transactor) enter(producerID int64, epoch int16) {
	t.producerID, t.epoch, t.sequences, t.strays = producerID, epoch, map[kafka.TopicPartition]int32{}, false
}

// init fences every other instance, or if it has an epoch, only that.
func (t *transactor) init(ctx context.Context) error {
	request := &kmsg.InitProducerIDRequest{
		Version: 4, TransactionalID: &t.id, TransactionTimeoutMillis: int32(transactionTimeout.Milliseconds()), ProducerID: t.producerID, ProducerEpoch: t.epoch,
	}
	return ask(ctx, t.courier, transactionState(), request, func(r *kmsg.InitProducerIDResponse) int16 {
		if r.ErrorCode == 0 {
			t.enter(r.ProducerID, r.ProducerEpoch)
		}
		return r.ErrorCode
	})
}

// write sends one batch in the transaction.
func (t *transactor) write(ctx context.Context, tp kafka.TopicPartition, records ...batch.Record) error {
	if t.version == 1 {
		if err := t.add(ctx, tp); err != nil {
			return err
		}
	}
	return t.produce(ctx, tp, records...)
}

func (t *transactor) add(ctx context.Context, tp kafka.TopicPartition) error {
	request := &kmsg.AddPartitionsToTxnRequest{
		Version: 3, TransactionalID: t.id, ProducerID: t.producerID, ProducerEpoch: t.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: tp.Topic, Partitions: []int32{tp.Partition}}},
	}
	return ask(ctx, t.courier, transactionState(), request, func(r *kmsg.AddPartitionsToTxnResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode })
}

// produce is write without adding the partition first.
func (t *transactor) produce(ctx context.Context, tp kafka.TopicPartition, records ...batch.Record) error {
	for i := range records {
		records[i].Timestamp = time.Now().UnixMilli()
	}
	b := batch.New(records...).From(t.producerID, t.epoch, t.sequences[tp])
	b.Flags = batch.Transactional
	t.sequences[tp] += int32(len(records))
	request := newProduce(tp, acksAll, "")
	request.Version, request.TransactionID, request.TimeoutMillis = 10+t.version, &t.id, 1000
	request.Topics[0].Partitions[0].Records = b.Bytes()
	return ask(ctx, t.courier, tp, request, func(r *kmsg.ProduceResponse) int16 { return produced(r).ErrorCode })
}

// stage puts the group's offset for a partition in the transaction.
func (t *transactor) stage(ctx context.Context, tp kafka.TopicPartition, offset int64) error {
	if t.version == 1 {
		add := &kmsg.AddOffsetsToTxnRequest{Version: 3, TransactionalID: t.id, ProducerID: t.producerID, ProducerEpoch: t.epoch, Group: t.id}
		if err := ask(ctx, t.courier, transactionState(), add, func(r *kmsg.AddOffsetsToTxnResponse) int16 { return r.ErrorCode }); err != nil {
			return err
		}
	}
	request := &kmsg.TxnOffsetCommitRequest{
		Version: 3 + t.version, TransactionalID: t.id, Group: t.id, ProducerID: t.producerID, ProducerEpoch: t.epoch, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{
			Topic: tp.Topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Partition: tp.Partition, Offset: offset, LeaderEpoch: -1}},
		}},
	}
	return ask(ctx, t.courier, t.offsets(), request, func(r *kmsg.TxnOffsetCommitResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode })
}

func (t *transactor) end(ctx context.Context, commit bool) error {
	request := &kmsg.EndTxnRequest{Version: 3 + t.version, TransactionalID: t.id, ProducerID: t.producerID, ProducerEpoch: t.epoch, Commit: commit}
	return ask(ctx, t.courier, transactionState(), request, func(r *kmsg.EndTxnResponse) int16 {
		if r.ErrorCode == 0 && t.version == 2 {
			t.enter(r.ProducerID, r.ProducerEpoch)
		}
		return r.ErrorCode
	})
}

// position gives the group's stable offset for partition 0 of a topic, or 0. A
// deposed coordinator may still answer reads, so a commit for partition 1 comes
// first, in place of the joining that shows a real consumer the right one.
func (t *transactor) position(ctx context.Context, topic string) (offset int64, err error) {
	commit := &kmsg.OffsetCommitRequest{Version: 8, Group: t.id, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
		Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: 1, LeaderEpoch: -1}},
	}}}
	home := t.offsets()
	if err := ask(ctx, t.courier, home, commit, func(r *kmsg.OffsetCommitResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode }); err != nil {
		return 0, err
	}
	fetch := &kmsg.OffsetFetchRequest{Version: 7, Group: t.id, RequireStable: true, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0}}}}
	err = ask(ctx, t.courier, home, fetch, func(r *kmsg.OffsetFetchResponse) int16 {
		if r.ErrorCode != 0 {
			return r.ErrorCode
		}
		offset = max(r.Topics[0].Partitions[0].Offset, 0)
		return r.Topics[0].Partitions[0].ErrorCode
	})
	return offset, err
}
