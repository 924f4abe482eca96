package sim

import (
	"context"
	"flag"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

var seedRange = flag.String("seeds", "1-28", "the seed, or the range FIRST-LAST, that TestSeeds runs")

// What a seed must have had, if its passing is to mean anything.
const (
	minFaults = 5
	minWrites = 300
)

// workload is one kind of client activity, with the checks that belong to it.
type workload interface {
	// start sets up in a healthy cluster, and begins the traffic.
	start(r *run)
	// finish ends the traffic in the healed cluster, and demands progress.
	finish()
	// check compares what clients were told with what the cluster ended up with.
	check(final logs)
}

// workloads start and finish in this order.
func workloads() []workload {
	return []workload{&producers{}, &consumers{}, &groups{}, &compaction{}, &retention{}, &transfers{}, &admin{}, &ownership{}}
}

// run is what the workloads and the faults of one seed share.
type run struct {
	*cluster
	seed uint64
	// partitions are those with traffic. Workloads add to it as they start.
	partitions []kafka.TopicPartition
	// writes counts the records that were acknowledged under the promise.
	writes atomic.Int64
	// healed is when the last fault had been repaired.
	healed time.Time
}

// random gives each user a stream of its own, so that scheduling can't change what it draws.
func random(seed uint64, user string) *rand.Rand {
	stream := fnv.New64a()
	stream.Write([]byte(user))
	return rand.New(rand.NewPCG(seed, stream.Sum64()))
}

func between(rng *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(rng.Int64N(int64(most-least))).Truncate(100*time.Microsecond)
}

// crew is a workload's goroutines.
type crew struct {
	ctx     context.Context
	cancel  context.CancelFunc
	members sync.WaitGroup
}

func (r *run) newCrew() *crew {
	c := &crew{}
	c.ctx, c.cancel = context.WithCancel(r.ctx)
	r.tasks.Go(func() {
		<-r.ctx.Done()
		c.members.Wait()
	})
	return c
}

func (c *crew) add(work func(ctx context.Context)) { c.members.Go(func() { work(c.ctx) }) }

func (c *crew) dismiss() {
	c.cancel()
	c.members.Wait()
}

func TestSeeds(t *testing.T) {
	firstText, lastText, isRange := strings.Cut(*seedRange, "-")
	if !isRange {
		lastText = firstText
	}
	first, firstErr := strconv.ParseUint(firstText, 10, 63)
	last, lastErr := strconv.ParseUint(lastText, 10, 63)
	if firstErr != nil || lastErr != nil || last < first {
		t.Fatalf("-seeds=%s is neither a number nor a range such as 1-1000", *seedRange)
	}
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("seed %d failed; try it again with: make sim SEEDS=%d ARGS=-count=20", seed, seed)
				}
			})
			simulate(t, drawShape(random(seed, "shape")), func(c *cluster) { (&run{cluster: c, seed: seed}).play() })
		})
	}
}

func (r *run) play() {
	all := workloads()
	for _, w := range all {
		w.start(r)
	}
	n := newNemesis(r)
	n.rampage()
	writes := r.writes.Load()
	if n.faults < minFaults || writes < minWrites {
		r.failf(seedIsWorthIt, "%d faults, and %d acknowledged writes among them", n.faults, writes)
	}

	if idle := r.awaitingCleanup(); idle != nil {
		r.failf(seedIsWorthIt, "nothing was removed from %v among the faults", idle)
	}

	n.repairAll()
	r.awaitWhole()
	r.healed = time.Now()
	r.notef("sim", "healed, after %d faults and %d acknowledged writes", n.faults, writes)
	for _, w := range all {
		w.finish()
		r.notef("sim", "%T finished", w)
	}
	final := r.finalLogs()
	for _, w := range all {
		w.check(final)
	}
	// Voters go last, so that there is a quorum to hand over to for as long as can be.
	for _, voters := range []bool{false, true} {
		for _, m := range r.machines {
			if m.isVoter == voters {
				m.stopCleanly()
			}
		}
	}
}
