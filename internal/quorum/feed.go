package quorum

import (
	"sync/atomic"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// A broker that is further behind than these is better served by a snapshot.
const (
	maxRecentEntries = 1024
	maxRecentBytes   = 4 << 20
)

// Leader is the node that leads the quorum in one term. The zero value is none.
type Leader struct {
	NodeID int32
	// Address is empty when it is this node.
	Address string
	Term    uint64
	// Session is how long it lets a broker stay silent.
	Session time.Duration
}

// feed shows committed state to other goroutines. Only the driver publishes.
type feed struct {
	state atomic.Pointer[feedState]
	// recent is only appended to and cut at the front, so the states that share it stay as they were.
	recent      []metadata.Entry
	recentBytes int
}

// standing is this node's place in the quorum.
type standing struct {
	image        *metadata.Image
	members      *pb.ConfState
	appliedByAll uint64
	leader       Leader
	leading      bool
	// joined is set for good once the node has been a voter with an entry of its leader's term.
	joined bool
	// observing is set from when a leader is seen not to list the node, until it has a vote.
	observing bool
	// observed is the quorum of an observer that has no Raft state.
	observed *metadata.Quorum
}

// isPlaced reports whether the node has found its quorum, with or without a vote.
func (s *standing) isPlaced() bool { return s.joined || s.observing }

// feedState never changes once published.
type feedState struct {
	standing
	// recent ends with the entry that made image.
	recent   []metadata.Entry
	replaced chan struct{}
}

func newFeed() *feed {
	f := new(feed)
	f.state.Store(&feedState{standing: standing{image: metadata.Empty()}, replaced: make(chan struct{})})
	return f
}

func (f *feed) load() *feedState { return f.state.Load() }

// add keeps an entry for the next publish.
func (f *feed) add(entry metadata.Entry) {
	f.recent = append(f.recent, entry)
	f.recentBytes += len(entry.Data)
	for len(f.recent) > maxRecentEntries || f.recentBytes > maxRecentBytes {
		f.recentBytes -= len(f.recent[0].Data)
		f.recent = f.recent[1:]
	}
}

// forget is for an image that the recent entries do not lead to.
func (f *feed) forget() { f.recent, f.recentBytes = nil, 0 }

// publish reports whether anything had changed.
func (f *feed) publish(now standing) bool {
	old := f.load()
	if old.standing == now {
		return false
	}
	f.state.Store(&feedState{now, f.recent, make(chan struct{})})
	close(old.replaced)
	return true
}

func (s *feedState) isLed() bool { return s.leader != Leader{} }

func (s *feedState) since(index uint64) metadata.Update {
	if missing, kept := s.image.Index()-index, uint64(len(s.recent)); missing <= kept {
		return metadata.Update{Entries: s.recent[kept-missing : kept : kept]}
	}
	return metadata.Update{Snapshot: new(s.image.Snapshot())}
}
