// Package membership is a broker's link to the active controller. It registers
// the broker, keeps its session alive, follows the metadata log, and forwards
// what only the controller may decide.
//
// Images reach the broker in order, never an older after a newer. Heartbeats
// have a goroutine of their own, so a broker that is slow to apply an image is
// not taken for dead.
package membership

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/peer"
	"github.com/tidemark-broker/tidemark/internal/quorum"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	// adminWidth is how many forwarded requests may be under way. Each may wait for a slow broker.
	adminWidth = 8
	// followTimeout leaves room for a large snapshot.
	followTimeout = 5 * quorum.FollowWait
)

// Options describe the broker to its controller.
type Options struct {
	Config *config.Node
	// Voter is this node's own, or nil if it is only a broker.
	Voter *quorum.Quorum
	Dial  peer.Dial
	// Dir on Disk is where a node without a voter remembers its quorum.
	Disk vfs.FS
	Dir  string
	// ClusterID is the id that the node expects; if empty, any is accepted.
	ClusterID     string
	HasPartitions bool
	Endpoints     []metadata.Endpoint
	DirIDs        []kafka.UUID
	// PreviousEpoch is the broker epoch of the last process if it stopped cleanly, or -1.
	PreviousEpoch int64
	Log           *zap.Logger
	// Fatal is called if the broker cannot go on after Start has succeeded.
	Fatal func(error)
}

// Member is a broker's membership of the cluster. Join, Start and Close come in
// that order. From Start on, its methods are safe for concurrent use.
type Member struct {
	options Options
	quorum  metadata.Quorum // as Join found it
	epoch   atomic.Int64
	applied atomic.Pointer[progress]

	route atomic.Pointer[route]
	// recorded holds the voters' addresses in the latest image.
	recorded atomic.Pointer[[]config.Voter]
	// doubt asks for a search for the active controller.
	doubt chan struct{}
	// awaited says, during a long search, what is amiss with each controller.
	awaited                                          atomic.Pointer[string]
	heartbeats, feed, partitions, producerIDs, admin *lane

	// report asks for a heartbeat ahead of its time.
	report chan struct{}
	// answered is the latest heartbeat that got an answer.
	answered atomic.Pointer[pulse]
	leaving  atomic.Bool

	// life ends with Close or with a failure, which is then its cause.
	life      context.Context
	end       context.CancelCauseFunc
	workers   sync.WaitGroup
	closeOnce sync.Once
}

// progress is the last image that the broker has applied.
type progress struct {
	index    uint64
	unfenced bool
	// alone is set if no other broker could take a partition.
	alone    bool
	replaced chan struct{}
}

var errClosed = kafka.BrokerNotAvailable.Errorf("The broker is stopping.")

// New returns a member that does nothing until Join.
func New(options Options) *Member {
	m := &Member{
		options: options, doubt: make(chan struct{}, 1), report: make(chan struct{}, 1),
		heartbeats: newLane("heartbeat", 1), feed: newLane("metadata", 1), partitions: newLane("partitions", 1),
		producerIDs: newLane("producer-ids", 1), admin: newLane("admin", adminWidth),
	}
	m.life, m.end = context.WithCancelCause(context.Background())
	m.epoch.Store(kafka.NoEpoch)
	m.recorded.Store(new([]config.Voter))
	m.applied.Store(&progress{replaced: make(chan struct{})})
	return m
}

// Start registers the broker, and returns once it has applied an image in
// which it is unfenced. Until Close, one goroutine calls apply with newer and
// newer images, from the first that holds this registration; it may skip some.
// Ctx bounds only the start. Call Close even if Start fails.
func (m *Member) Start(ctx context.Context, apply func(image *metadata.Image, brokerEpoch int64) error) error {
	if err := m.register(ctx); err != nil {
		return err
	}
	m.workers.Go(func() { m.end(m.follow(apply)) })
	m.workers.Go(func() { m.end(m.keepAlive()) })
	if err := m.await(ctx, func(p *progress) bool { return p.unfenced }); err != nil {
		return err
	}
	m.workers.Go(func() {
		<-m.life.Done()
		if cause := context.Cause(m.life); !errors.Is(cause, errClosed) {
			m.options.Fatal(cause)
		}
	})
	return nil
}

// Epoch is the broker epoch of this process, or -1 before it has registered.
func (m *Member) Epoch() int64 { return m.epoch.Load() }

// Close stops heartbeats and waits for an apply that is under way. It must not
// be called while Join or Start runs.
func (m *Member) Close() error {
	m.end(errClosed)
	m.workers.Wait()
	m.closeOnce.Do(func() {
		for _, l := range []*lane{m.heartbeats, m.feed, m.partitions, m.producerIDs, m.admin} {
			l.close()
		}
	})
	return nil
}

// Forward has the controller carry out an admin request, at most once. It
// returns when this broker has applied the outcome, as have all others but the
// slow. After kafka.RequestTimedOut, which ends the wait with ctx or with the
// controller, the change may still take effect and the caller must not modify the request.
func (m *Member) Forward(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	response, index, err := m.submit(ctx, m.admin, request)
	switch {
	case err == nil:
		// The change has committed, so being slow to show it must not turn it into an error.
		_ = m.await(ctx, func(p *progress) bool { return p.index >= index })
		return response, nil
	case ctx.Err() != nil:
		return nil, kafka.RequestTimedOut.Errorf("The request's time ran out; the change may still take effect.")
	}
	return nil, err
}

// Request takes AlterPartition or ReportLogs to the controller, which decides
// on it at most once. After an error the outcome is unknown. It does not wait
// for this broker to apply the outcome.
func (m *Member) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	response, _, err := m.submit(ctx, m.partitions, request)
	return response, err
}

// Ask puts a question that changes nothing to the active controller.
func (m *Member) Ask(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	response, err := m.insist(ctx, m.admin, request)
	if err != nil && ctx.Err() != nil {
		return nil, kafka.RequestTimedOut.Errorf("No active controller answered in time.")
	}
	return response, err
}

// AllocateProducerIDs returns a block of producer ids that nobody else has had or will get.
func (m *Member) AllocateProducerIDs(ctx context.Context) (first int64, count int32, err error) {
	request := kmsg.NewPtrAllocateProducerIDsRequest()
	request.BrokerID, request.BrokerEpoch = m.options.Config.ID, m.Epoch()
	response, err := m.insist(ctx, m.producerIDs, request) // a repeat only wastes a block
	if err != nil {
		return 0, 0, err
	}
	block := response.(*kmsg.AllocateProducerIDsResponse)
	return block.ProducerIDStart, block.ProducerIDLen, kafka.ErrorFromWire(block.ErrorCode, nil)
}

func (m *Member) await(ctx context.Context, reached func(*progress) bool) error {
	for {
		p := m.applied.Load()
		if reached(p) {
			return nil
		}
		select {
		case <-p.replaced:
		case <-ctx.Done():
			return ctx.Err()
		case <-m.life.Done():
			return context.Cause(m.life)
		}
	}
}

// follow returns only when the member's life ends or must end.
func (m *Member) follow(apply func(*metadata.Image, int64) error) error {
	image := metadata.Empty()
	for m.life.Err() == nil {
		var update metadata.Update
		r := m.route.Load()
		err := m.try(m.life, r, m.feed, followTimeout, func(ctx context.Context, c controller) (err error) {
			update, err = c.Follow(ctx, image.Index())
			return err
		})
		if err != nil {
			if err := m.pause(m.life, r); err != nil {
				return err
			}
			continue
		}
		if update.Snapshot == nil && len(update.Entries) == 0 {
			continue
		}
		if image, err = image.Advance(update); err != nil {
			return err
		}
		m.recorded.Store(new(quorum.RecordedAddresses(image)))
		if int64(image.Index()) < m.Epoch() {
			continue // it still shows this broker's predecessor
		}
		self := image.Broker(m.options.Config.ID)
		if self == nil || self.Epoch != m.Epoch() {
			return m.errReplaced()
		}
		if err := apply(image, self.Epoch); err != nil {
			return fmt.Errorf("apply metadata: %w", err)
		}
		m.publish(image, self)
	}
	return m.life.Err()
}

func (m *Member) publish(image *metadata.Image, self *metadata.Broker) {
	alone := !slices.ContainsFunc(image.Brokers(), func(b *metadata.Broker) bool { return b != self && !b.Fenced })
	before := m.applied.Swap(&progress{image.Index(), !self.Fenced, alone, make(chan struct{})})
	close(before.replaced)
	if before.unfenced && self.Fenced && !m.leaving.Load() {
		m.options.Log.Warn("the controller has fenced this broker; it leads nothing until a heartbeat gets through")
	}
	// Both unfencing and the answers to admin writes wait for this news.
	signal(m.report)
}
