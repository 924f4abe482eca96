// Package isr is what a partition's leader knows of its followers: how far each
// has come, how far the high watermark may go, and who should leave or join the
// in-sync replicas. It has no clock, lock or I/O.
//
// It promises that every replica which the controller might count as in sync
// holds every record below the high watermark. Only the controller changes that
// set. The tracker proposes, and learns the outcome from the metadata.
package isr

import (
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Assignment is the controller's word on a partition.
type Assignment struct {
	Replicas       []Replica
	ISR            []int32
	PartitionEpoch int32
	MinISR         int
}

// Replica is a broker as it is registered.
type Replica struct {
	ID          int32
	BrokerEpoch int64
	Rack        string
	// Active means neither fenced nor shutting down.
	Active bool
}

// Tracker serves one leader epoch.
type Tracker struct {
	leader Replica
	// epochStart is where the leader's log ended when the epoch began.
	epochStart int64
	maxLag     time.Duration
	// beganAlone means that the leader may have been elected from outside the ISR.
	beganAlone     bool
	inheritedStart int64

	partitionEpoch int32
	minISR         int
	isr            []int32
	followers      []follower
	// proposed is the ISR that the controller was asked for, or nil. Until the
	// partition epoch moves, nobody can tell whether it will be granted.
	proposed []int32
	// withdrawn means that proposed is not to be sent again.
	withdrawn bool
}

type follower struct {
	Replica
	// end is its log end offset, or kafka.NoOffset before its first fetch.
	end int64
	// start and cleanedTo are what its last fetch said of its log, or 0.
	start, cleanedTo int64
	// inSync is set for members of the confirmed ISR and of the proposed one.
	inSync bool
	// closing is set for an outsider that keeps pace. The high watermark waits
	// for it, or under steady load it would never be reached.
	closing bool
	// caughtUp is the last time at which the leader had nothing that it has not since fetched.
	caughtUp time.Time
	// lastFetch is when it last fetched, and goal where the leader's log ended then.
	lastFetch time.Time
	goal      int64
}

// New starts an epoch. Each member of the ISR has maxLag from now to show up.
func New(leader int32, epochStart int64, maxLag time.Duration, a Assignment, now time.Time) *Tracker {
	t := &Tracker{leader: Replica{ID: leader}, epochStart: epochStart, maxLag: maxLag, partitionEpoch: a.PartitionEpoch}
	t.beganAlone = len(a.ISR) == 1
	t.Assign(a, now)
	return t
}

// Assign takes in newer metadata of the same leader epoch.
func (t *Tracker) Assign(a Assignment, now time.Time) {
	if a.PartitionEpoch != t.partitionEpoch {
		t.proposed, t.withdrawn = nil, false
	}
	t.partitionEpoch, t.minISR, t.isr = a.PartitionEpoch, a.MinISR, a.ISR

	var followers []follower
	for _, replica := range a.Replicas {
		if replica.ID == t.leader.ID {
			t.leader = replica
			continue
		}
		inSync := slices.Contains(t.isr, replica.ID) || slices.Contains(t.proposed, replica.ID)
		f := follower{end: kafka.NoOffset, goal: kafka.NoOffset}
		known := t.find(replica.ID)
		restarted := known != nil && known.BrokerEpoch != replica.BrokerEpoch
		// A new process may have lost its tail, and whoever left the ISR must prove itself anew.
		if known != nil && !restarted && (inSync || !known.inSync) {
			f = *known
		} else if inSync {
			f.caughtUp = now
		}
		f.Replica, f.inSync, f.closing = replica, inSync, f.closing && replica.Active
		if restarted && slices.Contains(t.proposed, replica.ID) {
			t.withdrawn = true // it rests on what the earlier process fetched
		}
		followers = append(followers, f)
	}
	t.followers = followers
}

func (t *Tracker) find(id int32) *follower {
	for i := range t.followers {
		if t.followers[i].ID == id {
			return &t.followers[i]
		}
	}
	return nil
}

// EpochStart is where the leader's log ended when the epoch began.
func (t *Tracker) EpochStart() int64 { return t.epochStart }

// InSync counts the confirmed ISR, the leader included.
func (t *Tracker) InSync() int { return len(t.isr) }

// UnderMinimum reports whether the confirmed ISR is too small to commit anything.
func (t *Tracker) UnderMinimum() bool { return len(t.isr) < t.minISR }

// Follows reports whether a broker is one of the partition's other replicas.
func (t *Tracker) Follows(id int32) bool { return t.find(id) != nil }

// Appending notes that the leader's log is about to grow from end. Idle
// partitions are left out of fetches, so this is when a follower's lag begins.
func (t *Tracker) Appending(end int64, now time.Time) {
	for i := range t.followers {
		if f := &t.followers[i]; f.end == end {
			f.caughtUp = now
		}
	}
}

// Fetch is a follower's claim to hold the leader's log up to End.
type Fetch struct {
	Follower    int32
	BrokerEpoch int64
	End         int64
	// Start is the follower's log start, and CleanedTo how far it has compacted.
	Start, CleanedTo int64
	// These are the leader's at that moment.
	LeaderStart, LeaderEnd, HighWatermark int64
}

// Outcome is what a fetch changed.
type Outcome struct {
	// Moved means that the follower's log end is now the fetch's.
	Moved bool
	// Trimmed means that its log start or its compaction has moved.
	Trimmed bool
	// InSync means that the follower has nothing more to prove until the log grows.
	InSync bool
	// Proposed means that there is a new Proposal.
	Proposed bool
}

// Fetched records a follower's progress, and proposes it for the ISR once it
// holds all that is committed. The new leader's own high watermark may trail
// its predecessor's, so that takes the start of the epoch too. It must also have
// dropped what the leader has, or its election would bring deleted records back.
func (t *Tracker) Fetched(fetch Fetch, now time.Time) Outcome {
	f := t.find(fetch.Follower)
	switch {
	case f == nil || f.BrokerEpoch != fetch.BrokerEpoch || f.BrokerEpoch == kafka.NoEpoch:
		return Outcome{}
	case f.inSync && fetch.End < f.end:
		return Outcome{InSync: true} // an abandoned request, overtaken by its successor
	}
	outcome := Outcome{Moved: fetch.End != f.end, Trimmed: fetch.Start != f.start || fetch.CleanedTo != f.cleanedTo}
	f.start, f.cleanedTo = fetch.Start, fetch.CleanedTo
	if t.beganAlone && f.end == kafka.NoOffset && fetch.HighWatermark <= t.epochStart {
		t.inheritedStart = max(t.inheritedStart, min(fetch.Start, t.epochStart))
	}
	// Under load nobody ever reaches the present end, so the last one seen counts too.
	keptPace := true
	switch {
	case fetch.End >= fetch.LeaderEnd:
		f.caughtUp = now
	case f.goal != kafka.NoOffset && fetch.End >= f.goal:
		if f.lastFetch.After(f.caughtUp) {
			f.caughtUp = f.lastFetch
		}
	default:
		keptPace = false
	}
	f.end, f.lastFetch, f.goal = fetch.End, now, fetch.LeaderEnd

	if !f.inSync && f.Active {
		f.closing = f.closing || keptPace
		if t.proposed == nil && f.end >= max(fetch.HighWatermark, t.epochStart) && f.start >= fetch.LeaderStart {
			f.inSync, f.closing, f.caughtUp = true, false, now
			t.proposed, outcome.Proposed = append(slices.Clone(t.isr), f.ID), true
		}
	}
	outcome.InSync = f.inSync
	return outcome
}

// Committed returns how far the high watermark may go, given the leader's own
// settled end, and the replica that stops it there. The offset is
// kafka.NoOffset while it must stand still.
func (t *Tracker) Committed(leaderEnd int64) (offset int64, slowest int32) {
	offset, slowest = leaderEnd, t.leader.ID
	if t.UnderMinimum() {
		// So those who leave the ISR from here on miss nothing, and may be elected.
		return kafka.NoOffset, slowest
	}
	for i := range t.followers {
		if f := &t.followers[i]; (f.inSync || f.closing) && f.end < offset {
			offset, slowest = f.end, f.ID
		}
	}
	return offset, slowest
}

// DropLaggards stops waiting for followers that have been behind for too long,
// and reports whether that takes a new Proposal.
func (t *Tracker) DropLaggards(leaderEnd int64, now time.Time) (proposed bool) {
	kept := t.isr
	for i := range t.followers {
		f := &t.followers[i]
		if f.end >= leaderEnd || now.Sub(f.caughtUp) <= t.maxLag {
			continue
		}
		f.closing = false
		if f.inSync {
			kept = slices.DeleteFunc(slices.Clone(kept), func(id int32) bool { return id == f.ID })
		}
	}
	if t.proposed != nil || len(kept) == len(t.isr) {
		return false
	}
	t.proposed = kept
	return true
}

// Nearest picks the replica that a consumer in rack should read offset from:
// the leader, unless only in-sync followers that hold the offset are in that rack.
func (t *Tracker) Nearest(rack string, offset int64) int32 {
	nearest, longest := t.leader.ID, offset-1
	if t.leader.Rack == rack {
		return nearest
	}
	for i := range t.followers {
		if f := &t.followers[i]; f.Rack == rack && f.Active && f.start <= offset && f.end > longest && slices.Contains(t.isr, f.ID) {
			nearest, longest = f.ID, f.end
		}
	}
	return nearest
}
