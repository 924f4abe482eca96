package partition

import (
	"time"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/isr"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// leadership is this broker's state for one epoch as leader. A leader never
// truncates, so positions stay good for that long.
type leadership struct {
	*isr.Tracker
	// committed is the position of the high watermark.
	committed commitlog.Position
	// followerEnds holds the positions of the offsets that the tracker knows,
	// so that moving the high watermark takes no lookup in the log.
	followerEnds map[int32]commitlog.Position
}

// takeLead needs appendMu.
func (p *Partition) takeLead(epoch int32, assignment isr.Assignment) (*leadership, error) {
	if err := p.log.BeginEpoch(epoch); err != nil {
		return nil, err
	}
	end := p.log.End().Offset
	// Whoever wrote in earlier epochs may have left without the sync that it owed.
	if err := p.settle(end); err != nil {
		return nil, err
	}
	lead := &leadership{Tracker: isr.New(p.self, end, p.maxLag, assignment, time.Now())}
	if p.role.lead != nil {
		return lead, nil // its mark may still move, and is taken over under mu
	}
	var err error
	if lead.committed, err = p.log.Locate(p.highWatermark); err != nil {
		return nil, err
	}
	return lead, nil
}

// advanceHighWatermark needs mu, and does nothing unless this broker leads.
func (p *Partition) advanceHighWatermark() {
	lead := p.role.lead
	if lead == nil {
		return
	}
	position := p.log.Settled()
	offset, slowest := lead.Committed(position.Offset)
	if start := min(lead.InheritedStart(), max(offset, p.highWatermark)); start > 0 && start > p.log.StartOffset() {
		p.log.AdvanceStart(start)
		p.notifyAll()
	}
	if offset <= p.highWatermark {
		return
	}
	if slowest != p.self {
		position = lead.followerEnds[slowest]
	}
	lead.committed = position
	p.setHighWatermark(offset)
}

// Follower names the process that a replica's fetch comes from.
type Follower struct {
	ID          int32
	BrokerEpoch int64
}

// ViewFor returns the whole log, for one of its other replicas to copy.
func (p *Partition) ViewFor(follower Follower, leaderEpoch int32) (View, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	view, err := p.leaderView(leaderEpoch)
	switch {
	case err != nil:
		return View{}, err
	case p.role.lead.Follows(follower.ID):
		view.limit, view.forFollower = p.log.End(), true
		if view.highWatermark < view.epochStart {
			// A follower counts on every marker below it, and after a restart this
			// broker does not know which of them lie above the high watermark.
			view.lastStable = view.start
		}
		return view, nil
	case leaderEpoch != kafka.NoEpoch:
		// It may have heard of its assignment before this broker has.
		return View{}, kafka.UnknownLeaderEpoch
	}
	return View{}, kafka.NotLeaderOrFollower
}

// Progress is what a follower's fetch says of its log.
type Progress struct {
	Start, End, CleanedTo int64
	// Position is where End lies in the leader's log. Its offset is lower inside
	// a batch, and higher in a gap.
	Position commitlog.Position
}

// Reached records a follower's progress, and brings the view up to date with
// what that changes. It reports whether the follower counts as in sync; one
// that does not should be reported again with each fetch.
func (p *Partition) Reached(follower Follower, view *View, progress Progress) (inSync bool) {
	now := time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.role.leadsIn(view.LeaderEpoch) {
		return false
	}
	lead := p.role.lead
	outcome := lead.Fetched(isr.Fetch{
		Follower: follower.ID, BrokerEpoch: follower.BrokerEpoch,
		End: min(progress.End, progress.Position.Offset), Start: progress.Start, CleanedTo: progress.CleanedTo,
		LeaderStart: p.log.StartOffset(), LeaderEnd: view.limit.Offset, HighWatermark: p.highWatermark,
	}, now)
	if outcome.Moved {
		if lead.followerEnds == nil {
			lead.followerEnds = map[int32]commitlog.Position{}
		}
		lead.followerEnds[follower.ID] = progress.Position
		p.advanceHighWatermark()
	}
	if outcome.Trimmed {
		p.advanceCleanedByAll()
		p.notifyWatchers()
	}
	if outcome.Proposed {
		p.proposals.add(p)
	}
	view.highWatermark, view.cleanedByAll = p.highWatermark, p.cleanedByAll
	return outcome.InSync
}

func (p *Partition) dropLaggards(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.role.lead == nil {
		return
	}
	if p.role.lead.DropLaggards(p.log.End().Offset, now) {
		p.proposals.add(p)
	}
	p.advanceHighWatermark()
}

// NearerReplica names a follower from which a consumer in rack should read
// offset, or gives kafka.NoNode if this broker is as good.
func (p *Partition) NearerReplica(rack string, offset int64) int32 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.role.lead == nil {
		return kafka.NoNode
	}
	if nearest := p.role.lead.Nearest(rack, offset); nearest != p.self {
		return nearest
	}
	return kafka.NoNode
}
