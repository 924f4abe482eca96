// Package quorum orders the cluster's metadata with Raft, and runs the
// controller on top of it while this node is Raft's leader.
//
// One goroutine owns Raft, its log and the controller. No answer leaves it,
// a refusal neither, before everything that the decision saw has committed.
// Brokers follow the committed entries by long poll.
package quorum

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	// maxQueuedCalls also bounds how many requests share one sync.
	maxQueuedCalls = 256
	// slowBrokerWait is how long a broker that lags can hold up an admin write.
	slowBrokerWait = 500 * time.Millisecond
)

// ErrClosed is the answer of a quorum that has been closed or has failed.
var ErrClosed = kafka.NotController.Errorf("The controller has stopped.")

// Options say where a quorum's state lives and whom it reports to.
type Options struct {
	Disk vfs.FS
	// Dir is made if need be; its parent must exist.
	Dir    string
	Config *config.Node
	// ClusterID is the id that the node expects. If empty, any is accepted,
	// and a new cluster gets a random one.
	ClusterID string
	Log       *zap.Logger
	Metrics   prometheus.Registerer
	// Fatal is called once if the quorum cannot go on after Open.
	Fatal func(error)
}

// Quorum is this node's voter. Its methods are safe for concurrent use.
type Quorum struct {
	clusterID string
	calls     chan call
	feed      *feed
	stop      context.CancelFunc
	// stopped is closed when the driver has ended and closeErr is set.
	stopped  chan struct{}
	closeErr error
}

// call is a request on its way to the controller.
type call struct {
	ctx     context.Context
	request kmsg.Request
	reply   chan<- answer // has room, so the driver never waits for a caller
}

type answer struct {
	response kmsg.Response
	// index is that of the image which the decision left.
	index uint64
	err   error
}

// Open recovers the node's metadata log, or founds a cluster if there is none.
// The node is the only voter, so it is the active controller when Open returns.
func Open(options Options) (*Quorum, error) {
	log, err := openLog(options)
	if err != nil {
		return nil, err
	}
	d, err := newDriver(options, log)
	if err == nil {
		err = d.campaign()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", log.Path(), err), log.Close())
	}
	ctx, stop := context.WithCancel(context.Background())
	q := &Quorum{
		clusterID: d.image.ClusterID(), calls: make(chan call, maxQueuedCalls),
		feed: d.feed, stop: stop, stopped: make(chan struct{}),
	}
	go func() {
		defer close(q.stopped)
		if err := d.run(ctx, q.calls); err != nil {
			options.Fatal(fmt.Errorf("%s: %w", log.Path(), err))
		} else if _, appended := log.Sizes(); appended > 0 {
			// The next start then has nothing to replay, and no tail that could pass for torn.
			q.closeErr = d.compact()
		}
		q.closeErr = errors.Join(q.closeErr, log.Close())
	}()
	return q, nil
}

// ClusterID is the id that the cluster was founded with.
func (q *Quorum) ClusterID() string { return q.clusterID }

// Close stops the quorum. Requests that are waiting end with ErrClosed.
func (q *Quorum) Close() error {
	q.stop()
	<-q.stopped
	return q.closeErr
}

// Request has the controller decide on a request, and returns the response with
// the index of a committed image that shows its outcome. An admin request also
// waits briefly for the live brokers to apply that image.
//
// After an error the change may still take effect, and the controller may still
// be reading the request, so the caller must not modify it.
func (q *Quorum) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, uint64, error) {
	reply := make(chan answer, 1)
	for calls := q.calls; ; calls = nil {
		select {
		case calls <- call{ctx, request, reply}:
		case a := <-reply:
			if a.err == nil && isAdmin(request) {
				q.awaitBrokers(ctx, a.index)
			}
			return a.response, a.index, a.err
		case <-ctx.Done():
			return nil, 0, ctx.Err()
		case <-q.stopped:
			return nil, 0, ErrClosed
		}
	}
}

func isAdmin(request kmsg.Request) bool {
	switch kmsg.Key(request.Key()) {
	case kmsg.BrokerRegistration, kmsg.BrokerHeartbeat, kmsg.AllocateProducerIDs:
		return false
	}
	return true
}

func (q *Quorum) awaitBrokers(ctx context.Context, index uint64) {
	ctx, cancel := context.WithTimeout(ctx, slowBrokerWait)
	defer cancel()
	// The change is committed whether or not every broker shows it in time.
	_, _ = q.await(ctx, func(s *feedState) bool { return s.appliedByAll >= index })
}

// Follow waits until something after an index has committed, and returns it:
// as entries if they are still at hand, and otherwise as a snapshot.
func (q *Quorum) Follow(ctx context.Context, after uint64) (metadata.Update, error) {
	state, err := q.await(ctx, func(s *feedState) bool { return s.image.Index() > after })
	if err != nil {
		return metadata.Update{}, err
	}
	return state.since(after), nil
}

func (q *Quorum) await(ctx context.Context, reached func(*feedState) bool) (*feedState, error) {
	for {
		state := q.feed.state.Load()
		if reached(state) {
			return state, nil
		}
		select {
		case <-state.replaced:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-q.stopped:
			return nil, ErrClosed
		}
	}
}
