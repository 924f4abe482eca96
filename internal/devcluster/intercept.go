package devcluster

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/server"
	"github.com/tidemark-broker/tidemark/internal/vfs"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// script holds the faults that wait for requests, on whichever broker.
type script struct {
	mu       sync.Mutex
	failures map[kmsg.Key]failure
	lostAcks int
}

// failure is the error that the next few requests of a kind get.
type failure struct {
	code  kafka.ErrorCode
	count int
}

func (s *script) setFailure(key kmsg.Key, f failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failures == nil {
		s.failures = map[kmsg.Key]failure{}
	}
	s.failures[key] = f
}

func (s *script) setLostAcks(count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lostAcks = count
}

func (s *script) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures, s.lostAcks = nil, 0
}

// awaits tells what may befall a request, and uses nothing up.
func (s *script) awaits(key kmsg.Key) (fails, losesAck bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failures[key].count > 0, key == kmsg.Produce && s.lostAcks > 0
}

func (s *script) takeFailure(key kmsg.Key) (code kafka.ErrorCode, taken bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.failures[key]
	if f.count == 0 {
		return kafka.None, false
	}
	s.failures[key] = failure{f.code, f.count - 1}
	return f.code, true
}

func (s *script) takeLostAck() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.lostAcks > 0
	s.lostAcks = max(s.lostAcks-1, 0)
	return taken
}

// latency delays requests. The zero value does not.
type latency struct{ current atomic.Pointer[delay] }

type delay struct {
	length   time.Duration
	replaced chan struct{}
}

func (l *latency) set(length time.Duration) {
	if old := l.current.Swap(&delay{length, make(chan struct{})}); old != nil {
		close(old.replaced)
	}
}

func (l *latency) length() time.Duration {
	if d := l.current.Load(); d != nil {
		return d.length
	}
	return 0
}

// wait follows a change of the delay, so that healing frees the requests under way.
func (l *latency) wait(ctx context.Context) error {
	began := time.Now()
	for d := l.current.Load(); d != nil && d.length > 0; d = l.current.Load() {
		select {
		case <-time.After(d.length - time.Since(began)):
			return nil
		case <-d.replaced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

var (
	errLostAck      = errors.New("a fault lost the acknowledgement of a write")
	errUnackedWrite = errors.New("a fault failed a write with acks=0")
)

// interceptor stands between a node's server and its handler.
type interceptor struct {
	server.Handler
	member *member
}

// Handle implements server.Handler. The cluster's own requests pass untouched, as a super user's.
func (i *interceptor) Handle(ctx context.Context, raw *server.Request, out *wire.Response) (server.Later, error) {
	if client := raw.Client; client.Listener == internalListener || client.Listener == controllerListener {
		if client.Principal != ownPrincipal { // later on, answers that wait may be reading it
			client.Principal = ownPrincipal
		}
		return i.Handler.Handle(ctx, raw, out)
	}
	if err := i.member.latency.wait(ctx); err != nil {
		return nil, err
	}
	fails, losesAck := i.member.cluster.script.awaits(kmsg.Key(raw.Key))
	if !fails && !losesAck {
		return i.Handler.Handle(ctx, raw, out)
	}
	request := kmsg.RequestForKey(raw.Key)
	request.SetVersion(raw.Version)
	if request.ReadFrom(raw.Body) != nil {
		return i.Handler.Handle(ctx, raw, out) // which says what is wrong with it
	}
	if fails {
		return i.fail(ctx, raw, request, out)
	}
	return i.loseAck(ctx, raw, request.(*kmsg.ProduceRequest), out)
}

// fail answers with an error, and does nothing of what was asked.
func (i *interceptor) fail(ctx context.Context, raw *server.Request, request kmsg.Request, out *wire.Response) (server.Later, error) {
	if fetch, ok := request.(*kmsg.FetchRequest); ok && fetch.SessionEpoch > 0 {
		// It does not name all its partitions. This makes the client send one that does.
		out.Encode(&kmsg.FetchResponse{Version: fetch.Version, ErrorCode: int16(kafka.FetchSessionIDNotFound)})
		return nil, nil
	}
	if !canFail(request) {
		return i.Handler.Handle(ctx, raw, out)
	}
	code, taken := i.member.cluster.script.takeFailure(kmsg.Key(raw.Key))
	if !taken {
		return i.Handler.Handle(ctx, raw, out)
	}
	switch request := request.(type) {
	case *kmsg.ProduceRequest:
		if request.Acks == 0 {
			return nil, errUnackedWrite // closing the connection is the only way to tell
		}
	case *kmsg.MetadataRequest:
		// Clients ignore an answer without brokers, so it starts from the true one.
		return i.amend(ctx, raw, request, func(response kmsg.Response) error {
			failTopics(response.(*kmsg.MetadataResponse), code)
			return nil
		})
	}
	out.Encode(refuse(request, code))
	return nil, nil
}

// loseAck lets a write happen, and closes the connection in place of saying so.
func (i *interceptor) loseAck(ctx context.Context, raw *server.Request, request *kmsg.ProduceRequest, out *wire.Response) (server.Later, error) {
	if request.Acks == 0 {
		return i.Handler.Handle(ctx, raw, out)
	}
	return i.amend(ctx, raw, request, func(response kmsg.Response) error {
		if wroteAny(response.(*kmsg.ProduceResponse)) && i.member.cluster.script.takeLostAck() {
			return errLostAck
		}
		return nil
	})
}

func wroteAny(response *kmsg.ProduceResponse) bool {
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			if partition.ErrorCode == 0 {
				return true
			}
		}
	}
	return false
}

// amend has a request handled, and lets change alter the answer or withhold it.
func (i *interceptor) amend(ctx context.Context, raw *server.Request, request kmsg.Request, change func(kmsg.Response) error) (server.Later, error) {
	var draft wire.Response
	later, err := i.Handler.Handle(ctx, raw, &draft)
	if err != nil {
		return nil, err
	}
	response := request.ResponseKind()
	return func(ctx context.Context, out *wire.Response) error {
		if later != nil {
			if err := later(ctx, &draft); err != nil {
				return err
			}
		}
		if err := decodeAnswer(&draft, response); err != nil {
			return err
		}
		if err := change(response); err != nil {
			return err
		}
		out.Encode(response)
		return nil
	}, nil
}

func decodeAnswer(answer *wire.Response, into kmsg.Response) error {
	var frame frameBuffer
	if err := answer.Send(&frame); err != nil {
		return err
	}
	const correlationBytes, emptyTagsBytes = 4, 1
	frame.Next(wire.SizeBytes + correlationBytes)
	if into.IsFlexible() {
		frame.Next(emptyTagsBytes)
	}
	return into.ReadFrom(frame.Bytes())
}

// frameBuffer is a wire.Sink for answers without records.
type frameBuffer struct{ bytes.Buffer }

func (f *frameBuffer) WriteBytes(p []byte, _ bool) error {
	_, err := f.Write(p)
	return err
}

func (f *frameBuffer) WriteSection(vfs.Section) error { return errors.ErrUnsupported }
