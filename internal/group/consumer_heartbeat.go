package group

import (
	"slices"
	"strings"
	"time"

	"github.com/tidemark-broker/tidemark/internal/assignor"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// The member epochs that are no epochs.
const (
	joinEpoch  = 0
	leaveEpoch = -1
	// awayEpoch is a static member's that leaves and means to come back.
	awayEpoch = -2
)

// ConsumerHeartbeat is all that a member of a consumer group ever sends. What is
// nil, and a RebalanceTimeoutMs of -1, is as it was. The State keeps its slices.
type ConsumerHeartbeat struct {
	Group string
	Identity
	Epoch                int32
	ClientID, ClientHost string
	RebalanceTimeoutMs   int32

	RackID, Regex, Assignor *string
	Topics                  []string
	// Owned is the partitions that the member is using.
	Owned []assignor.Partition

	// BringsID is set for clients that make up their own member ids.
	BringsID bool

	matching matching
}

// ConsumerReply answers a ConsumerHeartbeat.
type ConsumerReply struct {
	MemberID string
	Epoch    int32
	Interval time.Duration
	// Assigned counts only if HasAssignment is set, and is never changed.
	Assigned      []Claim
	HasAssignment bool
}

// Check makes the refusals that need no state, and puts the lists in order. Call
// it before State.ConsumerHeartbeat.
func (h *ConsumerHeartbeat) Check(settings Settings) error {
	if problem := h.problem(); problem != "" {
		return kafka.InvalidRequest.Errorf("%s", problem)
	}
	if names := settings.Consumer.Assignors; h.Assignor != nil && !slices.Contains(names, *h.Assignor) {
		return kafka.UnsupportedAssignor.Errorf("There is no assignor %.100q. This broker has: %s.", *h.Assignor, strings.Join(names, ", "))
	}
	h.Topics, h.Owned = sortedSet(h.Topics), sortedPartitionSet(h.Owned)
	if h.Regex != nil && *h.Regex != "" && h.Epoch >= joinEpoch {
		_, err := compileRegex(*h.Regex)
		return err
	}
	return nil
}

func (h *ConsumerHeartbeat) problem() string {
	blank := func(text *string) bool { return text != nil && strings.TrimSpace(*text) == "" }
	switch joins := h.Epoch == joinEpoch; {
	case blank(&h.Group), blank(h.InstanceID), blank(h.RackID):
		return "A group id, instance id or rack id must not be blank."
	case blank(&h.MemberID) && (h.BringsID || h.Epoch > joinEpoch || h.Epoch == leaveEpoch):
		return "The member id must not be blank."
	case max(len(h.Group), len(h.MemberID), len(orEmpty(h.InstanceID)), len(orEmpty(h.RackID))) > maxStringBytes,
		slices.ContainsFunc(h.Topics, func(name string) bool { return len(name) > maxStringBytes }):
		return "Ids and topic names have at most 32767 bytes."
	case h.Epoch < awayEpoch:
		return "A member epoch is at least -2."
	case h.Epoch == awayEpoch && h.InstanceID == nil:
		return "Only a member with an instance id can leave with epoch -2."
	case joins && h.RebalanceTimeoutMs == -1:
		return "A member that joins must give its rebalance timeout."
	case joins && (h.Owned == nil || len(h.Owned) > 0):
		return "A member that joins must give an empty list of the partitions that it owns."
	case joins && h.Topics == nil && h.Regex == nil:
		return "A member that joins must give topic names or a regular expression."
	}
	return ""
}

// isFull reports whether the member said everything, as it does when it may have missed an answer.
func (h *ConsumerHeartbeat) isFull() bool {
	return h.RebalanceTimeoutMs != -1 && (h.Topics != nil || h.Regex != nil) && h.Owned != nil
}

// subscription gives what m, which may be nil, asks for after this heartbeat.
func (h *ConsumerHeartbeat) subscription(m *consumer) (sub Subscription) {
	if m != nil {
		sub = m.Subscription
	}
	sub.ClientID, sub.ClientHost, sub.Classic = h.ClientID, h.ClientHost, nil
	if h.InstanceID != nil {
		sub.InstanceID = h.InstanceID
	}
	if h.RackID != nil {
		sub.RackID = h.RackID
	}
	if h.RebalanceTimeoutMs != -1 {
		sub.RebalanceTimeoutMs = h.RebalanceTimeoutMs
	}
	if h.Topics != nil {
		sub.Topics = h.Topics
	}
	if h.Regex != nil {
		sub.Regex = *h.Regex
	}
	if h.Assignor != nil {
		sub.Assignor = *h.Assignor
	}
	return sub
}

// ConsumerHeartbeat lets a member join, stay or leave, and moves it towards its
// target. It gives ErrMatchFirst at most once for a request.
func (s *State) ConsumerHeartbeat(now time.Time, h *ConsumerHeartbeat) (ConsumerReply, error) {
	g := s.groups[h.Group]
	if h.Epoch == joinEpoch {
		return s.joinAsConsumer(now, g, h)
	}
	if g == nil || g.consumer == nil {
		return ConsumerReply{}, noConsumerGroup(h.Group, g)
	}
	m, err := g.consumer.identify(h.Identity)
	if err != nil {
		return ConsumerReply{}, err
	}
	if h.Epoch < joinEpoch {
		return ConsumerReply{MemberID: m.id, Epoch: h.Epoch}, s.leaveAsConsumer(now, g, m, h.Epoch)
	}
	if err := m.checkEpoch(h); err != nil {
		return ConsumerReply{}, err
	}
	// The member is alive even if what it asks for cannot be stored.
	s.renewConsumer(now, g, m)
	return s.beat(now, g, m, h)
}

func noConsumerGroup(id string, g *group) error {
	if g == nil {
		return kafka.GroupIDNotFound.Errorf("There is no group %.255q.", id)
	}
	return kafka.GroupIDNotFound.Errorf("Group %.255q is not a consumer group.", id)
}

// identify finds the member that a request is from.
func (c *consumerGroup) identify(who Identity) (*consumer, error) {
	m := c.members[who.MemberID]
	if who.InstanceID != nil {
		holder := c.byInstance[*who.InstanceID]
		if holder != nil && holder != m {
			return nil, kafka.FencedInstanceID.Errorf("Another member has taken over instance id %.255q.", *who.InstanceID)
		}
		m = holder
	}
	if m == nil {
		return nil, kafka.UnknownMemberID.Errorf("The group has no member %.255q.", who.MemberID)
	}
	return m, nil
}

// checkEpoch forgives the epoch before, from a member that only missed an answer.
func (m *consumer) checkEpoch(h *ConsumerHeartbeat) error {
	if h.Epoch == m.Epoch {
		return nil
	}
	unassigned := func(p assignor.Partition) bool { return !hasClaim(m.Assigned, p) }
	if h.Epoch < m.Epoch && h.Epoch == m.PreviousEpoch && h.Owned != nil && !slices.ContainsFunc(h.Owned, unassigned) {
		return nil
	}
	return kafka.FencedMemberEpoch.Errorf("The member's epoch is %d, not %d. It must give up its partitions and join again.", m.Epoch, h.Epoch)
}

// joinAsConsumer makes every refusal that it can before it changes the group's type.
func (s *State) joinAsConsumer(now time.Time, g *group, h *ConsumerHeartbeat) (ConsumerReply, error) {
	if h.MemberID == "" {
		id, err := kafka.NewUUID(s.random)
		if err != nil {
			return ConsumerReply{}, err
		}
		h.MemberID = id.String()
	}
	if g == nil || g.consumer == nil {
		sub := h.subscription(nil)
		err := s.memory.check(consumerBytes(h.Group, h.MemberID, &sub))
		if err == nil {
			g, err = s.makeConsumerGroup(now, h.Group, h.Identity)
		}
		if err != nil {
			return ConsumerReply{}, err
		}
	}
	m, err := s.placeOf(g.consumer, h.Identity)
	if err != nil {
		return ConsumerReply{}, err
	}
	if m != nil && m.id != h.MemberID && m.Epoch != awayEpoch && m.Classic == nil {
		return ConsumerReply{}, kafka.UnreleasedInstanceID.Errorf("Member %.255q has instance id %.255q, and has not left.", m.id, *h.InstanceID)
	}
	return s.beat(now, g, m, h)
}

// beat serves a heartbeat from m, or from one who takes its place, or from a newcomer if m is nil.
func (s *State) beat(now time.Time, g *group, m *consumer, h *ConsumerHeartbeat) (ConsumerReply, error) {
	m, err := s.subscribe(now, g, m, h.MemberID, h.subscription(m))
	if err == nil {
		err = s.refreshMatches(now, g, m, &h.matching)
	}
	if err == nil {
		err = s.refreshTarget(now, g)
	}
	if err != nil {
		return ConsumerReply{}, err
	}
	before := m.Assigned
	if err := s.reconcile(now, g, m, h.Owned); err != nil {
		return ConsumerReply{}, err
	}
	return ConsumerReply{
		MemberID: m.id, Epoch: m.Epoch, Interval: s.timing(g.id).HeartbeatInterval, Assigned: m.Assigned,
		HasAssignment: h.isFull() || !slices.EqualFunc(before, m.Assigned, samePartition),
	}, nil
}

func (s *State) leaveAsConsumer(now time.Time, g *group, m *consumer, epoch int32) error {
	if epoch == leaveEpoch {
		return s.removeConsumer(now, g, m, Cause{Event: "a member left", Member: m.id})
	}
	// Its successor starts from epoch 0, and has held nothing that it must give up.
	away := Holding{Epoch: awayEpoch, PreviousEpoch: m.PreviousEpoch, Assigned: claimsOn(partitionsOf(m.Assigned), joinEpoch)}
	err := s.store(now, g, ConsumerRecord{holdingRecord, m.id, &away})
	if err == nil {
		m.deadline = time.Time{}
	}
	return err
}
