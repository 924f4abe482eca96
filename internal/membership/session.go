package membership

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// minHeartbeatsPerSession lets a few heartbeats be lost or late without harm.
const minHeartbeatsPerSession = 4

func (m *Member) register(ctx context.Context) error {
	request, err := m.registration()
	if err != nil {
		return err
	}
	node := m.options.Config
	// A predecessor with other directories holds the id until its session ends.
	for attempts := 2*node.BrokerSessionTimeout/retryPause + 1; ; attempts-- {
		response, _, err := m.request(ctx, request)
		if err != nil {
			return fmt.Errorf("register with the controller: %w", err)
		}
		registered := response.(*kmsg.BrokerRegistrationResponse)
		switch code := kafka.ErrorCode(registered.ErrorCode); {
		case code == kafka.None:
			m.epoch.Store(registered.BrokerEpoch)
			return nil
		case code != kafka.DuplicateBrokerRegistration || attempts == 0:
			return m.explainRefusal(code)
		}
		if err := m.pause(ctx); err != nil {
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
	r.BrokerID, r.ClusterID, r.IncarnationID, r.PreviousBrokerEpoch = o.Config.ID, o.ClusterID, incarnation, o.PreviousEpoch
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
		return fmt.Errorf("this broker belongs to cluster %q and its controller to another: %w", m.options.ClusterID, code)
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
	node := m.options.Config
	interval := min(node.BrokerHeartbeatInterval, node.BrokerSessionTimeout/minHeartbeatsPerSession)
	ticker := time.NewTicker(max(interval, time.Millisecond))
	defer ticker.Stop()
	for failures := 0; ; {
		select {
		case <-m.life.Done():
			return m.life.Err()
		case <-ticker.C:
		case <-m.report:
		}
		switch err := m.heartbeat(); {
		case err == nil:
			failures = 0
		case errors.Is(err, kafka.StaleBrokerEpoch), errors.Is(err, kafka.BrokerIDNotRegistered):
			return m.errReplaced()
		case errors.Is(err, kafka.StorageError) && m.applied.Load().index <= uint64(m.Epoch()):
			return fmt.Errorf("join the cluster: %w", err) // better than a start that hangs
		default:
			// One failure may be no more than a stall of this process.
			if failures++; failures == 2 && m.life.Err() == nil {
				m.options.Log.Warn("heartbeats are not getting through to the controller", zap.Error(err))
			}
		}
	}
}

func (m *Member) heartbeat() error {
	// Giving up at half a session leaves time for another try.
	ctx, cancel := context.WithTimeout(m.life, m.options.Config.BrokerSessionTimeout/2)
	defer cancel()
	request := kmsg.NewPtrBrokerHeartbeatRequest()
	request.BrokerID, request.BrokerEpoch = m.options.Config.ID, m.Epoch()
	request.CurrentMetadataOffset = int64(m.applied.Load().index)
	response, _, err := m.request(ctx, request)
	if err != nil {
		return err
	}
	return kafka.ErrorFromWire(response.(*kmsg.BrokerHeartbeatResponse).ErrorCode, nil)
}
