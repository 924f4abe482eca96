package peer_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/memnet"
	"github.com/tidemark-broker/tidemark/internal/peer"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// remote is the other end. It answers each request with the bytes that answer gives.
type remote struct {
	conn            *peer.Conn
	network         *memnet.Network
	dials, requests atomic.Int32
}

type answerFunc func(header wire.RequestHeader, body []byte) []byte

func withRemote(t *testing.T, answer answerFunc, test func(*testing.T, *remote)) {
	synctest.Test(t, func(t *testing.T) {
		r := &remote{network: memnet.New()}
		listener, err := r.network.Host("far").Listen(":1")
		if err != nil {
			t.Fatal(err)
		}
		r.conn = peer.New(peer.Options{Dial: r.network.Host("near").Dial, Address: "far:1", ClientID: "me", MaxResponseBytes: 1 << 20})
		defer listener.Close()
		defer r.conn.Close()
		go func() {
			for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
				r.dials.Add(1)
				go r.serve(socket, answer)
			}
		}()
		test(t, r)
	})
}

func (r *remote) serve(socket net.Conn, answer answerFunc) {
	defer socket.Close()
	for {
		var size uint32
		if binary.Read(socket, binary.BigEndian, &size) != nil {
			return
		}
		frame := make([]byte, size)
		_, _ = io.ReadFull(socket, frame) // a short frame fails the next read too
		var header wire.RequestHeader
		body, _ := header.Decode(frame)
		r.requests.Add(1)
		_, _ = socket.Write(answer(header, body))
	}
}

func (r *remote) reset() { r.network.Reset(r.network.Host("near"), r.network.Host("far")) }

func frame(correlationID int32, rest []byte) []byte {
	size := binary.BigEndian.AppendUint32(nil, uint32(4+len(rest)))
	return append(binary.BigEndian.AppendUint32(size, uint32(correlationID)), rest...)
}

// echo returns a SASLAuthenticate request's bytes, behind a header with a tag if it may have one.
func echo(header wire.RequestHeader, body []byte) []byte {
	request := kmsg.SASLAuthenticateRequest{Version: header.Version}
	if request.ReadFrom(body) != nil || header.ClientID != "me" {
		return frame(-1, nil)
	}
	var tags []byte
	if request.IsFlexible() {
		tags = []byte{1, 7, 2, 'x', 'y'}
	}
	response := kmsg.SASLAuthenticateResponse{Version: header.Version, SASLAuthBytes: request.SASLAuthBytes}
	return frame(header.CorrelationID, response.AppendTo(tags))
}

func (r *remote) echo(ctx context.Context, version int16, payload []byte) ([]byte, error) {
	response, err := r.conn.Request(ctx, &kmsg.SASLAuthenticateRequest{Version: version, SASLAuthBytes: payload})
	if err != nil {
		return nil, err
	}
	return response.(*kmsg.SASLAuthenticateResponse).SASLAuthBytes, nil
}

func TestConcurrentRequestsShareAConnectionAndKeepTheirAnswers(t *testing.T) {
	withRemote(t, echo, func(t *testing.T, r *remote) {
		var callers sync.WaitGroup
		for i, size := range []int{0, 1, 495, 496, 497, 5000, 700_000} {
			callers.Go(func() {
				payload := bytes.Repeat([]byte{byte(i)}, size)
				got, err := r.echo(t.Context(), int16(i%3), payload)
				time.Sleep(time.Second) // the others use the connection meanwhile
				if err != nil || !bytes.Equal(got, payload) {
					t.Errorf("%d bytes came back as %d others: %v", size, len(got), err)
				}
			})
		}
		if callers.Wait(); r.dials.Load() != 1 {
			t.Errorf("%d connections", r.dials.Load())
		}
	})
}

func TestExchangeGivesTheBodyInOneBuffer(t *testing.T) {
	withRemote(t, echo, func(t *testing.T, r *remote) {
		request := &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: make([]byte, 10_000)}
		want := (&kmsg.SASLAuthenticateResponse{Version: 2, SASLAuthBytes: request.SASLAuthBytes}).AppendTo(nil)
		first, err := r.conn.Exchange(t.Context(), request)
		if err != nil || !bytes.Equal(first, want) {
			t.Fatalf("%d bytes, %v", len(first), err)
		}
		if second, err := r.conn.Exchange(t.Context(), request); err != nil || &second[0] != &first[0] {
			t.Errorf("the buffer was not reused: %v", err)
		}
	})
}

func TestABadResponseDropsTheConnection(t *testing.T) {
	for cause, response := range map[string][]byte{
		"claims 2147483647 bytes": {0x7f, 0xff, 0xff, 0xff},
		"claims -1 bytes":         {0xff, 0xff, 0xff, 0xff},
		"in place of 1":           frame(9, []byte{0}),
		"cut short":               frame(1, []byte{1, 0, 200}),
		"not asked for":           append(frame(1, []byte{0}), 0),
		"enough data":             frame(1, []byte{0}),
	} {
		answer := func(header wire.RequestHeader, body []byte) []byte {
			if header.CorrelationID == 1 {
				return response
			}
			return echo(header, body)
		}
		withRemote(t, answer, func(t *testing.T, r *remote) {
			if _, err := r.echo(t.Context(), 2, nil); err == nil || !strings.Contains(err.Error(), cause) || errors.Is(err, peer.ErrNotSent) {
				t.Errorf("got %v, want %q", err, cause)
			}
			if _, err := r.echo(t.Context(), 2, nil); err != nil || r.dials.Load() != 2 {
				t.Errorf("%v on connection %d", err, r.dials.Load())
			}
		})
	}
}

func TestOnlyARequestThatNeverLeftIsNotSent(t *testing.T) {
	withRemote(t, func(wire.RequestHeader, []byte) []byte { return nil }, func(t *testing.T, r *remote) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := r.echo(ctx, 0, nil); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, peer.ErrNotSent) {
			t.Errorf("an unanswered request gives %v", err)
		}
		if _, err := r.echo(ctx, 0, nil); !errors.Is(err, peer.ErrNotSent) {
			t.Errorf("a request without time gives %v", err)
		}
		time.AfterFunc(time.Second, r.conn.Close)
		if _, err := r.echo(t.Context(), 0, nil); err == nil || errors.Is(err, peer.ErrNotSent) {
			t.Errorf("a request that Close ends gives %v", err)
		}
		if _, err := r.echo(t.Context(), 0, nil); !errors.Is(err, peer.ErrNotSent) || r.requests.Load() != 2 {
			t.Errorf("after Close: %v, and %d requests", err, r.requests.Load())
		}
	})
}

func TestWatchSeesABreakAndOtherwiseKeepsTheConnection(t *testing.T) {
	withRemote(t, echo, func(t *testing.T, r *remote) {
		for _, step := range []struct {
			watch time.Duration
			dials int32
		}{{time.Second, 1}, {time.Hour, 1}, {time.Second, 2}} {
			if _, err := r.echo(t.Context(), 0, nil); err != nil || r.dials.Load() != step.dials {
				t.Fatalf("%v on connection %d, want %d", err, r.dials.Load(), step.dials)
			}
			began, breaker := time.Now(), time.AfterFunc(time.Minute, r.reset)
			ctx, cancel := context.WithTimeout(t.Context(), step.watch)
			r.conn.Watch(ctx)
			cancel()
			if breaker.Stop(); time.Since(began) != min(step.watch, time.Minute) {
				t.Errorf("a watch of %v took %v", step.watch, time.Since(began))
			}
		}
	})
}
