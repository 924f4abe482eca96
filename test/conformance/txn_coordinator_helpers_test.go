package conformance

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

// The error codes of transactions.
const (
	invalidTxnState           code = 48
	invalidProducerIDMapping  code = 49
	invalidTransactionTimeout code = 50
	concurrentTransactions    code = 51
	operationNotAttempted     code = 55
	producerFenced            code = 90
	transactionalIDNotFound   code = 105
	transactionAbortable      code = 120
)

// The versions of EndTxn and Produce in the original protocol, and in transaction version 2.
const (
	coordEndV1, coordEndV2         = 4, 5
	coordProduceV1, coordProduceV2 = 11, 12

	coordStateTopic = "__transaction_state"
)

// coordProducer is one incarnation of a transactional producer. A copy of it is a zombie in waiting.
type coordProducer struct {
	*client
	name      string
	id        int64
	epoch     int16
	timeoutMs int32
}

// coordNewcomer returns a producer under a new transactional id, once the broker coordinates that.
func (c *client) coordNewcomer() coordProducer {
	c.t.Helper()
	p := coordProducer{client: c, name: uniqueName(), id: -1, epoch: -1, timeoutMs: 600_000}
	p.awaitCoordinator()
	return p
}

// coordStarted is coordNewcomer after InitProducerId.
func (c *client) coordStarted() coordProducer {
	c.t.Helper()
	return c.coordNewcomer().next()
}

func (p coordProducer) awaitCoordinator() {
	p.t.Helper()
	eventually(p.t, "the transaction coordinator", func() error {
		found := call(p.client, 4, &kmsg.FindCoordinatorRequest{CoordinatorType: 1, CoordinatorKeys: []string{p.name}})
		if got := code(only(p.t, found.Coordinators).ErrorCode); got != none {
			return fmt.Errorf("FindCoordinator says %s", got)
		}
		if got := code(p.state().ErrorCode); got != none && got != transactionalIDNotFound {
			return fmt.Errorf("DescribeTransactions says %s", got)
		}
		return nil
	})
}

// settled repeats a request for as long as the broker says to come back.
func (p coordProducer) settled(request func() int16) (errorCode int16) {
	p.t.Helper()
	eventually(p.t, "a final answer", func() error {
		if errorCode = request(); slices.Contains([]code{concurrentTransactions, coordinatorLoadInProgress}, code(errorCode)) {
			return fmt.Errorf("got %s", code(errorCode))
		}
		return nil
	})
	return errorCode
}

// tryInit quotes the producer's id and epoch, and returns what it becomes.
func (p coordProducer) tryInit(version int16) (next coordProducer, errorCode int16) {
	p.t.Helper()
	next = p
	errorCode = p.settled(func() int16 {
		r := call(p.client, version, &kmsg.InitProducerIDRequest{
			TransactionalID: &p.name, TransactionTimeoutMillis: p.timeoutMs, ProducerID: p.id, ProducerEpoch: p.epoch,
		})
		next.id, next.epoch = r.ProducerID, r.ProducerEpoch
		return r.ErrorCode
	})
	return next, errorCode
}

func (p coordProducer) next() coordProducer {
	p.t.Helper()
	next, errorCode := p.tryInit(initProducerIDVersion)
	wantCode(p.t, "InitProducerId", errorCode, none)
	return next
}

// replacement starts another instance under the same transactional id.
func (p coordProducer) replacement() coordProducer {
	p.t.Helper()
	p.id, p.epoch = -1, -1
	return p.next()
}

func (p coordProducer) at(epoch int16) coordProducer {
	p.epoch = epoch
	return p
}

func (p coordProducer) wantToBe(what string, want coordProducer) {
	p.t.Helper()
	if p.id != want.id || p.epoch != want.epoch {
		p.t.Fatalf("%s: got producer %d at epoch %d, want %d at %d", what, p.id, p.epoch, want.id, want.epoch)
	}
}

// tryAdd gives a code for each partition. From version 4 it asks as a broker does.
func (p coordProducer) tryAdd(version int16, verifyOnly bool, to topic, partitions ...int32) (codes []code) {
	p.t.Helper()
	p.settled(func() int16 {
		r := call(p.client, version, &kmsg.AddPartitionsToTxnRequest{
			TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: to.name, Partitions: partitions}},
			Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
				TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, VerifyOnly: verifyOnly,
				Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: to.name, Partitions: partitions}},
			}},
		})
		codes = slices.Repeat([]code{unknownServerError}, len(partitions))
		if version < 4 {
			for _, result := range only(p.t, r.Topics).Partitions {
				codes[slices.Index(partitions, result.Partition)] = code(result.ErrorCode)
			}
		} else {
			for _, result := range only(p.t, only(p.t, r.Transactions).Topics).Partitions {
				codes[slices.Index(partitions, result.Partition)] = code(result.ErrorCode)
			}
		}
		return int16(codes[0])
	})
	return codes
}

func (p coordProducer) add(to topic, partitions ...int32) {
	p.t.Helper()
	wantEqual(p.t, "AddPartitionsToTxn", p.tryAdd(3, false, to, partitions...), make([]code, len(partitions)))
}

func (p coordProducer) tryAddOffsets(version int16, group string) (errorCode int16) {
	p.t.Helper()
	return p.settled(func() int16 {
		return call(p.client, version, &kmsg.AddOffsetsToTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group}).ErrorCode
	})
}

// tryWrite sends the epoch's first record to partition 0.
func (p coordProducer) tryWrite(version int16, to topic) (errorCode int16) {
	p.t.Helper()
	records := batchOf("value").From(p.id, p.epoch, 0)
	records.Flags = batch.Transactional
	request := produceRequest(to, 0, records.Bytes())
	request.TransactionID = &p.name
	return p.settled(func() int16 {
		return only(p.t, only(p.t, call(p.client, version, request).Topics).Partitions).ErrorCode
	})
}

func (p coordProducer) tryEnd(version int16, commit bool) (next coordProducer, errorCode int16) {
	p.t.Helper()
	next = p
	errorCode = p.settled(func() int16 {
		r := call(p.client, version, &kmsg.EndTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit})
		if version >= coordEndV2 {
			next.id, next.epoch = r.ProducerID, r.ProducerEpoch
		}
		return r.ErrorCode
	})
	return next, errorCode
}

// end returns the producer of the next transaction, once this one is complete.
func (p coordProducer) end(version int16, commit bool) coordProducer {
	p.t.Helper()
	next, errorCode := p.tryEnd(version, commit)
	wantCode(p.t, "EndTxn", errorCode, none)
	p.awaitState(map[bool]string{true: "CompleteCommit", false: "CompleteAbort"}[commit])
	return next
}

func (p coordProducer) wantEndRefused(what string, version int16, commit bool, want code) {
	p.t.Helper()
	_, errorCode := p.tryEnd(version, commit)
	wantCode(p.t, what, errorCode, want)
}

func (p coordProducer) state() kmsg.DescribeTransactionsResponseTransactionState {
	p.t.Helper()
	return only(p.t, call(p.client, 0, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{p.name}}).TransactionStates)
}

func (p coordProducer) awaitState(want string) {
	p.t.Helper()
	eventually(p.t, "the state "+want, func() error {
		if got := p.state(); got.State != want {
			return fmt.Errorf("%s in state %q", code(got.ErrorCode), got.State)
		}
		return nil
	})
}

// coordMarkers describes the markers in a partition, as in "commit 7/1" for producer 7 at epoch 1.
func (c *client) coordMarkers(log topic, partition int32) (markers []string) {
	c.t.Helper()
	for _, b := range c.readLog(log, partition) {
		if b.Flags&batch.Control != 0 {
			markers = append(markers, fmt.Sprintf("%s %d/%d", []string{"abort", "commit"}[b.Records[0].Key[3]], b.ProducerID, b.ProducerEpoch))
		}
	}
	return markers
}

func (p coordProducer) marker(outcome string) string {
	return fmt.Sprintf("%s %d/%d", outcome, p.id, p.epoch)
}
