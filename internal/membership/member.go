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
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// retryPause is the wait before asking again when there is no active controller.
const retryPause = 50 * time.Millisecond

// Controller reaches the active controller. Both methods fail with
// kafka.NotController while there is none, and with ctx's error when it ends.
type Controller interface {
	// Request returns the response, and the index of a committed image that shows the outcome.
	Request(ctx context.Context, request kmsg.Request) (kmsg.Response, uint64, error)
	// Follow waits for what has committed after an index.
	Follow(ctx context.Context, after uint64) (metadata.Update, error)
}

// Options describe the broker to its controller.
type Options struct {
	Config     *config.Node
	Controller Controller
	ClusterID  string
	Endpoints  []metadata.Endpoint
	DirIDs     []kafka.UUID
	// PreviousEpoch is the broker epoch of the last process if it stopped cleanly, or -1.
	PreviousEpoch int64
	Log           *zap.Logger
	// Fatal is called if the broker cannot go on after Start has succeeded.
	Fatal func(error)
}

// Member is a broker's membership of the cluster. Its methods are safe for concurrent use.
type Member struct {
	options Options
	epoch   atomic.Int64
	applied atomic.Pointer[progress]
	// report asks for a heartbeat ahead of its time.
	report chan struct{}

	// life ends with Close or with a failure, which is then its cause.
	life    context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup
}

// progress is the last image that the broker has applied.
type progress struct {
	index    uint64
	unfenced bool
	replaced chan struct{}
}

var errClosed = kafka.BrokerNotAvailable.Errorf("The broker is stopping.")

// New returns a member that does nothing until Start.
func New(options Options) *Member {
	m := &Member{options: options, report: make(chan struct{}, 1)}
	m.life, m.end = context.WithCancelCause(context.Background())
	m.epoch.Store(kafka.NoEpoch)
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
// be called while Start runs.
func (m *Member) Close() error {
	m.end(errClosed)
	m.workers.Wait()
	return nil
}

// Forward has the controller carry out an admin request. It returns once this
// broker has applied the outcome, as have all others but the slow. Only ctx
// limits the wait, with kafka.RequestTimedOut. After an error the change may
// still take effect, and the caller must not modify the request.
func (m *Member) Forward(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	response, index, err := m.request(ctx, request)
	if err == nil {
		err = m.await(ctx, func(p *progress) bool { return p.index >= index })
	}
	switch {
	case err == nil:
		return response, nil
	case ctx.Err() != nil:
		return nil, kafka.RequestTimedOut.Errorf("The request's time ran out; the change may still take effect.")
	}
	return nil, err
}

// AllocateProducerIDs returns a block of producer ids that nobody else has had or will get.
func (m *Member) AllocateProducerIDs(ctx context.Context) (first int64, count int32, err error) {
	request := kmsg.NewPtrAllocateProducerIDsRequest()
	request.BrokerID, request.BrokerEpoch = m.options.Config.ID, m.Epoch()
	response, _, err := m.request(ctx, request)
	if err != nil {
		return 0, 0, err
	}
	block := response.(*kmsg.AllocateProducerIDsResponse)
	return block.ProducerIDStart, block.ProducerIDLen, kafka.ErrorFromWire(block.ErrorCode, nil)
}

// Request makes one attempt to have the controller decide on a request.
func (m *Member) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	response, _, err := m.options.Controller.Request(ctx, request)
	return response, err
}

// request waits out a change of controller.
func (m *Member) request(ctx context.Context, request kmsg.Request) (kmsg.Response, uint64, error) {
	for {
		response, index, err := m.options.Controller.Request(ctx, request)
		if !errors.Is(err, kafka.NotController) {
			return response, index, err
		}
		if err := m.pause(ctx); err != nil {
			return nil, 0, err
		}
	}
}

func (m *Member) pause(ctx context.Context) error {
	select {
	case <-time.After(retryPause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-m.life.Done():
		return context.Cause(m.life)
	}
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
		update, err := m.options.Controller.Follow(m.life, image.Index())
		if err != nil {
			if err := m.pause(m.life); err != nil {
				return err
			}
			continue
		}
		if image, err = image.Advance(update); err != nil {
			return err
		}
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
		m.publish(image.Index(), !self.Fenced)
	}
	return m.life.Err()
}

func (m *Member) publish(index uint64, unfenced bool) {
	before := m.applied.Swap(&progress{index, unfenced, make(chan struct{})})
	close(before.replaced)
	if before.unfenced && !unfenced {
		m.options.Log.Warn("the controller has fenced this broker; it leads nothing until a heartbeat gets through")
	}
	// Both unfencing and the answers to admin writes wait for this news.
	select {
	case m.report <- struct{}{}:
	default:
	}
}
