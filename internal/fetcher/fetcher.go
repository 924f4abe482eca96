package fetcher

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/pace"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/peer"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

const (
	// firstPause doubles with each failure in a row, up to replica.fetch.backoff.ms.
	firstPause = 5 * time.Millisecond
	// quietFailures are left out of the log, as every failover causes a few.
	quietFailures = 8
)

// fetcher copies partitions from one leader, on one goroutine.
type fetcher struct {
	Options
	leader int32
	conn   *peer.Conn
	// questions is for asking while an answer still lies in conn's buffer.
	questions *peer.Conn
	session   session
	deadline  pace.Deadline
	brake     brake
	mailbox   mailbox
	// resting holds the replicas that have failed and are left out for a while.
	resting []*replica
}

// replica is one partition's place in a fetcher.
type replica struct {
	partition.Copy
	// lastEpoch, which is that of the log's last batch, and front are as the leader was told.
	lastEpoch int32
	front     partition.Front
	failures  int
	restUntil time.Time
	// throttledBytes is how much a throttled replica asks for, and 0 in any other.
	throttledBytes int32
	caughtUp       bool
}

func newFetcher(options Options, leader int32, address string, brokerEpoch int64, copies changes) *fetcher {
	node := options.Config
	f := &fetcher{
		Options: options,
		leader:  leader,
		conn: peer.New(peer.Options{
			Dial: options.Dial, Address: address, ClientID: fmt.Sprint("replica-fetcher-", node.ID),
			// The first batch comes whole, whatever was asked for.
			MaxResponseBytes: int(node.ReplicaFetchResponseMaxBytes) + 2*node.MaxRequestBytes,
		}),
		questions: peer.New(peer.Options{Dial: options.Dial, Address: address, ClientID: fmt.Sprint("replica-questions-", node.ID)}),
		session:   newSession(node, brokerEpoch),
		brake:     brake{all: make(map[*partition.Partition]*replica, len(copies))},
		mailbox:   mailbox{filled: make(chan struct{}, 1)},
	}
	f.adopt(copies)
	return f
}

func (f *fetcher) run(ctx context.Context) {
	defer f.conn.Close()
	defer f.deadline.Release()
	for failures := 0; ctx.Err() == nil; {
		err := f.introduce(ctx)
		// The first answer brings the session's id, without which no successor could close it.
		for wait := time.Duration(0); err == nil && ctx.Err() == nil; wait = min(f.Config.ReplicaFetchWait, f.Config.ReplicaLagTime/2) {
			if err = f.fetch(ctx, wait); err == nil {
				failures = 0
			}
		}
		f.session.reopen()
		if failures++; failures > quietFailures && ctx.Err() == nil {
			f.Troubles.Warn("cannot copy from a leader", zap.Int32("leader", f.leader), zap.Error(err))
		}
		f.sleep(ctx, f.pauseAfter(failures))
	}
}

func (f *fetcher) pauseAfter(failures int) time.Duration {
	return min(firstPause<<min(failures-1, 20), max(f.Config.ReplicaFetchBackoff, firstPause))
}

// introduce opens with a request too small to wait for memory. From then on the
// leader knows the connection for a follower's, and lets no client hold it up.
func (f *fetcher) introduce(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, f.Config.ReplicaSocketTimeout)
	defer cancel()
	_, err := f.conn.Exchange(ctx, f.session.introduction())
	return err
}

// fetch makes one round trip. An error is the connection's or the session's.
func (f *fetcher) fetch(ctx context.Context, wait time.Duration) error {
	f.adopt(f.mailbox.take())
	f.session.noticeCleaning(time.Now())
	wait = f.brake.apply(&f.session, wait)
	request := f.session.request(f.rest)
	for _, r := range f.resting {
		wait = min(wait, time.Until(r.restUntil))
	}
	defer f.wakeRested()
	if f.session.isEmpty() {
		f.session.reopen()
		f.sleep(ctx, max(wait, firstPause))
		return nil
	}
	if len(f.session.unsent) > 0 && f.session.id != 0 {
		wait = 0
	}
	request.MaxWaitMillis = int32(wait.Milliseconds())

	ctx = f.deadline.Within(ctx, max(wait, 0)+f.Config.ReplicaSocketTimeout)
	body, err := f.conn.Exchange(ctx, request)
	if err != nil {
		return err
	}
	response, err := f.session.accept(body)
	if err != nil {
		return err
	}
	defer f.questions.Drop() // they are too rare to keep a connection alive
	for i := range response.Topics {
		topic := &response.Topics[i]
		for j := range topic.Partitions {
			answer := &topic.Partitions[j]
			r := f.session.find(topic.TopicID, answer.Partition)
			if r == nil {
				continue
			}
			if err := f.store(ctx, r, answer); err != nil {
				f.rest(r, err)
			}
		}
	}
	return nil
}

// store acts on the leader's answer for one partition.
func (f *fetcher) store(ctx context.Context, r *replica, answer *kmsg.FetchResponseTopicPartition) error {
	if f.session.isUnsent(r) {
		// The request had no room for r, so the answer may be from an offset that r has left. Its batches
		// could repeat others or leave a hole. The leader will say all again but its marks.
		if answer.ErrorCode != 0 || answer.DivergingEpoch.Epoch != kafka.NoEpoch {
			return nil
		}
		answer.RecordBatches = nil
	}
	switch code := kafka.ErrorCode(answer.ErrorCode); code {
	case kafka.None:
	case kafka.OffsetOutOfRange:
		return f.restart(ctx, r)
	case kafka.NotLeaderOrFollower, kafka.FencedLeaderEpoch, kafka.UnknownLeaderEpoch, kafka.UnknownTopicID, kafka.UnknownTopicOrPartition:
		return nil // one of us is behind on metadata, and the leader holds the poll meanwhile
	default:
		return code
	}
	if diverging := answer.DivergingEpoch; diverging.Epoch != kafka.NoEpoch {
		return f.reconcile(r, diverging.Epoch, diverging.EndOffset)
	}
	if len(answer.RecordBatches) > 0 || answer.LogStartOffset > r.front.Start {
		f.session.moved(r)
	}
	if err := f.checkUnchanged(ctx, r, answer.RecordBatches); err != nil {
		return err
	}
	marks := partition.Marks{
		Start: answer.LogStartOffset, HighWatermark: answer.HighWatermark, LastStable: answer.LastStableOffset,
		CleanedByAll: wire.Cleaned(&answer.UnknownTags),
	}
	if r.MissedCleaning(marks) {
		f.session.moved(r)
		f.Log.Info("copying a partition afresh, as it may have been compacted without this replica", zap.Stringer("partition", r.Name()))
		return r.RestartAt(marks.Start)
	}
	if err := r.Extend(answer.RecordBatches, marks); err != nil {
		return err
	}
	r.failures = 0
	f.brake.charge(r, answer)
	return nil
}

func (f *fetcher) reconcile(r *replica, epoch int32, end int64) error {
	f.session.moved(r)
	cut, committedLost, err := r.Reconcile(epoch, end)
	if err != nil {
		return err
	}
	fields := []zap.Field{zap.Stringer("partition", r.Name()), zap.Int64("offset", cut), zap.Int32("leader", f.leader)}
	switch {
	case committedLost > 0 && r.IsCompacted():
		// A leader that copied a compacted log counts each gap to the epoch after it.
		f.Log.Info("dropped a tail that the new leader does not have, perhaps as it was compacted away", append(fields, zap.Int64("committed", committedLost))...)
	case committedLost > 0:
		f.Log.Warn("dropped committed records that the new leader does not have", append(fields, zap.Int64("offsets", committedLost))...)
	default:
		f.Log.Info("dropped uncommitted records that the new leader does not have", fields...)
	}
	return nil
}

// restart handles a log that shares no offset with the leader's. One that
// merely ran ahead is told where it diverged instead.
func (f *fetcher) restart(ctx context.Context, r *replica) error {
	start, err := f.leaderStart(ctx, r)
	if err != nil {
		return err
	}
	own, err := r.Extent()
	if err != nil {
		return err
	}
	if own.End >= start && own.End > own.Start {
		return fmt.Errorf("the leader's log starts at %d, yet it refuses offset %d: %w", start, own.End, kafka.OffsetOutOfRange)
	}
	f.session.moved(r)
	f.Log.Info("copying a partition afresh from its leader's log start", zap.Stringer("partition", r.Name()), zap.Int64("offset", start))
	return r.RestartAt(start)
}

// rest leaves a replica out for a while, so that the others go on at full speed.
func (f *fetcher) rest(r *replica, cause error) {
	f.session.remove(r)
	if !r.IsCurrent() {
		return // the fetcher is about to be told
	}
	r.failures++
	r.restUntil = time.Now().Add(f.pauseAfter(r.failures))
	f.resting = append(f.resting, r)
	if r.failures > 1 {
		f.Troubles.Warn("cannot copy a partition", zap.Stringer("partition", r.Name()), zap.Int32("leader", f.leader), zap.Error(cause))
	}
}

func (f *fetcher) wakeRested() {
	still := f.resting[:0]
	for _, r := range f.resting {
		if time.Until(r.restUntil) >= time.Millisecond {
			still = append(still, r)
		} else {
			f.session.add(r)
		}
	}
	f.resting = still
}
