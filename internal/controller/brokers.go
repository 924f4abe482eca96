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
	// handedOver is an index by which a broker that is shutting down had given
	// up all that it could, or 0.
	handedOver uint64
}

// endSilentSessions ages every session, and fences the brokers whose sessions end.
func (c *Controller) endSilentSessions(d *draft) {
	var silent []int32
	for _, broker := range c.working.Brokers() {
		s := c.sessions[broker.ID]
		if s == nil {
			continue
		}
		if s.silentTicks++; s.silentTicks > c.settings.SessionTicks {
			delete(c.sessions, broker.ID)
			if !broker.Fenced {
				silent = append(silent, broker.ID)
				d.announce(BrokerFenced, broker.ID)
			}
		}
	}
	if len(silent) > 0 {
		c.fence(d, silent...)
	}
}

// fence takes brokers out together, so that none of them wins an election.
func (c *Controller) fence(d *draft, ids ...int32) {
	for _, id := range ids {
		d.changeBroker(id, func(b *metadata.Broker) { b.Fenced = true })
	}
	d.changePartitions(func(p *partition) {
		p.leaveISR(ids...)
		c.settle(p)
	})
}

// Suspect takes evidence that a broker is dead, and cuts what is left of its
// session to ShortSessionTicks. A heartbeat restores it.
func (c *Controller) Suspect(brokerID int32) {
	if s := c.sessions[brokerID]; s != nil {
		s.silentTicks = max(s.silentTicks, c.settings.SessionTicks-c.settings.ShortSessionTicks)
	}
}

// CalmTicks is how many ticks may pass before the next ones should each come on time:
// those of a session's last ShortSessionTicks, or of an election that waits.
func (c *Controller) CalmTicks() int {
	if len(c.recoveryDeadlines) > 0 {
		return 0
	}
	longestSilence := 0
	for _, s := range c.sessions {
		longestSilence = max(longestSilence, s.silentTicks)
	}
	return max(0, c.settings.SessionTicks-c.settings.ShortSessionTicks-longestSilence)
}

// AppliedByAll is the highest index that every unfenced broker has reported as applied.
func (c *Controller) AppliedByAll() uint64 {
	return min(c.appliedByOthers(kafka.NoNode), c.working.Index())
}

func (c *Controller) appliedByOthers(except int32) uint64 {
	least := uint64(math.MaxUint64)
	for id, s := range c.sessions {
		if broker := c.working.Broker(id); id != except && broker != nil && !broker.Fenced {
			least = min(least, s.applied)
		}
	}
	return least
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
			c.succeed(d, previous, broker, r.PreviousBrokerEpoch)
		}
		c.sessions[broker.ID] = new(session)
		response.BrokerEpoch = broker.Epoch
	}
	response.ErrorCode = int16(refusal)
	return response
}

// succeed ends the roles of a broker's earlier process. The later one starts
// fenced, so whatever it comes to lead, it leads in a new epoch.
func (c *Controller) succeed(d *draft, earlier, later *metadata.Broker, stoppedCleanlyAt int64) {
	// The directories that remain can prove a clean stop while another is gone.
	wiped := slices.ContainsFunc(earlier.Dirs, func(id kafka.UUID) bool { return !slices.Contains(later.Dirs, id) })
	intact := !wiped && stoppedCleanlyAt == earlier.Epoch
	if !intact {
		d.announce(UncleanRestart, later.ID)
	}
	d.changePartitions(func(p *partition) {
		if p.leaveISR(later.ID); !intact {
			p.distrust(later.ID, wiped)
		}
		c.settle(p)
	})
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
	s := c.sessions[broker.ID]
	if s == nil {
		s = new(session)
		c.sessions[broker.ID] = s
	}
	s.silentTicks, s.applied = 0, uint64(max(r.CurrentMetadataOffset, 0))
	// The epoch is the index of the registration, so this much includes it.
	response.IsCaughtUp = r.CurrentMetadataOffset >= broker.Epoch
	switch {
	case r.WantShutdown || broker.ShuttingDown:
		response.ShouldShutdown = c.shutDown(d, broker, s)
	case broker.Fenced && response.IsCaughtUp && !r.WantFence:
		d.changeBroker(broker.ID, func(b *metadata.Broker) { b.Fenced = false })
		d.changePartitions(c.settle)
	}
	response.IsFenced = d.image.Broker(broker.ID).Fenced
	return response
}

// shutDown takes a controlled shutdown as far as it can go, and reports whether
// the broker may stop. What no other replica can take, it leads to the last;
// then it is fenced, and only a new registration undoes that.
func (c *Controller) shutDown(d *draft, broker *metadata.Broker, s *session) bool {
	if !broker.ShuttingDown {
		d.changeBroker(broker.ID, func(b *metadata.Broker) { b.ShuttingDown = true })
		d.announce(BrokerShuttingDown, broker.ID)
		d.changePartitions(func(p *partition) {
			if p.Leader != broker.ID {
				p.leaveISR(broker.ID)
			}
			c.settle(p)
		})
	}
	if broker.Fenced {
		return true
	}
	if s.handedOver == 0 {
		s.handedOver = d.image.Index()
	}
	if c.appliedByOthers(broker.ID) < s.handedOver {
		return false
	}
	c.fence(d, broker.ID)
	d.announce(BrokerStopped, broker.ID)
	return true
}

// unregister forgets a broker. It stays among its partitions' replicas until
// they are reassigned, but no election waits for it.
func (c *Controller) unregister(d *draft, r *kmsg.UnregisterBrokerRequest) kmsg.Response {
	if d.image.Broker(r.BrokerID) == nil {
		return RefuseUnregisterBroker(r, kafka.BrokerIDNotRegistered.Errorf("Broker %d is not registered.", r.BrokerID))
	}
	d.add(&metadata.UnregisterBroker{ID: r.BrokerID})
	d.announce(BrokerUnregistered, r.BrokerID)
	delete(c.sessions, r.BrokerID)
	d.changePartitions(func(p *partition) {
		p.leaveISR(r.BrokerID)
		p.distrust(r.BrokerID, true)
		c.settle(p)
	})
	return kmsg.NewPtrUnregisterBrokerResponse()
}

// RefuseUnregisterBroker answers a request with err.
func RefuseUnregisterBroker(r *kmsg.UnregisterBrokerRequest, err error) *kmsg.UnregisterBrokerResponse {
	return &kmsg.UnregisterBrokerResponse{Version: r.Version, ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err)}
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

func (d *draft) changeBroker(id int32, change func(*metadata.Broker)) {
	changed := *d.image.Broker(id)
	change(&changed)
	d.add(&changed)
}
