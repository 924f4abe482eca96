package server

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-broker/tidemark/internal/wire"
)

type hookedListener struct {
	net.Listener
	accept func() (net.Conn, error)
}

func (l hookedListener) Accept() (net.Conn, error) { return l.accept() }

func TestAcceptGoesOnAfterErrors(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		listen, recovered, attempts := r.listen, time.Now().Add(10*time.Second), 0
		r.listen = func() (net.Listener, error) {
			listener, err := listen()
			return hookedListener{listener, func() (net.Conn, error) {
				if time.Now().Before(recovered) {
					attempts++
					return nil, syscall.EMFILE
				}
				return listener.Accept()
			}}, err
		}
		r.start(Options{}, echo)
		p := r.dial()
		p.send(framed(keyPlain, 1, "hello"))
		p.want(1, "hello")
		if attempts > 20 || r.logs.Len() != 1 {
			t.Fatalf("%d attempts, and the log says %v", attempts, r.logs.All())
		}
	})
}

func TestCloseLetsARunningRequestAnswer(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start(Options{}, func(ctx context.Context, _ *Request, _ *wire.Response) (Later, error) {
			time.Sleep(closeGrace / 4)
			return func(laterCtx context.Context, out *wire.Response) error {
				time.Sleep(closeGrace / 4)
				say(out, "done")
				return errors.Join(ctx.Err(), laterCtx.Err())
			}, nil
		})
		p := r.dial()
		p.send(framed(keyPipelined, 1, ""), framed(keyPipelined, 2, ""))
		synctest.Wait()
		start := time.Now()
		r.Close()
		if took := time.Since(start); took != closeGrace/2 {
			t.Errorf("Close took %v", took)
		}
		p.want(1, "done")
		p.wantClosed()
	})
}

func TestCloseEndsEveryKindOfWait(t *testing.T) {
	onBothNetworks(t, func(t *testing.T, r *rig) {
		g := newGate()
		r.start(Options{MemoryBudget: 1}, func(ctx context.Context, request *Request, out *wire.Response) (Later, error) {
			switch string(request.Body) {
			case "block":
				g.handled.Add(1)
				<-ctx.Done()
			case "flood":
				g.handled.Add(1)
				say(out, filler(16<<20))
			default:
				return g.handle(ctx, request, out)
			}
			return nil, nil
		})
		r.dial()
		r.dial().send(claimed(1000, keyPlain, 1))
		r.dial().send(framed(keyPlain, 1, "block"))
		r.dial().send(framed(keyPlain, 1, "flood"))
		r.dial().send(framed(keyPlain, 1, "wait"), framed(keyPlain, 2, "never"))
		r.eventually("all are waiting", func() bool { return g.handled.Load() == 3 })
		for range 2 {
			r.dial().offer([]byte(claimed(1<<20, keyPlain, 1) + filler(100_000)))
		}
		r.eventually("one waits for memory", r.ordinary.contended)

		r.Close()
		if n := r.metric("tidemark_connections_closed_total"); n != 7 || g.handled.Load() != 3 || g.abandoned.Load() != 1 {
			t.Fatalf("%v of 7 connections ended, after %d requests", n, g.handled.Load())
		}
		if n := r.closedFor(reasonHangUp); n > 0 {
			t.Errorf("%d clients were said to have hung up", n)
		}
	})
}

func TestServeAfterCloseClosesTheListener(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start(Options{}, echo)
		r.Close()
		r.addListener(ListenerOptions{})
		if _, err := r.connect(r.address); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatalf("dialling gave %v", err)
		}
	})
}

// FuzzStream checks that any bytes end in a closed connection, and never in a panic.
func FuzzStream(f *testing.F) {
	f.Add([]byte(framed(keyPipelined, 1, "later on") + framed(keyAmplified, 2, "now") + claimed(1<<20, keyPlain, 3)))
	f.Fuzz(func(t *testing.T, stream []byte) {
		inBubble(t, func(t *testing.T, r *rig) {
			r.start(Options{IdleTimeout: time.Second}, misbehave)
			p := r.dial()
			p.offer(stream)
			must(t, p.SetReadDeadline(time.Now().Add(2*stallTimeout)))
			_, err := io.Copy(io.Discard, p)
			must(t, err)
		})
	})
}

// pingPong returns a function that makes one exchange, without allocating.
func pingPong(t testing.TB, p peer, requestBytes int) func() {
	request := []byte(framed(keyPlain, 1, filler(requestBytes)))
	p.send(string(request))
	_, body := p.receive()
	must(t, p.SetDeadline(time.Time{}))
	answer := make([]byte, 8+len(body))
	return func() {
		_, err := p.Write(request)
		must(t, err)
		_, err = io.ReadFull(p.Conn, answer)
		must(t, err)
	}
}

// answerFixed answers without allocating, at once or through a Later.
func answerFixed(late bool) handleFunc {
	response := &rawResponse{body: make([]byte, 50)}
	later := func(_ context.Context, out *wire.Response) error {
		out.Encode(response)
		return nil
	}
	return func(ctx context.Context, _ *Request, out *wire.Response) (Later, error) {
		if late {
			return later, nil
		}
		return nil, later(ctx, out)
	}
}

func BenchmarkPingPong(b *testing.B) {
	run := func(name string, requestBytes int, handler func(*testing.B) handleFunc) {
		b.Run(name, func(b *testing.B) {
			r := overTCP(b)
			r.start(Options{}, handler(b))
			exchange := pingPong(b, r.dial(), requestBytes)
			b.ReportAllocs()
			for b.Loop() {
				exchange()
			}
		})
	}
	atOnce := func(*testing.B) handleFunc { return answerFixed(false) }
	run("128B", 128, atOnce)
	run("128B later", 128, func(*testing.B) handleFunc { return answerFixed(true) })
	run("16KiB", 16<<10, atOnce)
	run("1MiB in", 1<<20, atOnce)
	run("6MiB in", 6<<20, atOnce)
	run("1MiB out", 128, func(b *testing.B) handleFunc { return newSegment(b, 1<<20).serve(1 << 20) })
}

func BenchmarkPingPongParallel(b *testing.B) {
	r := overTCP(b)
	r.start(Options{}, answerFixed(false))
	b.SetParallelism(8)
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		exchange := pingPong(b, r.dial(), 128)
		for pb.Next() {
			exchange()
		}
	})
}
