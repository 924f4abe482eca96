package server

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/vfs"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// segment is a real file that counts its reads and the sections that hold it.
type segment struct {
	vfs.File
	content     string
	reads, held atomic.Int32
}

func newSegment(t testing.TB, size int) *segment {
	s, path := &segment{content: filler(size)}, filepath.Join(t.TempDir(), "segment")
	must(t, os.WriteFile(path, []byte(s.content), 0o600))
	var err error
	s.File, err = vfs.OS{}.OpenFile(path, os.O_RDONLY)
	must(t, err)
	t.Cleanup(func() {
		must(t, s.Close())
		if n := s.held.Load(); n != 0 {
			t.Errorf("%d sections were never released", n)
		}
	})
	return s
}

func (s *segment) Release()        { s.held.Add(-1) }
func (s *segment) Descriptor() int { return s.File.(vfs.Descriptor).Descriptor() }

func (s *segment) ReadAt(p []byte, offset int64) (int, error) {
	s.reads.Add(1)
	return s.File.ReadAt(p, offset)
}

// serve answers every request with sections of these lengths, the nth from position n.
func (s *segment) serve(lengths ...int) handleFunc {
	return func(_ context.Context, _ *Request, out *wire.Response) (Later, error) {
		var response wire.FetchResponse
		for i, length := range lengths {
			s.held.Add(1)
			section := vfs.Section{File: s, Offset: int64(i), Length: length, Holder: s}
			response.Partitions = append(response.Partitions, wire.FetchPartition{Records: section})
		}
		return nil, out.EncodeFetch(4, &response)
	}
}

func TestSectionsArriveWhole(t *testing.T) {
	onBothNetworks(t, func(t *testing.T, r *rig) {
		lengths := []int{8 << 20, 100, 40_000, 0, 100_001}
		log := newSegment(t, 8<<20)
		r.start(Options{}, log.serve(lengths...))
		p := r.dial()
		p.send(framed(keyPlain, 0, ""), framed(keyPlain, 1, ""))
		for want := range int32(2) {
			id, body := p.receive()
			response := kmsg.FetchResponse{Version: 4}
			must(t, response.ReadFrom([]byte(body)))
			for i, length := range lengths {
				if got := response.Topics[0].Partitions[i].RecordBatches; id != want || string(got) != log.content[i:i+length] {
					t.Fatalf("section %d of answer %d differs", i, id)
				}
			}
		}
	})
}

func TestAShortSectionClosesTheConnection(t *testing.T) {
	onBothNetworks(t, func(t *testing.T, r *rig) {
		r.start(Options{}, newSegment(t, 100_000).serve(100_001, 50_000))
		p := r.dial()
		p.send(framed(keyPlain, 1, ""), framed(keyPlain, 2, ""))
		if n := p.drain(); n > 100_100 {
			t.Fatalf("%d bytes arrived, so some followed the gap", n)
		}
		r.wantEnd(reasonShortSection, "unexpected EOF")
	})
}

func TestAHangUpDuringASectionIsOrdinary(t *testing.T) {
	onBothNetworks(t, func(t *testing.T, r *rig) {
		log := newSegment(t, 1<<20)
		r.start(Options{}, log.serve(1<<20))
		p := r.dial()
		p.send(strings.Repeat(framed(keyPlain, 1, ""), 100))
		p.receive()
		must(t, p.Close())
		r.wantEnd(reasonHangUp, "")
	})
}

func TestAClientThatNeverReadsStopsBeingServed(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		var handled atomic.Int32
		r.start(Options{}, func(_ context.Context, _ *Request, out *wire.Response) (Later, error) {
			handled.Add(1)
			say(out, filler(10_000))
			return nil, nil
		})
		r.dial().send(strings.Repeat(framed(keyPlain, 1, ""), 1000))
		time.Sleep(unreadTimeout - time.Second)
		if n := handled.Load(); n > 40 || r.logs.Len() > 0 {
			t.Fatalf("%d answers were made, and the log says %v", n, r.logs.All())
		}
		r.wantEnd(reasonNotReading, "nothing was read")
	})
}

func TestUnreadAnswersShareTheBudget(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start(Options{MemoryBudget: 3 << 20}, func(_ context.Context, _ *Request, out *wire.Response) (Later, error) {
			say(out, filler(1_000_000))
			return nil, nil
		})
		for range 10 {
			r.dial().send(framed(keyPlain, 1, ""))
		}
		time.Sleep(2 * evictionTimeout)
		synctest.Wait()
		if n := r.closedFor(reasonNotReading); n != 7 {
			t.Fatalf("%d connections were closed, want all but the three that fit", n)
		}
	})
}
