package fetcher

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-broker/tidemark/internal/partition"
)

// changes says how each partition is to be followed from now on. The zero Copy ends that.
type changes map[*partition.Partition]partition.Copy

// mailbox carries changes to a running fetcher.
type mailbox struct {
	mu      sync.Mutex
	waiting changes
	// filled wakes a fetcher that sleeps.
	filled chan struct{}
}

func (m *mailbox) put(more changes) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.waiting == nil {
		m.waiting = changes{}
	}
	maps.Copy(m.waiting, more)
	select {
	case m.filled <- struct{}{}:
	default:
	}
}

func (m *mailbox) take() (taken changes) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if taken, m.waiting = m.waiting, nil; taken != nil {
		select {
		case <-m.filled:
		default:
		}
	}
	return taken
}

// sleep ends early if changes come.
func (f *fetcher) sleep(ctx context.Context, pause time.Duration) {
	select {
	case <-time.After(pause):
	case <-f.mailbox.filled:
	case <-ctx.Done():
	}
}

// adopt brings changes into the session. It comes between two requests.
func (f *fetcher) adopt(news changes) {
	if len(news) == 0 {
		return
	}
	dropped := map[*replica]bool{}
	for p := range news {
		if r := f.brake.all[p]; r != nil {
			dropped[r] = true
			delete(f.brake.all, p)
			if f.session.replicas[keyOf(r)] == r {
				f.session.remove(r)
			}
		}
	}
	for _, list := range []*[]*replica{&f.resting, &f.brake.held, &f.brake.throttled} {
		*list = slices.DeleteFunc(*list, func(r *replica) bool { return dropped[r] })
	}
	for p, c := range news {
		if c != (partition.Copy{}) {
			r := &replica{Copy: c}
			f.brake.all[p] = r
			f.session.add(r)
			f.brake.consider(r)
		}
	}
}
