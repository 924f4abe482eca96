package membership

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/peer"
	"github.com/tidemark-broker/tidemark/internal/quorum"
)

const (
	// retryPause is the wait before asking the same controller again.
	retryPause = 50 * time.Millisecond
	// lateAnswerWait is how long a deposed controller may take over an answer
	// that no other can give.
	lateAnswerWait = time.Second
)

// route is where the active controller was last known to be.
type route struct {
	quorum.Leader
	// current ends when there is a newer route.
	current context.Context
	outdate context.CancelFunc
}

func (m *Member) setRoute(leader quorum.Leader) {
	old := m.route.Load()
	if old != nil && old.Leader == leader {
		return
	}
	r := &route{Leader: leader}
	r.current, r.outdate = context.WithCancel(m.life)
	m.route.Store(r)
	if old != nil {
		old.outdate()
	}
}

// session is the shorter of what this node's and the controller's settings say.
func (m *Member) session(r *route) time.Duration {
	return min(m.options.Config.BrokerSessionTimeout, r.Session)
}

// controller is the active controller, in this process or behind a connection.
type controller interface {
	Request(ctx context.Context, request kmsg.Request) (kmsg.Response, uint64, error)
	Follow(ctx context.Context, after uint64) (metadata.Update, error)
}

// lane holds the connections for one purpose. A connection answers in order,
// so a slow request of one kind must not share it with another kind.
type lane struct {
	purpose string
	// idle has a set of clients, by address, for each request that may be under way.
	idle chan map[string]*quorum.Client
}

func newLane(purpose string, width int) *lane {
	l := &lane{purpose, make(chan map[string]*quorum.Client, width)}
	for range width {
		l.idle <- map[string]*quorum.Client{}
	}
	return l
}

// close waits for the lane's users, and lets no other in.
func (l *lane) close() {
	for range cap(l.idle) {
		for _, client := range <-l.idle {
			client.Close()
		}
	}
}

// reach runs use on the controller that a route leads to.
func (m *Member) reach(ctx context.Context, r *route, l *lane, use func(controller) error) error {
	if r.Address == "" {
		return use(m.options.Voter)
	}
	var clients map[string]*quorum.Client
	select {
	case clients = <-l.idle:
		defer func() { l.idle <- clients }()
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", peer.ErrNotSent, ctx.Err())
	case <-r.current.Done():
		return kafka.NotController
	}
	if clients[r.Address] == nil {
		clients[r.Address] = quorum.NewClient(m.options.Dial, r.Address, m.options.Config.ID, l.purpose, m.quorum.ID)
	}
	err := use(clients[r.Address])
	if err != nil && r.current.Err() == nil {
		signal(m.doubt)
	}
	return err
}

// try makes one attempt at something that is safe to repeat, and abandons it
// as soon as there is a newer controller to ask.
func (m *Member) try(ctx context.Context, r *route, l *lane, timeout time.Duration, use func(context.Context, controller) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(r.current, cancel)()
	return m.reach(ctx, r, l, func(c controller) error { return use(ctx, c) })
}

// isVerdict tells a controller's own refusal from a failure to get its decision.
func isVerdict(err error) bool {
	code, ok := errors.AsType[kafka.ErrorCode](err)
	return ok && code != kafka.NotController && code != kafka.RequestTimedOut
}

// insist gets an answer to a request that is safe to repeat, through any change of controller.
func (m *Member) insist(ctx context.Context, l *lane, request kmsg.Request) (response kmsg.Response, err error) {
	for {
		r := m.route.Load()
		err = m.try(ctx, r, l, m.session(r), func(ctx context.Context, c controller) (err error) {
			response, _, err = c.Request(ctx, request)
			return err
		})
		if err == nil || isVerdict(err) {
			return response, err
		}
		if err := m.pause(ctx, r); err != nil {
			return nil, err
		}
	}
}

// submit gets a request decided at most once. A second decision could refuse
// what the first had done, so it tries again only when sure that there was none.
func (m *Member) submit(ctx context.Context, l *lane, request kmsg.Request) (response kmsg.Response, index uint64, err error) {
	for {
		r := m.route.Load()
		err = m.reach(ctx, r, l, func(c controller) (err error) {
			if err := m.confirm(ctx, r, c, request); err != nil {
				return err
			}
			ctx, cancel := m.outlast(ctx, r)
			defer cancel()
			response, index, err = c.Request(ctx, request)
			return err
		})
		switch {
		case err == nil || isVerdict(err):
			return response, index, err
		case !errors.Is(err, kafka.NotController) && !errors.Is(err, peer.ErrNotSent):
			return nil, 0, quorum.ErrUndecided
		}
		if err := m.pause(ctx, r); err != nil {
			return nil, 0, err
		}
	}
}

// confirm makes sure that a controller is there before it is sent a request
// that cannot be repeated. A connection may have been dead for long.
func (m *Member) confirm(ctx context.Context, r *route, c controller, request kmsg.Request) error {
	client, remote := c.(*quorum.Client)
	if !remote {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, m.session(r)/2)
	defer cancel()
	defer context.AfterFunc(r.current, cancel)()
	status, err := client.Status(ctx)
	if err != nil {
		return fmt.Errorf("%w: %w", peer.ErrNotSent, err)
	}
	return status.CheckServes(request)
}

// outlast returns a context that ends a little after the route does, or with the member.
func (m *Member) outlast(ctx context.Context, r *route) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(r.current, func() {
		defer cancel()
		select {
		case <-time.After(lateAnswerWait):
		case <-ctx.Done():
		case <-m.life.Done():
		}
	})
	return ctx, func() { stop(); cancel() }
}

// pause waits before another attempt, but not past news of another controller.
func (m *Member) pause(ctx context.Context, tried *route) error {
	select {
	case <-time.After(retryPause):
	case <-tried.current.Done():
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return context.Cause(m.life)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
