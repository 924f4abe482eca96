package group

import (
	"container/list"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

const (
	// maxStringBytes is the most that a string of the stored records can hold.
	maxStringBytes = math.MaxInt16

	// Anyone can ask for member ids and never use them. Past this much memory
	// the oldest are forgotten, which costs an honest client one more request.
	maxInvitationBytes = 2 << 20
	// invitationOverhead covers an invitation and a group made just for it.
	invitationOverhead = 768
)

// invitation is a member id that was handed out and not yet used.
type invitation struct {
	group    *group
	memberID string
	end      time.Time
}

func (i *invitation) size() int { return invitationOverhead + len(i.memberID) + len(i.group.id) }

func (s *State) newMemberID(prefix string) (string, error) {
	id, err := kafka.NewUUID(s.random)
	if err != nil {
		return "", err
	}
	suffix := fmt.Sprintf("-%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
	if room := maxStringBytes - len(suffix); len(prefix) > room {
		prefix = strings.ToValidUTF8(prefix[:room], "")
	}
	return prefix + suffix, nil
}

func (s *State) invite(now time.Time, g *group, memberID string, lifetime time.Duration) {
	if g.invited == nil {
		g.invited = map[string]*list.Element{}
	}
	fresh := &invitation{group: g, memberID: memberID, end: now.Add(lifetime)}
	g.invited[memberID] = s.invitations.PushBack(fresh)
	s.invitationBytes += fresh.size()
	s.alarms.RingBy(g, fresh.end)

	for s.invitationBytes > maxInvitationBytes {
		owner := s.withdraw(s.invitations.Front())
		s.endJoiningIfComplete(now, owner)
		s.forgetIfUnused(owner)
	}
}

// withdraw forgets an invitation, and gives its group.
func (s *State) withdraw(place *list.Element) *group {
	old := s.invitations.Remove(place).(*invitation)
	s.invitationBytes -= old.size()
	delete(old.group.invited, old.memberID)
	return old.group
}
