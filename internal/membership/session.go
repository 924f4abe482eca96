package membership

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/quorum"
)

// handOverInterval is how often a broker that is leaving asks whether it may.
const handOverInterval = 10 * time.Millisecond

// pulse is a heartbeat that was answered.
type pulse struct {
	at time.Time
	// released is the index at which the broker has nothing left to hand over, or 0.
	released uint64
}

func (m *Member) register(ctx context.Context) error {
	request, err := m.registration()
	if err != nil {
		return err
	}
	// A predecessor with other directories holds the id until its session
	// ends, and each new controller starts that session afresh.
	var asked *route
	for refusals := 0; ; refusals++ {
		response, err := m.insist(ctx, m.heartbeats, request)
		if err != nil {
			return fmt.Errorf("register with the controller: %w", err)
		}
		if r := m.route.Load(); r != asked {
			asked, refusals = r, 0
		}
		registered := response.(*kmsg.BrokerRegistrationResponse)
		switch code := kafka.ErrorCode(registered.ErrorCode); {
		case code == kafka.None:
			m.epoch.Store(registered.BrokerEpoch)
			return nil
		case code != kafka.DuplicateBrokerRegistration || time.Duration(refusals)*retryPause > 2*asked.Session:
			return m.explainRefusal(code)
		}
		if err := m.pause(ctx, asked); err != nil {
			return err
		}
	}
}

func (m *Member) registration() (*kmsg.BrokerRegistrationRequest, error) {
	incarnation, err := kafka.NewUUID(rand.Reader)
	if err != nil {
		return nil, err
	}
	o := m.options
	r := kmsg.NewPtrBrokerRegistrationRequest()
	r.Version = 3 // the first with PreviousBrokerEpoch
	r.BrokerID, r.ClusterID, r.IncarnationID, r.PreviousBrokerEpoch = o.Config.ID, m.quorum.ClusterID, incarnation, o.PreviousEpoch
	r.Features = []kmsg.BrokerRegistrationRequestFeature{
		{Name: metadata.LevelFeature, MinSupportedVersion: metadata.MinLevel, MaxSupportedVersion: metadata.MaxLevel},
	}
	if o.Config.Rack != "" {
		r.Rack = &o.Config.Rack
	}
	for _, e := range o.Endpoints {
		r.Listeners = append(r.Listeners, kmsg.BrokerRegistrationRequestListener{
			Name: e.Listener, Host: e.Host, Port: uint16(e.Port), SecurityProtocol: e.SecurityProtocol,
		})
	}
	for _, id := range o.DirIDs {
		r.LogDirs = append(r.LogDirs, id)
	}
	return r, nil
}

func (m *Member) explainRefusal(code kafka.ErrorCode) error {
	switch code {
	case kafka.DuplicateBrokerRegistration:
		return fmt.Errorf("another live broker has node.id %d; give each node its own: %w", m.options.Config.ID, code)
	case kafka.InconsistentClusterID:
		return fmt.Errorf("this broker belongs to cluster %q and its controller to another: %w", m.quorum.ClusterID, code)
	case kafka.UnsupportedVersion:
		return fmt.Errorf("the cluster's metadata is not at one of this release's format levels, %d to %d; run the release that the cluster does: %w",
			metadata.MinLevel, metadata.MaxLevel, code)
	}
	return fmt.Errorf("the controller refused to register this broker: %w", code)
}

func (m *Member) errReplaced() error {
	return fmt.Errorf("the registration of node.id %d now belongs to another process, or to none", m.options.Config.ID)
}

// keepAlive returns only when the member's life ends or must end.
func (m *Member) keepAlive() error {
	var failingSince time.Time
	for warned := false; m.life.Err() == nil; {
		r := m.route.Load()
		switch err := m.heartbeat(r); {
		case err == nil:
			failingSince, warned = time.Time{}, false
			m.rest(r)
		case errors.Is(err, kafka.StaleBrokerEpoch), errors.Is(err, kafka.BrokerIDNotRegistered):
			return m.errReplaced()
		case errors.Is(err, kafka.StorageError) && m.applied.Load().index <= uint64(m.Epoch()):
			return fmt.Errorf("join the cluster: %w", err) // better than a start that hangs
		case failingSince.IsZero():
			failingSince = time.Now() // no pause, as a broken connection has cut the session short
		default:
			if !warned && time.Since(failingSince) >= m.session(r) {
				warned = true
				m.options.Log.Warn("heartbeats are not getting through to the controller", zap.Int32("controller", r.NodeID), zap.Error(err))
			}
			_ = m.pause(m.life, r) // the loop's condition sees the end of life
		}
	}
	return m.life.Err()
}

func (m *Member) heartbeat(r *route) error {
	request := kmsg.NewPtrBrokerHeartbeatRequest()
	request.BrokerID, request.BrokerEpoch, request.WantShutdown = m.options.Config.ID, m.Epoch(), m.leaving.Load()
	request.CurrentMetadataOffset = int64(m.applied.Load().index)
	// Giving up at half a session leaves time for another try.
	return m.try(m.life, r, m.heartbeats, m.session(r)/2, func(ctx context.Context, c controller) error {
		response, index, err := c.Request(ctx, request)
		if err != nil {
			return err
		}
		if int64(index) < request.BrokerEpoch {
			return kafka.NotController // deposed before this broker registered, and yet to learn of it
		}
		answer := response.(*kmsg.BrokerHeartbeatResponse)
		if err := kafka.ErrorFromWire(answer.ErrorCode, nil); err != nil {
			return err
		}
		if !answer.ShouldShutdown {
			index = 0
		}
		m.answered.Store(&pulse{time.Now(), index})
		return nil
	})
}

// rest waits until the next heartbeat is due. That is at once when there is
// news to report, a new controller, or a broken connection.
func (m *Member) rest(r *route) {
	interval := max(min(m.options.Config.BrokerHeartbeatInterval, m.session(r)/quorum.HeartbeatsPerSession), time.Millisecond)
	if m.leaving.Load() {
		interval = min(interval, handOverInterval)
	}
	ctx, cancel := context.WithTimeout(r.current, interval)
	defer cancel()
	var watcher sync.WaitGroup
	if r.Address != "" {
		watcher.Go(func() {
			defer cancel()
			_ = m.reach(ctx, r, m.heartbeats, func(c controller) error { c.(*quorum.Client).Watch(ctx); return nil })
		})
	}
	select {
	case <-m.report:
		cancel()
	case <-ctx.Done():
	}
	watcher.Wait()
}

// Ready returns nil while the controller answers this broker, and otherwise says what it awaits.
func (m *Member) Ready() error {
	if awaited := m.awaited.Load(); awaited != nil {
		return errors.New("waiting for an active controller among " + *awaited)
	}
	last, r := m.answered.Load(), m.route.Load()
	switch {
	case last == nil:
		return errors.New("the broker has yet to register")
	case time.Since(last.at) > m.session(r):
		return fmt.Errorf("the controller, node %d, is not answering heartbeats", r.NodeID)
	case !m.applied.Load().unfenced:
		return errors.New("the broker is fenced")
	}
	return nil
}

// HandOver has the controller move leadership away from this broker, and
// returns once the broker has applied that. It gives up when ctx ends, or when
// no controller has answered for a session, as when a whole cluster stops.
func (m *Member) HandOver(ctx context.Context) error {
	if m.applied.Load().alone && m.options.Config.IsSole() {
		return nil // a lone node goes on where it stopped
	}
	m.leaving.Store(true)
	signal(m.report)
	check := time.NewTicker(handOverInterval / 2)
	defer check.Stop()
	for {
		last := m.answered.Load()
		switch {
		case last == nil || time.Since(last.at) > m.session(m.route.Load()):
			return errors.New("no controller answers")
		case last.released > 0:
			return m.await(ctx, func(p *progress) bool { return p.index >= last.released })
		}
		select {
		case <-check.C:
		case <-ctx.Done():
			return ctx.Err()
		case <-m.life.Done():
			return context.Cause(m.life)
		}
	}
}
