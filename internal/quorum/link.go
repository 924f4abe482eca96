package quorum

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/pace"
	"github.com/tidemark-broker/tidemark/internal/peer"
)

const (
	// maxQueuedMessages bounds what waits for one voter. Raft sends again what is dropped.
	maxQueuedMessages = 256
	// batchBytes or maxBatchMessages ends a batch of Raft's messages.
	batchBytes       = 1 << 20
	maxBatchMessages = 1024

	// How long a probe rests: while either side has yet to join, after a
	// failure or on an observer, and when all is well.
	eagerProbePause  = 25 * time.Millisecond
	failedProbePause = 100 * time.Millisecond
	calmProbePause   = 500 * time.Millisecond
)

var errNotAsked = errors.New("no answer yet")

// link leads to the address of one controller. One goroutine keeps
// asking who is there, and another sends Raft's messages to whoever that is.
//
// A node believes only what it finds at these addresses. So a process that
// merely claims a voter's id can neither get its messages nor take its place.
type link struct {
	config.Voter
	// listed is set if the address is in the node's settings, and not learnt from the quorum.
	listed bool
	stop   context.CancelFunc
	last   atomic.Pointer[sighting]
	outbox chan *pb.Message
	// stream carries Raft's messages, and nothing comes back on it.
	stream *Client
}

// sighting is the outcome of a probe. After a failure, Status is the last one known.
type sighting struct {
	Status
	askedAt time.Time
	err     error
}

func (q *Quorum) newLink(voter config.Voter) *link {
	l := &link{
		Voter: voter, outbox: make(chan *pb.Message, maxQueuedMessages),
		stream: NewClient(q.Dial, voter.Address, q.Config.ID, "raft", kafka.UUID{}),
	}
	l.last.Store(&sighting{Status: Status{process: process{NodeID: voter.ID}}, err: errNotAsked})
	return l
}

// linkTo returns the link on which a Raft id is or was last seen, or nil.
func (q *Quorum) linkTo(raftID uint64) (found *link) {
	for _, l := range q.links() {
		switch s := l.last.Load(); {
		case raftID == raft.None || s.RaftID != raftID:
		case s.err == nil:
			return l
		case found == nil:
			found = l
		}
	}
	return found
}

// isSelf reports whether a link is known to lead back to this node.
func (q *Quorum) isSelf(l *link) bool {
	return l.ID == q.self.NodeID || l.last.Load().process == q.self
}

// patience is how long another voter may take to answer. It outlasts the
// election timeout, so that giving up on a link is never what starts an election.
func (q *Quorum) patience() time.Duration { return 2 * q.Config.ElectionTimeout }

func (q *Quorum) probe(ctx context.Context, l *link) {
	client := NewClient(q.Dial, l.Address, q.Config.ID, "probe", kafka.UUID{})
	defer client.Close()
	for {
		before, state := l.last.Load(), q.feed.load()
		if before.process == q.self || q.isSelf(l) && state.joined {
			return
		}
		s := q.look(ctx, client, hello{q.self, state.image.Index() == 0, claimOn(l, state)})
		if before.err == nil && s.err != nil && !errors.Is(s.err, context.DeadlineExceeded) {
			s = q.look(ctx, client, hello{from: q.self}) // the connection may have died alone
		}
		if before.err == nil && s.Incarnation != before.Incarnation {
			l.stream.conn.Drop() // writes to a dead process may seem to succeed for minutes
		}
		pause := calmProbePause
		switch {
		case s.err != nil:
			s.Status, pause = before.Status, failedProbePause
		case state.observing:
			pause = failedProbePause // nothing else tells it of a new leader
		case !state.joined || !s.Led:
			pause = eagerProbePause
		}
		l.last.Store(s)
		select {
		case q.sighted <- struct{}{}:
		default:
		}
		if !pace.Sleep(ctx, pause) {
			return
		}
	}
}

func (q *Quorum) look(ctx context.Context, client *Client, greeting hello) *sighting {
	patience := q.patience()
	if greeting.wantsSnapshot {
		patience *= 3
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s := &sighting{askedAt: time.Now()}
	s.Status, s.err = client.greet(ctx, greeting)
	return s
}

// transmit sends what the driver queues, and tells it what Raft wants to know of that.
func (q *Quorum) transmit(ctx context.Context, l *link) {
	defer l.stream.Close()
	for {
		var first *pb.Message
		select {
		case first = <-l.outbox:
		case <-ctx.Done():
			return
		}
		hadSnapshot, err := q.sendBatch(ctx, l, first)
		switch {
		case err != nil:
			for range len(l.outbox) {
				<-l.outbox // stale by now
			}
			q.post(ctx, func(d *driver) error { d.undelivered(first.GetTo()); return nil })
		case hadSnapshot:
			q.post(ctx, func(d *driver) error { d.raft.ReportSnapshot(first.GetTo(), raft.SnapshotFinish); return nil })
		}
	}
}

func (q *Quorum) sendBatch(ctx context.Context, l *link, m *pb.Message) (hadSnapshot bool, err error) {
	batch, size := raftBatch{quorumID: q.feed.load().image.Quorum().ID}, 0
	for ; ; m = <-l.outbox {
		data, err := proto.Marshal(m)
		if err != nil {
			return false, err
		}
		batch.messages, size = append(batch.messages, data), size+len(data)
		hadSnapshot = hadSnapshot || m.GetType() == pb.MsgSnap
		if size >= batchBytes || len(batch.messages) == maxBatchMessages || len(l.outbox) == 0 {
			break
		}
	}
	ctx, cancel := context.WithTimeout(ctx, q.patience()*time.Duration(1+size/batchBytes))
	defer cancel()
	request := pack(RaftKey, &batch)
	if err = l.stream.conn.Send(ctx, request); err != nil && !errors.Is(err, peer.ErrNotSent) {
		err = l.stream.conn.Send(ctx, request) // on a new connection; Raft does not mind repeats
	}
	return hadSnapshot, err
}
