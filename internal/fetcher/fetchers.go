// Package fetcher copies the partitions that this broker follows from their leaders.
//
// It speaks Kafka's Fetch, with sessions, so an idle partition costs nothing. It
// never cuts a log on its own judgement: only where the leader, from the epoch
// of the last record, says that the two logs part. Safety does not rest on
// stopping a fetcher in time, as each change to a log names its leader epoch.
package fetcher

import (
	"context"
	"sync"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/peer"
	"github.com/tidemark-broker/tidemark/internal/quota"
)

// Options are what fetchers take from their node.
type Options struct {
	Config *config.Node
	Dial   peer.Dial
	Log    *zap.Logger
	// Troubles is a rate-limited logger, for failures that repeat.
	Troubles *zap.Logger
}

// Fetchers runs num.replica.fetchers fetchers for each leader. Its methods belong to one goroutine.
type Fetchers struct {
	options  Options
	throttle quota.Replication
	lanes    int
	running  map[route]*job
	routes   map[*partition.Partition]route
	workers  sync.WaitGroup
}

// route names one connection to a leader.
type route struct {
	leader int32
	lane   int
}

// job is what one fetcher has been given.
type job struct {
	copies changes
	// news is how copies has changed since the fetcher was last told.
	news changes
	// mailbox is nil while no fetcher runs.
	mailbox *mailbox
	address string
	stop    context.CancelFunc
	// ended carries the id of the fetcher's session, for its successor to close.
	ended chan int32
}

// New returns fetchers that follow nothing.
func New(options Options) *Fetchers {
	return &Fetchers{
		options: options, lanes: options.Config.ReplicaFetchers,
		running: map[route]*job{}, routes: map[*partition.Partition]route{},
	}
}

// Spread sets how many fetchers each leader gets. If that is a change, copying
// pauses until the next Apply.
func (f *Fetchers) Spread(lanes int) {
	if lanes == f.lanes {
		return
	}
	// A partition keeps its epoch as it moves, so its old fetcher must be gone first.
	f.Close()
	f.lanes = lanes
	for _, j := range f.running {
		clear(j.copies)
		j.mailbox = nil
	}
	followed := f.routes
	f.routes = make(map[*partition.Partition]route, len(followed))
	for p := range followed {
		f.reroute(p)
	}
}

// Apply follows the leaders that the changed partitions have in image. A fetcher
// with a few changes takes them into its session, so that they cost no more among
// many partitions. Any other is replaced, which abandons its poll.
func (f *Fetchers) Apply(image *metadata.Image, brokerEpoch int64, changed []*partition.Partition) {
	for _, p := range changed {
		f.reroute(p)
	}
	for r, j := range f.running {
		address, news := f.addressOf(image, r.leader), j.news
		if j.news = nil; j.mailbox != nil && address == j.address && 2*len(news) < len(j.copies) {
			if len(news) > 0 {
				j.mailbox.put(news)
			}
			continue
		}
		if j.stop != nil {
			j.stop()
		}
		if j.address, j.mailbox = address, nil; len(j.copies) == 0 {
			delete(f.running, r)
		} else {
			f.start(r, j, brokerEpoch)
		}
	}
}

func (j *job) note(p *partition.Partition, c partition.Copy) {
	if j.news == nil {
		j.news = changes{}
	}
	j.news[p] = c
}

func (f *Fetchers) reroute(p *partition.Partition) {
	wanted, following := p.Following()
	following = following && wanted.Leader != kafka.NoNode
	if old, routed := f.routes[p]; routed {
		if following && f.running[old].copies[p] == wanted {
			return
		}
		delete(f.running[old].copies, p)
		delete(f.routes, p)
		f.running[old].note(p, partition.Copy{})
	}
	if !following {
		return
	}
	r := route{leader: wanted.Leader, lane: f.laneOf(p)}
	if f.running[r] == nil {
		f.running[r] = &job{copies: changes{}}
	}
	f.running[r].copies[p], f.routes[p] = wanted, r
	f.running[r].note(p, wanted)
}

// laneOf steps by the golden ratio. A remainder would not do: each of three
// brokers leads every third partition, which would all share one of three lanes.
func (f *Fetchers) laneOf(p *partition.Partition) int {
	const goldenRatio = 0x9E3779B9 // its fraction, in 32 bits
	fraction := (uint32(p.TopicID()[0]) + uint32(p.Name().Partition)) * goldenRatio
	return int(uint64(fraction) * uint64(f.lanes) >> 32)
}

// addressOf is empty if the broker has no listener of the right name.
func (f *Fetchers) addressOf(image *metadata.Image, id int32) string {
	if broker := image.Broker(id); broker != nil {
		if e, ok := broker.Endpoint(f.options.Config.InterBrokerListener); ok {
			return e.Address()
		}
	}
	return ""
}

func (f *Fetchers) start(r route, j *job, brokerEpoch int64) {
	if j.address == "" {
		f.options.Troubles.Error("cannot copy from a leader that lacks the inter-broker listener; give all brokers the same inter.broker.listener.name",
			zap.Int32("leader", r.leader), zap.String("listener", f.options.Config.InterBrokerListener))
		return
	}
	next := newFetcher(f.options, r.leader, j.address, brokerEpoch, j.copies)
	next.brake.throttle = &f.throttle
	ctx, stop := context.WithCancel(context.Background())
	predecessor, ended := j.ended, make(chan int32, 1)
	j.stop, j.ended, j.mailbox = stop, ended, &next.mailbox
	f.workers.Go(func() {
		// Two fetchers in one epoch would store the same batches.
		if predecessor != nil {
			next.session.id = <-predecessor
		}
		next.run(ctx)
		ended <- next.session.id
	})
}

// Close stops all fetchers and waits for them.
func (f *Fetchers) Close() {
	for _, j := range f.running {
		if j.stop != nil {
			j.stop()
		}
	}
	f.workers.Wait()
}
