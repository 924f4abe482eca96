// Package quorum orders the cluster's metadata with Raft, and runs the
// controller on top of it while this node is Raft's leader.
//
// One goroutine, the driver, owns Raft and the controller, and waits for neither
// disk nor network. No answer leaves it, a refusal neither, before everything
// that the decision saw has committed. Brokers follow the committed entries by
// long poll.
package quorum

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/peer"
	"github.com/tidemark-broker/tidemark/internal/raftlog"
	"github.com/tidemark-broker/tidemark/internal/vfs"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

const (
	// HeartbeatsPerSession lets a few heartbeats be lost or late without harm.
	HeartbeatsPerSession = 4
	// FollowWait is the longest that Follow waits.
	FollowWait = 2 * time.Second

	maxQueuedCalls  = 256
	maxQueuedEvents = 256
	// slowBrokerWait is how long a broker that lags can hold up an admin write.
	slowBrokerWait = 500 * time.Millisecond
)

// ErrUndecided ends a request that a controller may have acted on.
var ErrUndecided = kafka.RequestTimedOut.Errorf("The controller did not finish the request; the change may still take effect.")

// Options say where a quorum's state lives and whom it reports to.
type Options struct {
	Disk vfs.FS
	// Dir is made if need be; its parent must exist.
	Dir    string
	Dial   peer.Dial
	Config *config.Node
	// Address is that of the node's controller listener, if it has one.
	Address string
	// Directory is the id by which Kafka's tools name this controller's disk.
	Directory kafka.UUID
	// ClusterID is the id that the node expects. If empty, any is accepted,
	// and a new cluster gets a random one.
	ClusterID string
	// HasPartitions keeps a node without Raft state from counting as blank.
	HasPartitions bool
	// Inherited are records that account for those partitions. A sole voter founds its cluster with them.
	Inherited []metadata.Record
	// FirstUsers are the SCRAM credentials that a cluster founded here begins with.
	FirstUsers []metadata.Record
	Log        *zap.Logger
	Metrics    prometheus.Registerer
	// Fatal is called once if the quorum cannot go on after Open.
	Fatal func(error)
}

// Quorum is this node's voter. Its methods are safe for concurrent use.
type Quorum struct {
	Options
	self    process
	began   time.Time
	roster  atomic.Pointer[[]*link]
	metrics *metrics
	feed    *feed
	// wal is set before feed shows an image, and does not change afterwards.
	wal *raftlog.Log
	// adrift is set while the node has been without its quorum for more than a moment.
	adrift    atomic.Bool
	reporting sync.Once

	calls   chan call
	events  chan event
	sighted chan struct{} // signalled after each probe

	// life ends with Close or a failure.
	life     context.Context
	end      context.CancelFunc
	workers  sync.WaitGroup
	closeErr error
}

// event runs on the driver. An error stops the node.
type event func(*driver) error

// call is a request on its way to the controller.
type call struct {
	ctx     context.Context
	request kmsg.Request
	// caller is nil for a request from this process.
	caller   *Caller
	sequence uint64
	reply    chan<- answer // has room, so the driver never waits for a caller
}

type answer struct {
	response kmsg.Response
	// index is that of the image which the decision left.
	index uint64
	err   error
}

// Open recovers the node's metadata log, and founds a cluster if there is none
// and the node is the sole voter. Nothing runs until Start.
func Open(options Options) (*Quorum, error) {
	q := &Quorum{
		Options: options, self: process{NodeID: options.Config.ID, Incarnation: randomID()}, began: time.Now(),
		metrics: newMetrics(options.Metrics), feed: newFeed(),
		calls: make(chan call, maxQueuedCalls), events: make(chan event, maxQueuedEvents), sighted: make(chan struct{}, 1),
	}
	q.roster.Store(new(q.listedLinks()))
	err := q.openLog()
	if err == nil && q.wal == nil && (len(q.links()) == 0 || len(q.Inherited) > 0 && q.Config.IsSole()) {
		err = q.found(nil)
	}
	if err == nil && q.wal != nil {
		if err = q.loadSnapshot(); err != nil {
			err = errors.Join(err, q.wal.Close())
		}
	}
	if err != nil {
		return nil, err
	}
	if image := q.Image(); len(q.Config.Voters) == 1 && len(image.Quorum().Voters) == 1 && image.VoterAddresses().Len() == 0 {
		q.roster.Store(new([]*link)) // it has always been alone, whoever is at that address
	}
	q.life, q.end = context.WithCancel(context.Background())
	return q, nil
}

// loadSnapshot publishes the image that the log starts from.
func (q *Quorum) loadSnapshot() error {
	snapshot, err := q.wal.Storage().Snapshot()
	if err != nil {
		return err
	}
	image, err := imageOf(snapshot)
	if err == nil {
		err = q.checkStored(image)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", q.wal.Path(), err)
	}
	now := q.feed.load().standing // an observer keeps its leader
	now.image, now.members = image, snapshot.GetMetadata().GetConfState()
	q.feed.publish(now)
	return nil
}

// Start sets the voter to work, and returns at once.
func (q *Quorum) Start() {
	for _, l := range q.links() {
		q.startLink(l)
	}
	q.workers.Go(func() {
		defer q.end()
		if err := q.run(); err != nil && !errors.Is(err, context.Canceled) {
			q.Fatal(err)
		}
	})
}

func (q *Quorum) run() error {
	if q.wal == nil {
		if err := q.awaitQuorum(q.life); err != nil {
			return err
		}
		if err := q.loadSnapshot(); err != nil {
			return err
		}
	}
	d, err := newDriver(q)
	if err != nil {
		return err
	}
	err = d.run()
	q.closeErr = d.finish(err == nil)
	return err
}

// Close stops the quorum. Requests that are waiting end with ErrUndecided.
func (q *Quorum) Close() error {
	q.end()
	q.workers.Wait()
	if q.wal == nil {
		return nil
	}
	return errors.Join(q.closeErr, q.wal.Close())
}

// Known returns the quorum that the node belongs to. Before it belongs to any,
// that has only the cluster id which the node expects.
func (q *Quorum) Known() metadata.Quorum {
	switch state := q.feed.load(); {
	case state.image.Index() > 0:
		return state.image.Quorum()
	case state.observed != nil:
		return *state.observed
	}
	return metadata.Quorum{ClusterID: q.ClusterID}
}

// Image is the committed image as far as this node has it, and empty if it has no Raft state.
func (q *Quorum) Image() *metadata.Image { return q.feed.load().image }

// IsVoter reports whether this node has caught up as a voter, and is still one. An observer's Image stands still.
func (q *Quorum) IsVoter() bool {
	s := q.feed.load()
	return s.joined && !s.observing
}

// Join waits until this node is a voter or an observer of a quorum that has a leader.
func (q *Quorum) Join(ctx context.Context) error {
	_, err := q.await(ctx, func(s *feedState) bool { return s.isPlaced() })
	return err
}

// AwaitLeader waits until the node knows a leader other than the given one.
func (q *Quorum) AwaitLeader(ctx context.Context, known Leader) (Leader, error) {
	state, err := q.await(ctx, func(s *feedState) bool { return s.isLed() && s.leader != known })
	if err != nil {
		return Leader{}, err
	}
	return state.leader, nil
}

// Retire ends this node's work as a controller for good. If it leads, it waits
// for another voter to take over, while there is one that could and ctx lasts.
func (q *Quorum) Retire(ctx context.Context) {
	if !q.feed.load().joined {
		return
	}
	done := make(chan struct{})
	q.post(ctx, func(d *driver) error { d.retiring, d.retired = true, done; return nil })
	select {
	case <-done:
	case <-ctx.Done():
	case <-q.life.Done():
	}
}

func (q *Quorum) post(ctx context.Context, e event) {
	select {
	case q.events <- e:
	case <-ctx.Done():
	case <-q.life.Done():
	}
}

// Request has the controller decide on a request, and returns the response with
// the index of a committed image that shows its outcome. An admin request also
// waits briefly for the live brokers to apply that image.
//
// kafka.NotController promises that nothing was done. After ErrUndecided the
// controller may still be reading the request, so the caller must not modify it.
func (q *Quorum) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, uint64, error) {
	return q.submit(call{ctx: ctx, request: request})
}

func (q *Quorum) submit(c call) (kmsg.Response, uint64, error) {
	if !q.feed.load().leading || q.life.Err() != nil {
		return nil, 0, kafka.NotController
	}
	reply := make(chan answer, 1)
	c.reply = reply
	for calls := q.calls; ; calls = nil {
		select {
		case calls <- c:
		case a := <-reply:
			if a.err == nil && isAdminWrite(c.request) {
				q.awaitBrokers(c.ctx, a.index)
			}
			return a.response, a.index, a.err
		case <-c.ctx.Done():
			return nil, 0, ErrUndecided
		case <-q.life.Done():
			return nil, 0, ErrUndecided
		}
	}
}

func isAdminWrite(request kmsg.Request) bool {
	switch kmsg.Key(request.Key()) {
	case kmsg.BrokerRegistration, kmsg.BrokerHeartbeat, kmsg.AllocateProducerIDs, kmsg.AlterPartition,
		kmsg.DescribeQuorum, wire.ReportLogsKey:
		return false
	}
	return true
}

func (q *Quorum) awaitBrokers(ctx context.Context, index uint64) {
	ctx, cancel := context.WithTimeout(ctx, slowBrokerWait)
	defer cancel()
	// The change is committed whether or not every broker shows it in time.
	_, _ = q.await(ctx, func(s *feedState) bool { return s.appliedByAll >= index || !s.leading })
}

// Follow returns what has committed after an index: as entries if they are
// still at hand, and otherwise as a snapshot. If nothing does within
// FollowWait, the update is empty. A node that does not lead may be behind
// without knowing, so it has only kafka.NotController to add.
func (q *Quorum) Follow(ctx context.Context, after uint64) (metadata.Update, error) {
	ctx, cancel := context.WithTimeout(ctx, FollowWait)
	defer cancel()
	state, err := q.await(ctx, func(s *feedState) bool { return s.image.Index() > after || !s.leading })
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return metadata.Update{}, nil
	case err != nil || state.image.Index() <= after:
		return metadata.Update{}, kafka.NotController
	}
	return state.since(after), nil
}

func (q *Quorum) await(ctx context.Context, reached func(*feedState) bool) (*feedState, error) {
	for {
		state := q.feed.load()
		if reached(state) {
			return state, nil
		}
		select {
		case <-state.replaced:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-q.life.Done():
			return nil, q.life.Err()
		}
	}
}
