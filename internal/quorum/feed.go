package quorum

import (
	"sync/atomic"

	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// A broker that is further behind than these is better served by a snapshot.
const (
	maxRecentEntries = 1024
	maxRecentBytes   = 4 << 20
)

// feed shows committed state to other goroutines. Only the driver publishes.
type feed struct {
	state atomic.Pointer[feedState]
	// recent is only appended to and cut at the front, so the states that share it stay as they were.
	recent      []metadata.Entry
	recentBytes int
}

// feedState never changes once published.
type feedState struct {
	image *metadata.Image
	// recent ends with the entry that made image.
	recent       []metadata.Entry
	appliedByAll uint64
	replaced     chan struct{}
}

func newFeed(image *metadata.Image) *feed {
	f := new(feed)
	f.state.Store(&feedState{image: image, replaced: make(chan struct{})})
	return f
}

// add keeps an entry for the next publish.
func (f *feed) add(entry metadata.Entry) {
	f.recent = append(f.recent, entry)
	f.recentBytes += len(entry.Data)
	for len(f.recent) > maxRecentEntries || f.recentBytes > maxRecentBytes {
		f.recentBytes -= len(f.recent[0].Data)
		f.recent = f.recent[1:]
	}
}

func (f *feed) publish(image *metadata.Image, appliedByAll uint64) {
	old := f.state.Load()
	if old.image == image && old.appliedByAll == appliedByAll {
		return
	}
	f.state.Store(&feedState{image, f.recent, appliedByAll, make(chan struct{})})
	close(old.replaced)
}

func (s *feedState) since(index uint64) metadata.Update {
	if missing, kept := s.image.Index()-index, uint64(len(s.recent)); missing <= kept {
		return metadata.Update{Entries: s.recent[kept-missing : kept : kept]}
	}
	return metadata.Update{Snapshot: new(s.image.Snapshot())}
}
