package server

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-broker/tidemark/internal/wire"
)

const memoryInUse = "tidemark_request_memory_bytes"

func TestAClaimedLengthReservesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start(Options{}, acknowledge)
		p := r.dial()
		p.send(claimed(100<<20, keyPlain, 1), filler(1000))
		synctest.Wait()
		if held := r.metric(memoryInUse); held != 0 {
			t.Fatalf("%v bytes are charged for the first thousand", held)
		}
		p.send(filler(5 << 20))
		synctest.Wait()
		if held := r.metric(memoryInUse); held < 5<<20 || held > 5<<20+2*maxChargeAhead {
			t.Fatalf("%v bytes are charged for five megabytes", held)
		}
	})
}

func TestRequestsFinishHoweverSmallTheBudget(t *testing.T) {
	for _, budget := range []int{1, 2 << 20} {
		t.Run(fmt.Sprint(budget), func(t *testing.T) {
			onBothNetworks(t, func(_ *testing.T, r *rig) {
				r.start(Options{MemoryBudget: budget}, acknowledge)
				stream := []byte(framed(keyPlain, 1, filler(1<<20)) + framed(keyAmplified, 2, filler(5000)) + framed(keyAmplified, 3, filler(200_000)))
				var peers []peer
				for i := range 12 {
					peers = append(peers, r.dial())
					peers[i].offer(stream)
				}
				for _, p := range peers {
					p.want(1, "ok")
					p.want(2, "ok")
					p.want(3, "ok")
				}
			})
		})
	}
}

func TestStalledClaimsDoNotDelayOthers(t *testing.T) {
	const budget, sent = 8 << 20, 2 << 20
	for name, size := range map[string]int{"heavy": 100 << 20, "ordinary": sent + 1000} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				r.start(Options{MemoryBudget: budget}, acknowledge)
				stalled := []byte(claimed(size, keyPlain, 1) + filler(sent))
				for range 100 {
					r.dial().offer(stalled)
				}
				synctest.Wait()
				honest := r.dial()
				honest.send(framed(keyPlain, 1, ""))
				honest.want(1, "ok")
				for range 2 * stallTimeout / time.Second {
					if held := r.metric(memoryInUse); held > budget+sent+maxChargeAhead {
						t.Fatalf("%v bytes are charged", held)
					}
					start := time.Now()
					honest.send(framed(keyPlain, 2, filler(1<<20)))
					honest.want(2, "ok")
					if waited := time.Since(start); waited > 0 {
						t.Fatalf("an honest request waited for %v", waited)
					}
					time.Sleep(time.Second)
				}
				r.eventually("the stalled ones are gone", func() bool { return r.metric("tidemark_connections_open") == 1 })
			})
		})
	}
}

func TestAUsedRegionDoesNotTakeNewcomersPastTheirHalf(t *testing.T) {
	const budget, used = 8 << 20, 3 << 20
	inBubble(t, func(t *testing.T, r *rig) {
		r.start(Options{MemoryBudget: budget}, acknowledge)
		honest := r.dial()
		honest.send(framed(keyPlain, 1, filler(used)))
		honest.want(1, "ok")
		r.dial().send(claimed(5<<20, keyPlain, 1), filler(2<<20))
		synctest.Wait()
		r.dial().send(claimed(used, keyPlain, 1), filler(100_000))
		synctest.Wait()
		if held := r.metric(memoryInUse); held > budget/2 {
			t.Fatalf("newcomers hold %v bytes", held)
		}

		before := r.metric(memoryInUse)
		honest.send(claimed(used, keyPlain, 2), filler(100_000))
		synctest.Wait()
		if held := r.metric(memoryInUse) - before; held < used {
			t.Fatalf("a working client was charged %v bytes, so it did not get the used region", held)
		}
	})
}

func TestATrickleIsEvictedOnlyWhenOthersWait(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start(Options{MemoryBudget: 1}, acknowledge)
		holder := r.dial()
		holder.send(claimed(1<<20, keyPlain, 1), filler(100_000))
		time.Sleep(stallTimeout / 2)
		if r.logs.Len() > 0 {
			t.Fatalf("evicted for nobody: %v", r.logs.All())
		}
		holder.send(filler(progressBytes))
		synctest.Wait()
		go func() {
			for _, err := holder.Write([]byte{0}); err == nil; _, err = holder.Write([]byte{0}) {
				time.Sleep(evictionTimeout / 10)
			}
		}()
		start, waiter := time.Now(), r.dial()
		waiter.send(framed(keyPlain, 1, filler(1<<20)))
		waiter.want(1, "ok")
		if waited := time.Since(start); waited < evictionTimeout || waited > 2*evictionTimeout {
			t.Fatalf("waited for %v", waited)
		}
		r.wantEnd(reasonStalled, "others waited")
		time.Sleep(evictionTimeout) // for the trickle to find out
	})
}

func TestASlowUploadKeepsItsMemory(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		r.start(Options{MemoryBudget: 1}, acknowledge)
		slow, waiter := r.dial(), r.dial()
		slow.send(claimed(headerBytes+30*progressBytes, keyPlain, 1), filler(10*progressBytes))
		synctest.Wait()
		waiter.offer([]byte(framed(keyPlain, 1, filler(1<<20))))
		for range 20 {
			time.Sleep(evictionTimeout / 2)
			slow.send(filler(progressBytes))
		}
		slow.want(1, "ok")
		waiter.want(1, "ok")
	})
}

func TestDecodingIsChargedWhileHandleRuns(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		var running atomic.Int32
		finish := make(chan struct{})
		r.start(Options{MemoryBudget: 8 << 20}, func(ctx context.Context, request *Request, out *wire.Response) (Later, error) {
			if request.Key == keyAmplified {
				running.Add(1)
				<-finish
			}
			return acknowledge(ctx, request, out)
		})
		defer close(finish)
		for range 10 {
			p := r.dial()
			p.send(framed(keyPlain, 1, ""), framed(keyAmplified, 2, filler(20_000-headerBytes)))
			p.want(1, "ok")
		}
		synctest.Wait()
		if n, held := running.Load(), r.metric(memoryInUse); n != 4 || held != 4*2_000_000 {
			t.Fatalf("%d run on %v bytes, want the three that fit and one more", n, held)
		}

		small := r.dial()
		small.send(framed(keyPlain, 1, filler(readBufferBytes-headerBytes)))
		small.want(1, "ok")
		r.addListener(ListenerOptions{Unbudgeted: true})
		unbudgeted := r.dial()
		unbudgeted.send(framed(keyPlain, 1, filler(4<<20)))
		unbudgeted.want(1, "ok")

		time.Sleep(stallTimeout)
		synctest.Wait()
		if n := r.closedFor(reasonNoMemory); n != 6 {
			t.Fatalf("%d of the 6 waiting connections were given up", n)
		}
	})
}

func TestRegionsAreReusedWithinABound(t *testing.T) {
	pool := regionPool{maxIdleBytes: 3 << 20}
	used := func(size int) *region {
		r, err := mapRegion(size)
		must(t, err)
		r.touched = size
		return r
	}
	first, second, huge := used(2<<20), used(2<<20), used(9<<20)
	huge.touched = 1
	pool.put(first)
	pool.put(second)
	pool.put(huge)
	if pool.idleBytes != 2<<20 || pool.get(1<<20+1) != first {
		t.Fatal("the pool should have kept the first region alone")
	}
	pool.put(first)
	if pool.trim(); pool.idleBytes != 0 {
		t.Fatalf("%d bytes are left after a trim", pool.idleBytes)
	}
}
