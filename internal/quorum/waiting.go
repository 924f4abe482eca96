package quorum

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// A node that waits for its quorum says so after the first, and then once in each of the second.
const (
	FirstComplaint    = time.Second
	ComplaintInterval = 10 * time.Second
)

const strandedRemedy = "stop the controllers, run `tidemark quorum recover` on the one with the newest metadata, and start them again"

func (q *Quorum) status() Status {
	state, quorum := q.feed.load(), metadata.Quorum{ClusterID: q.Known().ClusterID}
	if state.image.Index() > 0 {
		quorum = state.image.Quorum()
	}
	return Status{
		process: q.self, Configured: configuredVoters(q.Config), Session: q.Config.BrokerSessionTimeout,
		// An observer serves a cluster, so no founder may count it as blank.
		Quorum: quorum, HasPartitions: q.HasPartitions || state.observing,
		maxLevel: metadata.MaxLevel, addresses: RecordedAddresses(state.image), directory: q.Directory, isBroker: q.Config.IsBroker,
		Term: state.leader.Term, Leading: state.leading, Led: state.isLed(), Stranded: q.lacksMajority(state),
	}
}

// lacksMajority reports whether so many voters have answered from other disks
// that the rest, present or not, cannot elect a leader.
func (q *Quorum) lacksMajority(state *feedState) bool {
	quorum, voters := state.image.Quorum(), state.members.GetVoters()
	remaining := slices.Clone(voters)
	for _, l := range q.links() {
		s := l.last.Load()
		if i := indexOfNode(quorum, s.NodeID); s.err == nil && i >= 0 && !s.hasQuorum() {
			if recorded := quorum.Voters[i].RaftID; recorded != s.RaftID {
				remaining = slices.DeleteFunc(remaining, func(id uint64) bool { return id == recorded })
			}
		}
	}
	return !state.isLed() && len(voters) > 0 && len(remaining) <= len(voters)/2
}

func (q *Quorum) isStranded() bool {
	return q.lacksMajority(q.feed.load()) || slices.ContainsFunc(q.links(), func(l *link) bool {
		s := l.last.Load()
		return s.err == nil && s.Stranded
	})
}

// awaited says what is amiss with each of the other voters.
func (q *Quorum) awaited() string {
	own := q.Known()
	var troubles []string
	for _, l := range q.links() {
		if q.isSelf(l) {
			continue
		}
		s := l.last.Load()
		trouble := s.err
		if trouble == nil {
			trouble = s.Disagreement(q.Config, own.ClusterID, l.Voter)
		}
		switch {
		case trouble != nil:
		case !s.hasQuorum() && (s.HasPartitions || !own.ID.IsZero() || !slices.ContainsFunc(q.links(), q.isSelf)):
			trouble = errors.New("it has no metadata")
		case s.Leading && own.ID.IsZero():
			trouble = errors.New("it leads, and has yet to find this node at its listed address")
		default:
			continue
		}
		troubles = append(troubles, fmt.Sprintf("%s (%v)", l.Voter, trouble))
	}
	if len(troubles) == 0 {
		return "an election"
	}
	return strings.Join(troubles, ", ")
}

// Ready returns nil while the node is part of a working quorum, and otherwise says what it awaits.
func (q *Quorum) Ready() error {
	switch {
	case q.feed.load().isPlaced() && !q.adrift.Load():
		return nil
	case q.isStranded():
		return errors.New("no majority of the controllers has kept its metadata; " + strandedRemedy)
	}
	return errors.New("the metadata quorum is waiting for " + q.awaited())
}

func (q *Quorum) reportWaiting() {
	settled := func(s *feedState) bool { return s.isPlaced() && s.isLed() }
	for wait := FirstComplaint; ; {
		if _, err := q.await(q.life, func(s *feedState) bool { return !settled(s) || q.adrift.Load() }); err != nil {
			return
		}
		ctx, cancel := context.WithTimeout(q.life, wait)
		_, err := q.await(ctx, settled)
		cancel()
		q.adrift.Store(err != nil)
		switch wait = ComplaintInterval; {
		case err == nil:
			wait = FirstComplaint
		case q.life.Err() != nil:
			return
		case q.isStranded():
			q.Log.Error("no majority of the controllers has kept its metadata", zap.String("awaiting", q.awaited()), zap.String("remedy", strandedRemedy))
		case q.Known().ID.IsZero():
			q.Log.Warn("waiting to found or join the metadata quorum", zap.String("awaiting", q.awaited()))
		default:
			q.Log.Warn("waiting for the metadata quorum", zap.String("awaiting", q.awaited()))
		}
	}
}
