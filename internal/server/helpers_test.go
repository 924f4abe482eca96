package server

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tidemark-broker/tidemark/internal/memnet"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// The requests of these tests all have version 0, and a policy for each key.
const (
	keyPipelined int16 = 0
	keyPlain     int16 = 1
	keyCapped    int16 = 2 // at 100 bytes
	keyAmplified int16 = 3 // a hundredfold
	keyPanics    int16 = 4 // in Admit
	keyLengthy   int16 = 5
	keyKept      int16 = 6 // its Later keeps a megabyte
	keyUnknown   int16 = 999
)

// patience bounds each wait of a test.
const patience = 20 * time.Second

type handleFunc func(ctx context.Context, request *Request, out *wire.Response) (Later, error)

func (f handleFunc) Handle(ctx context.Context, request *Request, out *wire.Response) (Later, error) {
	return f(ctx, request, out)
}

func (handleFunc) Admit(_ string, key, _ int16) (Policy, error) {
	switch key {
	case keyPipelined:
		return Policy{Pipelined: true}, nil
	case keyPlain, int16(kmsg.ApiVersions):
		return Policy{}, nil
	case keyCapped:
		return Policy{MaxBytes: 100}, nil
	case keyAmplified:
		return Policy{Amplification: 100}, nil
	case keyLengthy:
		return Policy{Lengthy: true}, nil
	case keyKept:
		return Policy{DecodingBytes: func(int16, []byte) int { return 2 << 20 }, KeptPercent: 50}, nil
	case keyPanics:
		panic("bug in Admit")
	}
	return Policy{}, errors.New("unknown key")
}

// rawResponse is a response with any body.
type rawResponse struct {
	kmsg.HeartbeatResponse
	body []byte
}

func (r *rawResponse) AppendTo(dst []byte) []byte { return append(dst, r.body...) }

func say(out *wire.Response, text string) { out.Encode(&rawResponse{body: []byte(text)}) }

// echo answers with the request's body.
func echo(_ context.Context, request *Request, out *wire.Response) (Later, error) {
	say(out, string(request.Body))
	return nil, nil
}

// acknowledge answers "ok".
func acknowledge(_ context.Context, _ *Request, out *wire.Response) (Later, error) {
	say(out, "ok")
	return nil, nil
}

// rig is a server on one of the two networks.
type rig struct {
	*Server
	t        testing.TB
	logs     *observer.ObservedLogs
	registry *prometheus.Registry
	listen   func() (net.Listener, error)
	connect  func(address string) (net.Conn, error)
	address  string
}

func overTCP(t testing.TB) *rig {
	return &rig{
		t:       t,
		listen:  func() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") },
		connect: func(address string) (net.Conn, error) { return net.Dial("tcp", address) },
	}
}

// inBubble runs a test on a network in memory and a fake clock.
func inBubble(t *testing.T, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		test(t, &rig{
			t:       t,
			listen:  func() (net.Listener, error) { return network.Host("broker").Listen(":0") },
			connect: func(address string) (net.Conn, error) { return network.Host("client").Dial(t.Context(), address) },
		})
	})
}

func onBothNetworks(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Parallel()
	t.Run("tcp", func(t *testing.T) { test(t, overTCP(t)) })
	t.Run("memory", func(t *testing.T) { inBubble(t, test) })
}

func (r *rig) start(options Options, handle handleFunc) {
	core, logs := observer.New(zap.DebugLevel)
	r.logs, r.registry = logs, prometheus.NewRegistry()
	options.Handler, options.Log, options.Metrics = handle, zap.New(core), r.registry
	r.Server = New(options)
	r.t.Cleanup(func() {
		r.Close()
		if held := r.metric("tidemark_request_memory_bytes"); held != 0 {
			r.t.Errorf("%v bytes are still charged after Close", held)
		}
		if held := r.backlog.Load(); held != 0 {
			r.t.Errorf("the backlog is %d bytes after Close", held)
		}
	})
	r.addListener(ListenerOptions{})
}

// addListener makes later dials go to a new listener.
func (r *rig) addListener(options ListenerOptions) {
	listener, err := r.listen()
	must(r.t, err)
	r.address = listener.Addr().String()
	r.Serve("CLIENT", listener, options)
}

func must(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

// metric gives a gauge or a counter, for one label value if it has labels.
func (r *rig) metric(name string, label ...reason) (value float64) {
	families, err := r.registry.Gather()
	must(r.t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == name && (len(label) == 0 || m.GetLabel()[0].GetValue() == string(label[0])) {
				value += m.GetGauge().GetValue() + m.GetCounter().GetValue()
			}
		}
	}
	return value
}

func (r *rig) closedFor(why reason) int {
	return int(r.metric("tidemark_connections_closed_total", why))
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting until %s; the log: %v", what, r.logs.All())
		}
	}
}

// wantEnd waits for a connection to end for a reason. It then wants one log
// line that holds cause, or none if the reason is an ordinary one.
func (r *rig) wantEnd(why reason, cause string) {
	r.t.Helper()
	r.eventually("a connection ends as "+string(why), func() bool {
		return r.closedFor(why) > 0 && (why.message() == "" || r.logs.Len() > 0)
	})
	lines := r.logs.All()
	if why.message() == "" && len(lines) == 0 {
		return
	}
	fields := lines[0].ContextMap()
	if len(lines) != 1 || lines[0].Message != why.message() || !strings.Contains(fields["cause"].(string), cause) || fields["address"] == "" {
		r.t.Fatalf("want one line about %q, got %v", cause, lines)
	}
}

type peer struct {
	net.Conn
	t testing.TB
}

func (r *rig) dial() peer {
	socket, err := r.connect(r.address)
	must(r.t, err)
	r.t.Cleanup(func() { _ = socket.Close() })
	return peer{socket, r.t}
}

// claimed is a request's start, with any size.
func claimed(size int, key int16, id int32) string {
	head := binary.BigEndian.AppendUint32(nil, uint32(size))
	head = binary.BigEndian.AppendUint32(head, uint32(key)<<16)
	return string(binary.BigEndian.AppendUint32(head, uint32(id))) + "\x00\x04test"
}

const headerBytes = 14

func framed(key int16, id int32, body string) string {
	return claimed(headerBytes+len(body), key, id) + body
}

func filler(n int) string { return strings.Repeat("0123456", n/7+1)[:n] }

// send makes one write.
func (p peer) send(parts ...string) {
	p.t.Helper()
	must(p.t, p.SetWriteDeadline(time.Now().Add(patience)))
	_, err := io.WriteString(p, strings.Join(parts, ""))
	must(p.t, err)
}

// offer writes in the background, for as long as the server takes it.
func (p peer) offer(data []byte) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = p.SetWriteDeadline(time.Time{})
		_, _ = p.Write(data)
	}()
	p.t.Cleanup(func() {
		_ = p.Close()
		<-done
	})
}

func (p peer) want(id int32, body string) {
	p.t.Helper()
	if gotID, got := p.receive(); gotID != id || got != body {
		p.t.Fatalf("got answer %d of %d bytes, %.40q; want %d of %d bytes, %.40q", gotID, len(got), got, id, len(body), body)
	}
}

func (p peer) receive() (id int32, body string) {
	p.t.Helper()
	must(p.t, p.SetReadDeadline(time.Now().Add(patience)))
	var head [8]byte
	_, err := io.ReadFull(p, head[:])
	must(p.t, err)
	rest := make([]byte, binary.BigEndian.Uint32(head[:])-4)
	_, err = io.ReadFull(p, rest)
	must(p.t, err)
	return int32(binary.BigEndian.Uint32(head[4:])), string(rest)
}

// wantClosed wants the end of the stream, and nothing before it.
func (p peer) wantClosed() {
	p.t.Helper()
	if n := p.drain(); n > 0 {
		p.t.Fatalf("got %d bytes before the end", n)
	}
}

// drain reads to the end of the stream.
func (p peer) drain() int64 {
	p.t.Helper()
	must(p.t, p.SetReadDeadline(time.Now().Add(patience)))
	n, err := io.Copy(io.Discard, p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		p.t.Fatal("the connection is still open")
	}
	return n
}
