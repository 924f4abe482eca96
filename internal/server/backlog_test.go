package server

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-broker/tidemark/internal/wire"
)

func TestABurstOfUnreadAnswersIsShedAtOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		answer := filler(8 << 20)
		r.start(Options{}, func(_ context.Context, _ *Request, out *wire.Response) (Later, error) {
			say(out, answer)
			return nil, nil
		})
		for range 20 {
			r.dial().send(framed(keyPlain, 1, ""))
			synctest.Wait()
			if held := r.backlog.Load(); held > minBacklogBytes+9<<20 {
				t.Fatalf("unread answers hold %d bytes", held)
			}
		}
		reader := r.dial()
		reader.send(framed(keyPlain, 1, ""))
		reader.want(1, answer)
		if r.closedFor(reasonBacklog) == 0 {
			t.Fatal("no connection was closed for its backlog")
		}
	})
}

func TestTheLongestWaitingLatersAreShedFirst(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		finish := make(chan struct{})
		r.start(Options{}, func(context.Context, *Request, *wire.Response) (Later, error) {
			return func(ctx context.Context, out *wire.Response) error {
				select {
				case <-finish:
				case <-ctx.Done():
				}
				say(out, "ok")
				return nil
			}, nil
		})
		peers := make([]peer, minBacklogBytes>>20+2)
		for i := range peers {
			peers[i] = r.dial()
			peers[i].send(framed(keyKept, 1, ""))
			time.Sleep(2 * sweepInterval)
		}
		peers[0].wantClosed()
		close(finish)
		for _, p := range peers[len(peers)/2:] {
			p.want(1, "ok")
		}
	})
}

func TestFewLengthyRequestsRunAtATime(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		var running atomic.Int32
		finish := make(chan struct{})
		r.start(Options{}, func(ctx context.Context, request *Request, out *wire.Response) (Later, error) {
			if request.Key == keyLengthy {
				running.Add(1)
				<-finish
			}
			return acknowledge(ctx, request, out)
		})
		peers := make([]peer, 3*maxLengthy)
		for i := range peers {
			peers[i] = r.dial()
			peers[i].send(framed(keyLengthy, 1, ""))
		}
		other := r.dial()
		other.send(framed(keyPlain, 1, ""))
		other.want(1, "ok")
		synctest.Wait()
		if n := running.Load(); n != maxLengthy {
			t.Errorf("%d run at once, want %d", n, maxLengthy)
		}
		close(finish)
		for _, p := range peers {
			p.want(1, "ok")
		}
	})
}

func TestPeersAreShedLast(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		finish := make(chan struct{})
		r.start(Options{}, func(_ context.Context, request *Request, _ *wire.Response) (Later, error) {
			request.Client.Peer = string(request.Body) == "peer"
			return func(ctx context.Context, out *wire.Response) error {
				select {
				case <-finish:
				case <-ctx.Done():
				}
				say(out, "ok")
				return nil
			}, nil
		})
		oldest, client := r.dial(), r.dial()
		oldest.send(framed(keyKept, 1, "peer"))
		time.Sleep(time.Minute)
		client.send(framed(keyKept, 1, ""))
		time.Sleep(time.Second)
		for range minBacklogBytes >> 20 {
			r.dial().send(framed(keyKept, 1, ""))
			synctest.Wait()
		}
		client.wantClosed()
		close(finish)
		oldest.want(1, "ok")
	})
}
