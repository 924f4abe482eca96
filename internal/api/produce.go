package api

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/pace"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/server"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// What a producer waits for.
const (
	acksNone   = 0
	acksLeader = 1
	acksAll    = -1
)

// keptProducePartitions caps the scratch space that a connection keeps between requests.
const keptProducePartitions = 64

// produceScratch is reused by a connection's requests, so that they allocate nothing.
type produceScratch struct {
	request  wire.ProduceRequest
	response wire.ProduceResponse
}

// producerState is what a connection keeps from one Produce to the next.
type producerState struct {
	produceScratch
	// deadline belongs to the goroutine that writes late answers.
	deadline pace.Deadline
}

// pendingWrite is an appended batch that can't be acknowledged yet.
type pendingWrite struct {
	// result is the batch's place in the response.
	result    int
	partition *partition.Partition
	receipt   partition.Receipt
}

// produce appends at once, so that a connection's writes land in the order of
// arrival. What must wait for replicas keeps nothing of the request, which frees
// the connection to read the next one.
func (a *API) produce(c call, raw *server.Request, out *wire.Response) (server.Later, error) {
	state, ok := c.client.State.(*producerState)
	if !ok {
		state = &producerState{}
		c.client.State = state
	}
	defer state.reset()
	version, request, response := raw.Version, &state.request, &state.response
	if err := request.Decode(version, raw.Body); err != nil {
		return nil, malformed(raw, err)
	}

	// The response has room for only one result for each partition.
	request.DropRepeats()

	pending := a.appendAll(c, version, request, response)
	acks := request.Acks
	switch {
	case acks == acksNone:
		a.awaitAll(c.ctx, c, version, acks, pending, response)
		return nil, firstFailure(response)
	case len(pending) == 0:
		out.EncodeProduce(version, response)
		return nil, nil
	}
	kept := &wire.ProduceResponse{Partitions: slices.Clone(response.Partitions), Brokers: response.Brokers}
	// The time spent behind earlier answers counts too.
	deadline := time.Now().Add(time.Duration(request.TimeoutMs) * time.Millisecond)
	return func(ctx context.Context, out *wire.Response) error {
		a.awaitAll(state.deadline.Within(ctx, time.Until(deadline)), c, version, acks, pending, kept)
		out.EncodeProduce(version, kept)
		return nil
	}, nil
}

// reset lets go of the request's buffer, and of anything that an unusual request made large.
func (s *produceScratch) reset() {
	if cap(s.request.Partitions) > keptProducePartitions {
		*s = produceScratch{}
		return
	}
	clear(s.request.Partitions)
	clear(s.response.Partitions)
	s.response = wire.ProduceResponse{Partitions: s.response.Partitions[:0]}
}

// appendAll gives each partition its result, and returns the writes that must still wait.
func (a *API) appendAll(c call, version int16, request *wire.ProduceRequest, response *wire.ProduceResponse) (pending []pendingWrite) {
	var topic string
	x := a.accessOf(c)
	clearances, refusal := a.clearTransaction(c, x, version, request)
	for i := range request.Partitions {
		asked := &request.Partitions[i]
		var (
			p       *partition.Partition
			receipt partition.Receipt
			err     = refusal
		)
		if err == nil && !x.IsUnlimited() {
			err = x.requireOnTopic(acl.Write, string(asked.Topic), asked.TopicID)
		}
		if err == nil {
			p, receipt, err = a.appendOne(version, request, i, clearances)
		}
		if p != nil {
			topic = p.Name().Topic
		} else if topic != string(asked.Topic) {
			topic = string(asked.Topic)
		}
		result := wire.NewProduceResult()
		result.Topic, result.TopicID, result.Partition = topic, asked.TopicID, asked.Partition
		result.BaseOffset, result.LogAppendTime, result.LogStartOffset = receipt.BaseOffset, receipt.LogAppendTime, receipt.LogStartOffset
		response.Partitions = append(response.Partitions, result)
		switch {
		case err != nil:
			a.logRefusal(c, "refused a write", err, zap.String("topic", topic), zap.Int32("partition", asked.Partition))
			a.failWrite(c, version, response, i, err)
		case mustWait(request.Acks, p, receipt):
			pending = append(pending, pendingWrite{result: i, partition: p, receipt: receipt})
		}
	}
	return pending
}

// writablePartition may return the partition with its error.
func (a *API) writablePartition(version int16, request *wire.ProduceRequest, asked *wire.ProducePartition) (p *partition.Partition, err error) {
	if version >= 13 {
		p, err = a.Partitions.ByID(asked.TopicID, asked.Partition)
	} else {
		p, err = a.Partitions.ByName(string(asked.Topic), asked.Partition)
	}
	switch {
	case err != nil:
	case request.Acks < acksAll || request.Acks > acksLeader:
		err = kafka.InvalidRequiredAcks.Errorf("acks must be 0, 1 or -1, not %d.", request.Acks)
	case asked.Repeated:
		// Kafka would store the last batch, drop the others and report success.
		err = kafka.InvalidRequest.Errorf("The request has more than one batch for %v.", p.Name())
	case kafka.IsInternalTopic(p.Name().Topic):
		err = kafka.InvalidTopic.Errorf("Clients cannot write to the internal topic %s.", p.Name().Topic)
	}
	return p, err
}

// appendOne appends batch number i. clearances is nil unless the request names a transactional id.
func (a *API) appendOne(version int16, request *wire.ProduceRequest, i int, clearances []clearance) (p *partition.Partition, receipt partition.Receipt, err error) {
	asked := &request.Partitions[i]
	write := partition.Write{Records: asked.Records, AllReplicas: request.Acks == acksAll, RefuseZstd: version < 7}
	if p, err = a.writablePartition(version, request, asked); err == nil && clearances != nil {
		receipt, err = clearances[i].append(p, write, version)
	} else if err == nil {
		receipt, err = p.Append(write)
	}
	return p, receipt, err
}

func mustWait(acks int16, p *partition.Partition, receipt partition.Receipt) bool {
	if receipt.OwesSync || acks != acksAll {
		return receipt.OwesSync
	}
	done, err := p.Replicated(receipt.End, receipt.LeaderEpoch)
	return !done || err != nil
}

func (a *API) awaitAll(ctx context.Context, c call, version, acks int16, pending []pendingWrite, response *wire.ProduceResponse) {
	fail := func(w *pendingWrite, err error) {
		// A client that has hung up is nothing to warn about.
		if !errors.Is(ctx.Err(), context.Canceled) {
			name := w.partition.Name()
			a.logRefusal(c, "could not confirm a write, which may be in the log", err,
				zap.String("topic", name.Topic), zap.Int32("partition", name.Partition))
		}
		a.failWrite(c, version, response, w.result, err)
	}
	// Syncs come first, so that one partition's slow replica does not hold back another's high watermark.
	for i := range pending {
		if w := &pending[i]; w.receipt.OwesSync {
			if err := w.partition.Settle(w.receipt.End); err != nil {
				fail(w, err)
			}
		}
	}
	if acks != acksAll {
		return
	}
	for i := range pending {
		if w := &pending[i]; response.Partitions[w.result].ErrorCode == 0 {
			if err := w.partition.AwaitReplicated(ctx, w.receipt.End, w.receipt.LeaderEpoch); err != nil {
				fail(w, err)
			}
		}
	}
}

func (a *API) failWrite(c call, version int16, response *wire.ProduceResponse, index int, err error) {
	result := &response.Partitions[index]
	result.ErrorCode, result.ErrorMessage = kafka.WireCode(err), kafka.WireMessage(err)
	result.BaseOffset, result.LogAppendTime, result.LogStartOffset = kafka.NoOffset, kafka.NoTimestamp, kafka.NoOffset
	if faults, ok := errors.AsType[*record.RecordsError](err); ok {
		for _, fault := range faults.Records {
			result.RecordErrors = append(result.RecordErrors, wire.RecordError{Index: fault.Index, Message: fault.Message})
		}
	}
	switch {
	case version >= 10 && needsLeaderHint(result.ErrorCode):
		result.LeaderID, result.LeaderEpoch = a.clusterFor(c).leaderHint(result.Topic, result.TopicID, result.Partition, &response.Brokers)
	case version < 4 && result.ErrorCode == int16(kafka.StorageError):
		// Older clients don't know that this code is worth a retry.
		result.ErrorCode = int16(kafka.NotLeaderOrFollower)
	}
	a.errorsOf(c).add(result.ErrorCode)
}

// firstFailure gives a reason to close the connection, which is the only way
// to tell an acks=0 producer that its metadata may be stale.
func firstFailure(response *wire.ProduceResponse) error {
	for i := range response.Partitions {
		if result := &response.Partitions[i]; result.ErrorCode != 0 {
			return fmt.Errorf("a write with acks=0 failed: %w", kafka.ErrorCode(result.ErrorCode))
		}
	}
	return nil
}
