package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-broker/tidemark/internal/wire"
)

func TestFramesOfEverySizeInOneStream(t *testing.T) {
	onBothNetworks(t, func(_ *testing.T, r *rig) {
		r.start(Options{}, echo)
		const fits = readBufferBytes - headerBytes
		sizes := []int{0, 1, scrapBytes, fits - 4, fits, fits + 1, 5, 1 << 20, 900_000, 7, maxOrdinaryBytes + 1, 3}
		var stream []byte
		for i, size := range sizes {
			stream = append(stream, framed(keyPlain, int32(i), filler(size))...)
		}
		p := r.dial()
		p.offer(stream)
		sent := 0
		for i, size := range sizes {
			p.want(int32(i), filler(size))
			sent += 8 + size
		}
		r.eventually("the bytes are counted", func() bool {
			return r.metric("tidemark_network_received_bytes_total") == float64(len(stream)) &&
				r.metric("tidemark_network_sent_bytes_total") == float64(sent) && r.metric("tidemark_connections_open") == 1
		})
	})
}

func TestAFrameMayArriveInPieces(t *testing.T) {
	onBothNetworks(t, func(_ *testing.T, r *rig) {
		r.start(Options{}, echo)
		p := r.dial()
		frame, sent := framed(keyPlain, 1, filler(3*scrapBytes)), 0
		for _, end := range []int{1, 3, 4, 7, 8, 15, scrapBytes, 2 * scrapBytes, len(frame) - 1, len(frame)} {
			p.send(frame[sent:end])
			sent = end
			r.eventually("the piece is read", func() bool { return r.metric("tidemark_network_received_bytes_total") == float64(sent) })
		}
		p.want(1, filler(3*scrapBytes))
	})
}

func TestAnAnswerDoesNotWaitForTheNextRequest(t *testing.T) {
	onBothNetworks(t, func(_ *testing.T, r *rig) {
		r.start(Options{}, echo)
		p := r.dial()
		p.send(framed(keyPlain, 1, "first"), claimed(1000, keyPlain, 2))
		p.want(1, "first")
	})
}

func TestAnswersReadyTogetherLeaveInOneWrite(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		var writes atomic.Int32
		listen := r.listen
		r.listen = func() (net.Listener, error) {
			listener, err := listen()
			return hookedListener{listener, func() (net.Conn, error) {
				socket, err := listener.Accept()
				return countingConn{socket, &writes}, err
			}}, err
		}
		r.start(Options{}, echo)
		p := r.dial()
		p.send(framed(keyPlain, 1, "a"), framed(keyPipelined, 2, "b"), framed(keyPlain, 3, "c"))
		p.want(1, "a")
		p.want(2, "b")
		p.want(3, "c")
		if n := writes.Load(); n != 1 {
			t.Fatalf("%d writes", n)
		}
	})
}

type countingConn struct {
	net.Conn
	writes *atomic.Int32
}

func (c countingConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestTheHandlerKnowsItsClient(t *testing.T) {
	onBothNetworks(t, func(_ *testing.T, r *rig) {
		r.start(Options{}, func(_ context.Context, request *Request, out *wire.Response) (Later, error) {
			c := request.Client
			say(out, fmt.Sprintln(c.Listener, c.Host, c.Remote, request.ClientID, request.Version, c.State))
			c.State = "seen"
			return nil, nil
		})
		p := r.dial()
		local := p.LocalAddr().(*net.TCPAddr)
		p.send(framed(keyPlain, 1, ""))
		p.want(1, fmt.Sprintln("CLIENT", local.IP, local, "test", 0, nil))
		p.send("\x00\x00\x00\x0b\x00\x12\x03\xe7\x00\x00\x00\x02\xff\xff\xff") // ApiVersions v999
		p.want(2, fmt.Sprintln("CLIENT", local.IP, local, "", 999, "seen"))
	})
}

// misbehave fails in the way that the body names, after filling out.
func misbehave(_ context.Context, request *Request, out *wire.Response) (Later, error) {
	body := string(request.Body)
	act := func(_ context.Context, out *wire.Response) error {
		say(out, body)
		switch strings.TrimPrefix(body, "later ") {
		case "fail":
			return errors.New("the body does not parse")
		case "panic":
			panic("bug in the handler")
		}
		return nil
	}
	if strings.HasPrefix(body, "later ") {
		return act, nil
	}
	return nil, act(context.Background(), out)
}

func TestBadInputCostsOnlyItsConnection(t *testing.T) {
	for name, test := range map[string]struct {
		input string
		why   reason
		cause string
	}{
		"negative size":  {"\xff\xff\xff\xff", reasonMalformed, "-1 bytes"},
		"no header":      {"\x00\x00\x00\x00", reasonMalformed, "0 bytes"},
		"bad header":     {"\x00\x00\x00\x0a\x00\x01\x00\x00\x00\x00\x00\x01\x00\x09", reasonMalformed, "request header"},
		"above the node": {claimed(1001, keyPlain, 9)[:4], reasonOversized, "socket.request.max.bytes=1000"},
		"above the key":  {claimed(101, keyCapped, 9), reasonOversized, "limit of 100"},
		"unknown key":    {claimed(500, keyUnknown, 9), reasonNotServed, "key 999"},
		"Admit panics":   {claimed(500, keyPanics, 9), reasonPanic, "bug in Admit"},
		"Handle fails":   {framed(keyPlain, 9, "fail"), reasonFailed, "Fetch (key 1) v0: the body does not parse"},
		"Handle panics":  {framed(keyPlain, 9, "panic"), reasonPanic, "bug in the handler"},
		"Later fails":    {framed(keyPipelined, 9, "later fail") + framed(keyPipelined, 10, "never"), reasonFailed, "does not parse"},
		"Later panics":   {framed(keyPlain, 9, "later panic"), reasonPanic, "bug in the handler"},
	} {
		t.Run(name, func(t *testing.T) {
			onBothNetworks(t, func(t *testing.T, r *rig) {
				r.start(Options{MaxRequestBytes: 1000}, misbehave)
				bystander, p := r.dial(), r.dial()
				p.send(framed(keyPipelined, 1, "later fine"), framed(keyPipelined, 2, "fine"), test.input)
				p.want(1, "later fine")
				p.want(2, "fine")
				p.wantClosed()
				r.wantEnd(test.why, test.cause)
				if id := r.logs.All()[0].ContextMap()["client_id"]; id != "test" {
					t.Errorf("logged client id %q", id)
				}
				bystander.send(framed(keyPlain, 1, filler(1000-headerBytes)))
				bystander.want(1, filler(1000-headerBytes))
			})
		})
	}
}

func TestOtherProtocolsAreNamed(t *testing.T) {
	for cause, input := range map[string]string{"TLS": "\x16\x03\x01\x02\x00\x01", "HTTP": "GET /metrics HTTP/1.1\r\n\r\n"} {
		inBubble(t, func(_ *testing.T, r *rig) {
			r.start(Options{}, echo)
			p := r.dial()
			p.send(input)
			p.wantClosed()
			r.wantEnd(reasonWrongProtocol, cause)
		})
	}
}

func TestRequestsBeforeAHangUpAreHandled(t *testing.T) {
	onBothNetworks(t, func(t *testing.T, r *rig) {
		var handled atomic.Int32
		hungUp := make(chan struct{})
		r.start(Options{}, func(ctx context.Context, request *Request, out *wire.Response) (Later, error) {
			<-hungUp
			if ctx.Err() == nil {
				handled.Add(1)
			}
			if request.Key == keyPlain {
				say(out, filler(flushBytes)) // written at once, to nobody
			}
			return nil, nil
		})
		p := r.dial()
		p.send(strings.Repeat(framed(keyPlain, 1, "")+framed(keyPipelined, 2, filler(1000)), 40))
		must(t, p.Close())
		close(hungUp)
		r.wantEnd(reasonHangUp, "")
		if n := handled.Load(); n != 80 {
			t.Fatalf("%d of 80 requests were handled", n)
		}
	})
}

// The end of a stream that comes with its last bytes brings no event of its own.
func TestAnEndRightBehindARequestIsNoticed(t *testing.T) {
	for name, end := range map[string]func(*net.TCPConn) error{
		"half close": (*net.TCPConn).CloseWrite,
		"reset":      func(c *net.TCPConn) error { return errors.Join(c.SetLinger(0), c.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			r := overTCP(t)
			r.start(Options{}, func(ctx context.Context, request *Request, out *wire.Response) (Later, error) {
				if request.Key == keyPipelined {
					return nil, nil
				}
				return echo(ctx, request, out)
			})
			for i := range 40 {
				p := r.dial()
				p.send(framed(keyPlain, 1, "hello"))
				p.want(1, "hello")
				p.send(framed(int16(i%2), 2, "goodbye"))
				must(t, end(p.Conn.(*net.TCPConn)))
			}
			r.eventually("all have ended", func() bool { return r.closedFor(reasonHangUp) == 40 })
		})
	}
}

func TestIdleAndStalledConnectionsAreClosed(t *testing.T) {
	const idle = time.Minute
	wantEndAfter := func(r *rig, timeout time.Duration, why reason, cause string) {
		time.Sleep(timeout - time.Millisecond)
		if r.logs.Len() > 0 {
			r.t.Fatalf("closed early: %v", r.logs.All())
		}
		time.Sleep(3 * sweepInterval)
		synctest.Wait()
		if r.closedFor(why) != 1 {
			r.t.Fatalf("not closed as %s after %v", why, timeout)
		}
		r.wantEnd(why, cause)
	}
	inBubble(t, func(_ *testing.T, r *rig) {
		r.start(Options{IdleTimeout: idle}, func(context.Context, *Request, *wire.Response) (Later, error) {
			return func(_ context.Context, out *wire.Response) error {
				time.Sleep(2 * idle)
				say(out, "late")
				return nil
			}, nil
		})
		p := r.dial()
		r.addListener(ListenerOptions{Unbudgeted: true})
		r.dial()
		p.send(framed(keyPlain, 1, ""))
		time.Sleep(2 * idle)
		p.want(1, "late")
		wantEndAfter(r, idle, reasonIdle, "connections.max.idle.ms=60000")
	})
	for _, sent := range []int{2, 20, 2 * readBufferBytes} {
		inBubble(t, func(_ *testing.T, r *rig) {
			r.start(Options{}, echo)
			p := r.dial()
			time.Sleep(2 * stallTimeout)
			p.send(framed(keyPlain, 1, filler(1<<20))[:sent])
			wantEndAfter(r, stallTimeout, reasonStalled, "no headway")
		})
	}
}
