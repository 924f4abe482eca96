package membership

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/quorum"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// A search asks each controller again after a pause that grows between these.
const (
	firstSearchPause = 10 * time.Millisecond
	lastSearchPause  = 100 * time.Millisecond
)

// maxAsked bounds a search. Nodes that are behind also name former voters.
const maxAsked = 4 * quorum.MaxVoters

// pinName is the file in which a node that is no voter keeps its quorum's id.
const pinName = "quorum.id"

// Join waits for an active controller, and returns the id of its cluster. It
// comes before Start, and ctx bounds only the wait.
func (m *Member) Join(ctx context.Context) (clusterID string, err error) {
	if voter := m.options.Voter; voter != nil {
		if err := voter.Join(ctx); err != nil {
			return "", err
		}
		leader, err := voter.AwaitLeader(ctx, quorum.Leader{})
		if err != nil {
			return "", err
		}
		if m.quorum = voter.Known(); voter.IsObserver() {
			if err := m.pin(m.quorum.ID); err != nil {
				return "", err
			}
		}
		m.setRoute(leader)
		m.workers.Go(m.trackVoter)
		return m.quorum.ClusterID, nil
	}
	found, err := m.search(ctx, func(*quorum.Status) error { return nil })
	if err == nil {
		err = found.Disagreement(m.options.Config, m.options.ClusterID, found.at)
	}
	if err == nil {
		err = m.pin(found.Quorum.ID)
	}
	if err != nil {
		return "", err
	}
	m.quorum = found.Quorum
	m.setRoute(found.leader())
	m.workers.Go(m.searchWhenInDoubt)
	return m.quorum.ClusterID, nil
}

// pin keeps a broker with partitions out of a quorum that was founded anew
// under the same cluster id. That knows none of them, so all would be set aside.
func (m *Member) pin(id kafka.UUID) error {
	disk, path := m.options.Disk, filepath.Join(m.options.Dir, pinName)
	content, err := vfs.ReadFile(disk, path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	switch pinned, err := kafka.ParseUUID(strings.TrimSpace(string(content))); {
	case pinned == id:
		return nil
	case err == nil && m.options.HasPartitions && !quorum.SameLineage(pinned, id):
		return fmt.Errorf("this node holds partitions of quorum %s, but the controllers have founded quorum %s; restore their metadata, or empty log.dirs", pinned, id)
	}
	if err := vfs.MkdirAll(disk, m.options.Dir); err != nil {
		return err
	}
	return vfs.ReplaceFile(disk, path, []byte(id.String()+"\n"))
}

// trackVoter follows this node's own voter, which is the first to know of a new leader.
func (m *Member) trackVoter() {
	for {
		leader, err := m.options.Voter.AwaitLeader(m.life, m.route.Load().Leader)
		if err != nil {
			return
		}
		m.setRoute(leader)
	}
}

func (m *Member) searchWhenInDoubt() {
	for {
		select {
		case <-m.doubt:
		case <-m.life.Done():
			return
		}
		term := m.route.Load().Term
		found, err := m.search(m.life, func(s *quorum.Status) error {
			switch {
			case s.Quorum.ID != m.quorum.ID:
				return fmt.Errorf("it leads quorum %s and this broker follows %s; after a recovery, restart the broker", s.Quorum.ID, m.quorum.ID)
			case s.Term < term:
				return errors.New("it has been deposed")
			}
			return nil
		})
		if err == nil {
			m.setRoute(found.leader())
		}
	}
}

// finding is one controller's answer. Without err, it leads.
type finding struct {
	quorum.Status
	at  config.Voter
	err error
}

func (f *finding) leader() quorum.Leader {
	return quorum.Leader{NodeID: f.NodeID, Address: f.at.Address, Term: f.Term, Session: f.Session}
}

// search asks all controllers at once, so that a frozen one delays nothing,
// until one leads and passes check.
func (m *Member) search(ctx context.Context, check func(*quorum.Status) error) (finding, error) {
	ctx, cancel := context.WithCancel(ctx)
	var askers sync.WaitGroup
	defer askers.Wait()
	defer cancel()
	defer m.awaited.Store(nil)

	findings, troubles := make(chan finding), map[config.Voter]error{}
	var asked []config.Voter
	ask := func(voters []config.Voter, quorumID kafka.UUID) {
		for _, voter := range voters {
			if len(asked) < maxAsked && !slices.ContainsFunc(asked, func(v config.Voter) bool { return v.Address == voter.Address }) {
				asked, troubles[voter] = append(asked, voter), errors.New("no answer yet")
				askers.Go(func() { m.keepAsking(ctx, voter, quorumID, findings) })
			}
		}
	}
	ask(m.options.Config.Voters, kafka.UUID{})
	ask(*m.recorded.Load(), m.quorum.ID)
	complain := time.NewTimer(quorum.FirstComplaint)
	defer complain.Stop()
	for {
		select {
		case f := <-findings:
			if f.err == nil {
				f.err = check(&f.Status)
			}
			if f.err == nil {
				return f, nil
			}
			troubles[f.at] = f.err
			ask(f.Referrals(m.options.Config), f.Quorum.ID)
		case <-complain.C:
			var awaited []string
			for _, voter := range asked {
				awaited = append(awaited, fmt.Sprintf("%s (%v)", voter, troubles[voter]))
			}
			m.awaited.Store(new(strings.Join(awaited, ", ")))
			m.options.Log.Warn("waiting for an active controller", zap.Stringp("awaiting", m.awaited.Load()))
			complain.Reset(quorum.ComplaintInterval)
		case <-ctx.Done():
			return finding{}, ctx.Err()
		}
	}
}

// keepAsking believes only a node of the given quorum, unless that is zero. An
// address that another node named may lead elsewhere from here.
func (m *Member) keepAsking(ctx context.Context, voter config.Voter, quorumID kafka.UUID, findings chan<- finding) {
	client := quorum.NewClient(m.options.Dial, voter.Address, m.options.Config.ID, "search", kafka.UUID{})
	defer client.Close()
	for pause := firstSearchPause; ; pause = min(2*pause, lastSearchPause) {
		f := finding{at: voter}
		attempt, cancel := context.WithTimeout(ctx, m.options.Config.BrokerSessionTimeout/2)
		f.Status, f.err = client.Status(attempt)
		cancel()
		switch {
		case f.err == nil && !quorumID.IsZero() && f.Quorum.ID != quorumID:
			f = finding{at: voter, err: errors.New("it is not in the quorum")}
		case f.err != nil || f.Leading:
		case f.Stranded:
			f.err = errors.New("no majority of the controllers has kept its metadata")
		default:
			if f.err = f.Disagreement(m.options.Config, m.options.ClusterID, voter); f.err == nil {
				f.err = errors.New("it does not lead")
			}
		}
		select {
		case findings <- f:
		case <-ctx.Done():
			return
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}
