package quorum

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/tidemark-broker/tidemark/internal/metadata"
)

const (
	// Every wait of the driver is counted in ticks.
	tickInterval = 50 * time.Millisecond
	// An election timeout holds heartbeatsPerElection of Raft's heartbeats, within these bounds.
	heartbeatsPerElection                = 5
	minHeartbeatTicks, maxHeartbeatTicks = 2, 4
	// lateHeartbeatTicks is how long a follower waits beyond a heartbeat's time before it takes notice.
	lateHeartbeatTicks = 2
	// loneStride is the most ticks that a node with nobody to watch sleeps through.
	loneStride = 10
)

func ticksIn(duration time.Duration) int { return int((duration + tickInterval - 1) / tickInterval) }

func heartbeatTicksFor(timeoutTicks int) int {
	return min(max(timeoutTicks/heartbeatsPerElection, minHeartbeatTicks), maxHeartbeatTicks)
}

// metronome counts ticks without waking for each, as waking is most of what an idle node costs.
// Ticks beyond those that it meant to sleep through are dropped, so a stalled node blames nobody
// for the silence.
type metronome struct {
	alarm *time.Timer
	// counted is the time of the last tick that was taken or dropped.
	counted, wakeAt time.Time
	stride          int
}

func newMetronome() *metronome {
	now := time.Now()
	return &metronome{alarm: time.NewTimer(tickInterval), counted: now, wakeAt: now.Add(tickInterval), stride: 1}
}

// sleepFor sets the alarm to stride ticks after the last one.
func (m *metronome) sleepFor(stride int) {
	m.stride = stride
	if at := m.counted.Add(tickInterval * time.Duration(stride)); !at.Equal(m.wakeAt) {
		m.wakeAt = at
		m.alarm.Reset(time.Until(at))
	}
}

// due returns how many ticks to take now.
func (m *metronome) due() int {
	passed := int(time.Since(m.counted) / tickInterval)
	m.counted = m.counted.Add(tickInterval * time.Duration(passed))
	return min(passed, m.stride)
}

// stride is how many ticks may pass before one of them has something to do.
func (d *driver) stride() int {
	others := func(b *metadata.Broker) bool { return b.ID != d.self.NodeID }
	if len(d.links()) == 0 && !slices.ContainsFunc(d.image.Brokers(), others) {
		return max(1, min(loneStride, ticksIn(d.Config.BrokerSessionTimeout)/HeartbeatsPerSession))
	}
	leader := d.raft.BasicStatus().Lead
	switch {
	case leader == raft.None || !d.mayLead() || d.change != nil:
		return 1
	case leader != d.self.RaftID:
		return max(1, d.heartbeatTicks+lateHeartbeatTicks-d.watch.leaderSilence)
	case d.controller == nil || d.lostVoters() > 0:
		return 1
	}
	return max(1, min(d.heartbeatTicks-d.sinceHeartbeat%d.heartbeatTicks, d.controller.CalmTicks()))
}

// catchUp takes the ticks that have come due. That comes before each event,
// so that silence from before a message is not counted after it.
func (d *driver) catchUp(ticks int) error {
	for range ticks {
		if err := d.tick(); err != nil {
			return err
		}
		if err := d.settle(); err != nil {
			return err
		}
	}
	return nil
}

func (d *driver) tick() error {
	d.sinceHeartbeat++
	d.store.retryIn = max(d.store.retryIn-1, 0)
	d.expireChange()
	if err := d.tickWatch(); err != nil {
		return err
	}
	if d.isLeader() || d.mayLead() {
		d.raft.Tick()
	}
	if d.controller == nil || !d.mayLead() || d.isBacklogged() || d.isCutOff() {
		return nil // heartbeats are not being taken or cannot arrive, so silence proves nothing
	}
	d.suspectLostVoters()
	entry, err := d.controller.Tick()
	d.propose(entry)
	return err
}
