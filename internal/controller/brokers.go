package controller

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// session is what this controller has heard from a broker. It counts ticks and
// not time, so a controller that was stalled blames nobody for the silence.
type session struct {
	silentTicks int
	applied     uint64
}

// Tick ages every session, and fences the brokers whose sessions end.
func (c *Controller) Tick() (*metadata.Entry, error) {
	var silent []*metadata.Broker
	for _, broker := range c.working.Brokers() {
		s := c.sessions[broker.ID]
		if s == nil {
			continue
		}
		if s.silentTicks++; s.silentTicks > c.settings.SessionTicks {
			delete(c.sessions, broker.ID)
			if !broker.Fenced {
				silent = append(silent, broker)
			}
		}
	}
	d := newDraft(c.working)
	// All are fenced before any election, so that none of them wins one.
	for _, broker := range silent {
		d.setFenced(broker, true)
	}
	for _, broker := range silent {
		d.withdraw(broker.ID, true)
	}
	return c.adopt(d)
}

// Suspect takes evidence that a broker is dead, and cuts what is left of its
// session to ShortSessionTicks. A heartbeat restores it.
func (c *Controller) Suspect(brokerID int32) {
	if s := c.sessions[brokerID]; s != nil {
		s.silentTicks = max(s.silentTicks, c.settings.SessionTicks-c.settings.ShortSessionTicks)
	}
}

// AppliedByAll is the highest index that every unfenced broker has reported as applied.
func (c *Controller) AppliedByAll() uint64 {
	least := uint64(math.MaxUint64)
	for id, s := range c.sessions {
		if broker := c.working.Broker(id); broker != nil && !broker.Fenced {
			least = min(least, s.applied)
		}
	}
	return min(least, c.working.Index())
}

func (c *Controller) register(d *draft, r *kmsg.BrokerRegistrationRequest) kmsg.Response {
	response := kmsg.NewPtrBrokerRegistrationResponse()
	broker := newBroker(r, int64(d.index))
	previous := d.image.Broker(broker.ID)
	refusal := kafka.None
	switch level := d.image.Level(); {
	case r.ClusterID != d.image.ClusterID():
		refusal = kafka.InconsistentClusterID
	case broker.ID < 0:
		refusal = kafka.InvalidRegistration
	case level < broker.MinLevel || level > broker.MaxLevel:
		refusal = kafka.UnsupportedVersion
	case previous != nil && previous.Incarnation == broker.Incarnation:
		response.BrokerEpoch = previous.Epoch // the first answer was lost
	case previous != nil && c.sessions[broker.ID] != nil && !shareDirectory(previous, broker):
		refusal = kafka.DuplicateBrokerRegistration
	default:
		d.add(broker)
		if previous != nil {
			d.withdraw(broker.ID, r.PreviousBrokerEpoch == previous.Epoch)
		}
		c.sessions[broker.ID] = new(session)
		response.BrokerEpoch = broker.Epoch
	}
	response.ErrorCode = int16(refusal)
	return response
}

// shareDirectory proves the earlier process dead, as the later holds its lock.
func shareDirectory(earlier, later *metadata.Broker) bool {
	return slices.ContainsFunc(later.Dirs, func(id kafka.UUID) bool { return slices.Contains(earlier.Dirs, id) })
}

func newBroker(r *kmsg.BrokerRegistrationRequest, epoch int64) *metadata.Broker {
	broker := &metadata.Broker{ID: r.BrokerID, Epoch: epoch, Incarnation: r.IncarnationID, Fenced: true}
	if r.Rack != nil {
		broker.Rack = *r.Rack
	}
	for _, l := range r.Listeners {
		endpoint := metadata.Endpoint{Listener: l.Name, Host: l.Host, Port: int32(l.Port), SecurityProtocol: l.SecurityProtocol}
		broker.Endpoints = append(broker.Endpoints, endpoint)
	}
	for _, id := range r.LogDirs {
		broker.Dirs = append(broker.Dirs, id)
	}
	for _, feature := range r.Features {
		if feature.Name == metadata.LevelFeature {
			broker.MinLevel, broker.MaxLevel = feature.MinSupportedVersion, feature.MaxSupportedVersion
		}
	}
	return broker
}

func (c *Controller) heartbeat(d *draft, r *kmsg.BrokerHeartbeatRequest) kmsg.Response {
	response := kmsg.NewPtrBrokerHeartbeatResponse()
	broker, err := registration(d.image, r.BrokerID, r.BrokerEpoch)
	if err != nil {
		response.ErrorCode = kafka.WireCode(err)
		return response
	}
	c.sessions[broker.ID] = &session{applied: uint64(max(r.CurrentMetadataOffset, 0))}
	// The epoch is the index of the registration, so this much includes it.
	response.IsCaughtUp = r.CurrentMetadataOffset >= broker.Epoch
	if broker.Fenced && response.IsCaughtUp {
		d.setFenced(broker, false)
		d.electWhereLeaderless()
	}
	response.IsFenced = d.image.Broker(broker.ID).Fenced
	return response
}

// registration finds the broker that a request comes from.
func registration(image *metadata.Image, id int32, epoch int64) (*metadata.Broker, error) {
	switch broker := image.Broker(id); {
	case broker == nil:
		return nil, kafka.BrokerIDNotRegistered
	case broker.Epoch != epoch:
		return nil, kafka.StaleBrokerEpoch
	default:
		return broker, nil
	}
}

func (d *draft) setFenced(broker *metadata.Broker, fenced bool) {
	changed := *broker
	changed.Fenced = fenced
	d.add(&changed)
}
