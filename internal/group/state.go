// Package group holds the consumer groups and committed offsets of one
// partition of __consumer_offsets, and the records that store them.
//
// A State has no clock, goroutine or lock. Time comes in as an argument, and
// records and replies go out through a Sink. Whatever is stored changes only
// after the Sink has taken its record, and through the function that replay
// uses, so replaying the records gives the live state. A rebalance under way is
// not stored: replay gives the group as it was when last stable or empty. What
// replay gives depends only on the last record of each key, so compaction does
// not change it.
//
// A group is classic, where the members elect a leader who assigns, or a consumer
// group of KIP-848, where the broker does. All of a consumer group is stored but
// its deadlines. A group keeps its offsets when it changes from one to the other.
package group

import (
	"container/list"
	"io"
	"iter"
	"time"

	"github.com/tidemark-broker/tidemark/internal/alarm"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// Settings are the broker's limits on groups.
type Settings struct {
	InitialRebalanceDelay  time.Duration
	MinSessionTimeout      time.Duration
	MaxSessionTimeout      time.Duration
	MaxMembers             int
	MaxOffsetMetadataChars int
	OffsetsRetention       time.Duration
	// RetentionCheckInterval is how often offsets and groups expire. Zero means never.
	RetentionCheckInterval time.Duration
	Consumer               ConsumerSettings
}

// Topics finds the topics that exist.
type Topics interface {
	// Topic and TopicByID give nil for any other.
	Topic(name string) *metadata.Topic
	TopicByID(id kafka.UUID) *metadata.Topic
	Topics() iter.Seq[*metadata.Topic]
	// Version changes after a topic was created, deleted or given more partitions.
	Version() uint64
}

// Sink takes what a State produces.
type Sink interface {
	// Append takes a whole batch or refuses it, with kafka.MessageTooLarge if
	// its size is the cause. It does not keep the bytes.
	Append(batch record.Batch) error
	// BatchLimits gives the size up to which a batch is sure to fit, and the size
	// beyond which it is sure not to. They differ when batches are compressed.
	BatchLimits() (safe, most int)
	// Answer is called exactly once for each ticket given to Join or Sync, unless
	// the State is discarded first. Tickets are never 0.
	Answer(ticket uint64, reply Reply)
}

// Reply answers a Join or a Sync. Its byte slices are never changed.
type Reply struct {
	Err          error
	ProtocolType string
	Protocol     string

	// MemberID is set by Join, also when it refuses.
	MemberID   string
	Generation int32
	Leader     string
	// Members is for the leader alone.
	Members []Member
	// SkipAssignment tells a leader that the assignment stands.
	SkipAssignment bool

	// Assignment is set by Sync.
	Assignment []byte
}

// Rebalance reports that a classic group began a new generation, or that a
// consumer group got the target for an epoch.
type Rebalance struct {
	Group      string
	Generation int32
	Members    int
	Protocol   string
	Cause      Cause
	Took       time.Duration
}

// Cause says why a rebalance started.
type Cause struct {
	// Event is one of a few fixed phrases.
	Event string
	// Member is the one that the event concerns, and Reason is its own account.
	Member, Reason string
}

// Options are what a State needs from outside.
type Options struct {
	Settings Settings
	Topics   Topics
	Sink     Sink
	Memory   *Memory
	// Timing gives a consumer group's settings as they are at present.
	Timing func(groupID string) Timing
	// Random is the source of member ids.
	Random     io.Reader
	Rebalanced func(Rebalance)
	Expired    func(Expiry)
}

// State is the groups of one partition. Replay fills it, Start ends the replay,
// and only then may the other methods be called, one at a time.
type State struct {
	settings   Settings
	topics     Topics
	sink       Sink
	memory     share
	timing     func(groupID string) Timing
	random     io.Reader
	rebalanced func(Rebalance)
	expired    func(Expiry)

	groups map[string]*group
	// offsetTopics names every topic that has an offset, committed or staged, and some that had.
	offsetTopics map[string]bool
	// transactions holds the open ones, by producer id.
	transactions map[int64]transaction
	alarms       alarm.Queue[*group]
	// sweepAt is when to try again to delete the offsets of deleted topics.
	sweepAt time.Time
	// checkAt is when the next retention check, or the next step of this one, is due.
	checkAt time.Time
	// expiring names the groups that the check under way has yet to deal with.
	expiring []string

	// invitations holds every *invitation, oldest first.
	invitations     list.List
	invitationBytes int

	batch      record.Builder
	key, value []byte
}

// NewState returns a State without groups.
func NewState(options Options) *State {
	return &State{
		settings:   options.Settings,
		topics:     options.Topics,
		sink:       options.Sink,
		memory:     share{Memory: options.Memory},
		timing:     options.Timing,
		random:     options.Random,
		rebalanced: options.Rebalanced,
		expired:    options.Expired,
		groups:     map[string]*group{},

		offsetTopics: map[string]bool{},
		transactions: map[int64]transaction{},
	}
}

// Start begins every session afresh, and deletes the offsets of topics that
// were deleted while nobody held this state.
func (s *State) Start(now time.Time) {
	for _, g := range s.groups {
		if g.consumer != nil {
			s.startConsumers(now, g)
		}
		for _, m := range g.members {
			s.renew(now, g, m)
		}
		if len(g.members) > s.settings.MaxMembers {
			s.beginRebalance(now, g, Cause{Event: "the group is larger than group.max.size"})
		} else if len(g.members) > 0 && g.leader == "" {
			s.beginRebalance(now, g, Cause{Event: "the group became classic"})
		}
	}
	s.DeleteStaleOffsets(now)
	// After a long outage, clients get one interval to come back and commit.
	s.scheduleRetentionCheck(now)
}

// Close gives back the State's memory. Nothing may be called afterwards.
func (s *State) Close() { s.memory.add(-s.memory.held) }

// Len is the number of groups.
func (s *State) Len() int { return len(s.groups) }

// groupNamed finds a group or makes it.
func (s *State) groupNamed(id string) *group {
	g := s.groups[id]
	if g == nil {
		g = &group{id: id, memory: &s.memory, phase: Empty}
		s.groups[id] = g
	}
	return g
}

// forget removes a group that has no members.
func (s *State) forget(g *group) {
	for _, place := range g.invited {
		s.withdraw(place)
	}
	s.alarms.Clear(g)
	delete(s.groups, g.id)
}

// forgetIfNothingIsStored removes a group of which compaction would leave no trace.
func (s *State) forgetIfNothingIsStored(g *group) {
	if !g.hasRecord && g.consumer == nil && !g.holdsOffsets() {
		s.forget(g)
	}
}

// forgetIfUnused removes a group that only invitations kept, once they are gone.
func (s *State) forgetIfUnused(g *group) {
	if !g.stored && g.generation == 0 && g.phase == Empty && len(g.invited) == 0 {
		s.forget(g)
	}
}
