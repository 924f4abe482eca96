package group

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/assignor"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// A consumer group serves classic members by playing their leader. A member's
// generation is its epoch, its JoinGroup says what it owns, and its SyncGroup
// fetches what it is assigned. Nothing is ever held.

// newestEmbeddedVersion is the last version of the consumers' own format, inside
// JoinGroup and SyncGroup, that this package knows.
const newestEmbeddedVersion = 3

// embedded is the subscription in a classic consumer's metadata.
type embedded struct {
	version int16
	topics  []string
	// owned is never nil.
	owned []assignor.Partition
	rack  *string
}

// readEmbedded reads the first of a member's protocols, which is the one that it is
// told to use. Only the topics must be there: see readSubscription.
func (s *State) readEmbedded(protocols []Protocol) (e embedded, ok bool) {
	if len(protocols) == 0 {
		return e, false
	}
	r := kbin.Reader{Src: protocols[0].Metadata}
	e.version, e.owned = r.Int16(), []assignor.Partition{}
	for n := r.ArrayLen(); n > 0 && r.Ok(); n-- {
		e.topics = append(e.topics, r.String())
	}
	if !r.Ok() || e.version < 0 {
		return e, false
	}
	e.topics = sortedSet(e.topics)
	r.NullableBytes() // user data
	if e.version >= 1 {
		e.owned = append(e.owned, s.readPartitions(&r)...)
	}
	if e.version >= 3 {
		r.Int32() // generation
		if rack := r.NullableString(); r.Ok() && orEmpty(rack) != "" {
			e.rack = rack
		}
	}
	return e, true
}

// readPartitions reads partitions that go by topic name, and keeps those of topics that exist.
func (s *State) readPartitions(r *kbin.Reader) (partitions []assignor.Partition) {
	for topics := r.ArrayLen(); topics > 0 && r.Ok(); topics-- {
		topic := s.topics.Topic(r.String())
		for n := r.ArrayLen(); n > 0 && r.Ok(); n-- {
			if index := r.Int32(); topic != nil && r.Ok() && index >= 0 && int(index) < len(topic.Partitions) {
				partitions = append(partitions, assignor.Partition{Topic: topic.ID, Index: index})
			}
		}
	}
	return sortedPartitionSet(partitions)
}

// encodeAssignment puts claims in the consumers' format, in the version that m speaks.
func (s *State) encodeAssignment(m *consumer, claims []Claim) []byte {
	e, _ := s.readEmbedded(m.Classic.Protocols)
	assignment := kmsg.ConsumerMemberAssignment{Version: min(max(e.version, 0), newestEmbeddedVersion)}
	for _, topic := range s.named(claims) {
		assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic.Name, Partitions: topic.Partitions})
	}
	return assignment.AppendTo(nil)
}

// firstCommon gives the first of protocols that every classic member offers.
func (c *consumerGroup) firstCommon(protocols []Protocol) (name string, found bool) {
	return firstOffered(c.offers, c.classicMembers, protocols)
}

// joinAsClassic leaves the ticket unanswered when it returns an error.
func (s *State) joinAsClassic(now time.Time, ticket uint64, g *group, j *Join) error {
	c := g.consumer
	e, readable := s.readEmbedded(j.Protocols)
	if _, common := c.firstCommon(j.Protocols); j.ProtocolType != consumerProtocolType || !readable || !common {
		return kafka.InconsistentGroupProtocol.Errorf(
			"A member of a consumer group needs protocol type %q, a consumer's metadata, and a protocol that the other classic members offer.", consumerProtocolType)
	}
	if j.MemberID != "" && j.InstanceID != nil {
		if _, err := c.identify(j.Identity); err != nil {
			return err
		}
	}
	before, err := s.placeOf(c, j.Identity)
	if err != nil {
		return err
	}
	id := j.MemberID
	if id == "" {
		if id, err = s.newMemberID(j.idPrefix()); err != nil {
			return err
		}
		if j.InstanceID == nil && j.CanTakeIDFirst {
			// Nothing waits for this member, so its id need not be remembered.
			s.sink.Answer(ticket, Reply{Err: kafka.MemberIDRequired, MemberID: id})
			return nil
		}
	}
	m, err := s.subscribe(now, g, before, id, Subscription{
		InstanceID: j.InstanceID, RackID: e.rack, ClientID: j.ClientID, ClientHost: j.ClientHost, Topics: e.topics,
		RebalanceTimeoutMs: int32(j.RebalanceTimeout.Milliseconds()),
		Classic:            &ClassicMember{SessionTimeoutMs: int32(j.SessionTimeout.Milliseconds()), Protocols: j.Protocols},
	})
	if err != nil {
		return err
	}
	const event = "a classic member replaced the last of the consumer protocol"
	if before != nil && before.id != id && before.Classic == nil && s.mayDowngrade(c, nil) && s.downgrade(now, g, nil, Cause{Event: event, Member: id}) == nil {
		s.holdJoin(now, ticket, g, g.byID[id], j, event)
		return nil
	}
	if err = s.refreshTarget(now, g); err == nil {
		err = s.reconcile(now, g, m, e.owned)
	}
	if err != nil {
		return err
	}
	s.awaitStep(now, g, m)
	s.sink.Answer(ticket, Reply{MemberID: id, Generation: m.Epoch, ProtocolType: consumerProtocolType, Protocol: j.Protocols[0].Name})
	return nil
}

// identifyClassic finds the classic member that a request with a generation is from.
func (c *consumerGroup) identifyClassic(who Identity, generation int32) (*consumer, error) {
	m, err := c.identify(who)
	switch {
	case err != nil:
		return nil, err
	case m.Classic == nil:
		return nil, kafka.UnknownMemberID.Errorf("The member does not speak the classic protocol.")
	case generation != m.Epoch:
		return nil, kafka.IllegalGeneration
	}
	return m, nil
}

func (s *State) syncAsClassic(now time.Time, g *group, request *Sync) Reply {
	c := g.consumer
	m, err := c.identifyClassic(request.Identity, request.Generation)
	if err != nil {
		return Reply{Err: err}
	}
	protocol, _ := c.firstCommon(m.Classic.Protocols)
	if request.Protocol != nil {
		protocol = *request.Protocol
	}
	if _, offered := metadataFor(m.Classic.Protocols, protocol); !offered || differs(request.ProtocolType, consumerProtocolType) {
		return Reply{Err: kafka.InconsistentGroupProtocol.Errorf("The member did not join with that protocol.")}
	}
	// One that is revoking stays behind, and learns here what to give up.
	if m.Epoch < c.target.Epoch && m.State != Revoking {
		return Reply{Err: kafka.RebalanceInProgress}
	}
	m.deadline = time.Time{}
	s.renewConsumer(now, g, m)
	return Reply{ProtocolType: consumerProtocolType, Protocol: protocol, Assignment: s.encodeAssignment(m, m.Assigned)}
}

func (s *State) heartbeatAsClassic(now time.Time, g *group, who Identity, generation int32) error {
	c := g.consumer
	m, err := c.identifyClassic(who, generation)
	if err != nil {
		return err
	}
	s.renewConsumer(now, g, m)
	if err := s.followTopics(now, g); err != nil {
		return err
	}
	waits := func(p assignor.Partition) bool { return !hasClaim(m.Assigned, p) && c.isHeldByAnother(m, p) }
	if m.Epoch >= c.Epoch && (m.State == Settled || m.State == Awaiting && slices.ContainsFunc(m.target, waits)) {
		return nil
	}
	if m.deadline.IsZero() {
		s.awaitStep(now, g, m)
	}
	return kafka.RebalanceInProgress
}

// leaveAsClassic removes members of either protocol, as operators do with this
// request too. It stops if the group becomes classic, and gives the leavers that remain.
func (s *State) leaveAsClassic(now time.Time, g *group, leavers []Leaver) []Leaver {
	for ; len(leavers) > 0 && g.consumer != nil; leavers = leavers[1:] {
		who := leavers[0].Identity
		if who.MemberID == "" && who.InstanceID != nil && g.consumer.byInstance[*who.InstanceID] != nil {
			who.MemberID = g.consumer.byInstance[*who.InstanceID].id
		}
		m, err := g.consumer.identify(who)
		if err == nil {
			err = s.removeConsumer(now, g, m, Cause{Event: "a member left", Member: m.id, Reason: leavers[0].Reason})
		}
		leavers[0].Code = kafka.CodeOf(err)
	}
	return leavers
}
