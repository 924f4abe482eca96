package record

import (
	"encoding/binary"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// zstdBomb is a valid batch of one record whose value is that many blocks of
// 128 KiB of zeros, in four bytes each. The frame starts with header.
func zstdBomb(header string, blocks int) Batch {
	size := int64(blocks) * zstdMaxBlock
	fields := binary.AppendVarint([]byte{0, 0, 0, 1}, size)
	start := append(binary.AppendVarint(nil, int64(len(fields))+size+1), fields...)
	frame := append([]byte("\x28\xb5\x2f\xfd"+header), byte(len(start)<<3), 0, 0)
	frame = append(frame, start...)
	for range blocks {
		frame = append(frame, 0x02, 0x00, 0x10, 0)
	}
	return withPayload(batchOf(kmsg.Record{}), kafka.Zstd, append(frame, 0x09, 0, 0, 0))
}

const (
	hugeWindow = "\x00\x88" // 128 MiB, and no content size
	// oneSegment states the size of a bomb of 512 blocks, which is then its window too.
	oneSegment = "\xa0\x0d\x00\x00\x04"
)

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestNoBatchIsRefusedForItsRatio(t *testing.T) {
	c := NewCodecs()
	for _, header := range []string{hugeWindow, oneSegment} {
		if _, err := c.Validate(zstdBomb(header, 512), defaultRules(), now); err != nil {
			t.Errorf("header %x: %v", header, err)
		}
	}
}

func TestBombsShareBoundedMemory(t *testing.T) {
	plain := batchOf(kmsg.Record{Value: make([]byte, 12<<20)})
	bombs := []Batch{zstdBomb(hugeWindow, 16_000), gzipForm.of(plain), rawSnappy.of(plain), xerialForm.of(plain), goLZ4.of(plain)}
	c, rules := NewCodecs(), defaultRules()
	rules.MaxInflatedBytes = 9 << 20
	// Without a collection, idle buffers are not dropped, and all that is allocated counts as held.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	allocated := allocatedBy(func() {
		var callers sync.WaitGroup
		for i := range 40 {
			callers.Go(func() {
				if _, err := c.Validate(bombs[i%len(bombs)], rules, now); kafka.CodeOf(err) != kafka.InvalidRecord {
					t.Errorf("bomb %d: %v", i%len(bombs), err)
				}
			})
		}
		callers.Wait()
	})
	if allocated > 90<<20 {
		t.Fatalf("allocated %d MiB", allocated>>20)
	}
}

func TestSmallBatchesPassAQueueOfBombs(t *testing.T) {
	bomb, honest := zstdBomb(hugeWindow, 16_000), []Batch{javaZstd.of(events(16 << 10)), goLZ4.of(events(2 << 20))}
	synctest.Test(t, func(t *testing.T) {
		c := NewCodecs()
		must(c.streams.get()) // stands for a bomb that is being read
		const bombs = 2000
		refusals := make(chan error, bombs)
		for range bombs {
			go func() {
				_, err := c.Validate(bomb, defaultRules(), now)
				refusals <- err
			}()
		}
		synctest.Wait()
		for _, b := range honest {
			must(c.Validate(b, defaultRules(), now))
		}
		if len(refusals) > 0 {
			t.Fatalf("a bomb did not wait for its turn: %v", <-refusals)
		}
		c.Close()
		for range bombs {
			wantRefusal(t, <-refusals, kafka.RequestTimedOut, "stopping")
		}
	})
}

func TestLargeBuffersGoWhenIdle(t *testing.T) {
	c := NewCodecs()
	must(c.Validate(zstdBomb(hugeWindow, 100), defaultRules(), now))
	runtime.GC()
	if must(c.streams.get()).zstd.decoder != nil {
		t.Fatal("the stream's decoder outlived a collection")
	}
}

func TestValidateAllocatesNothingOnceWarm(t *testing.T) {
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector empties the zstd library's pools at random")
	}
	c, rules := NewCodecs(), defaultRules()
	for _, plain := range []Batch{events(16 << 10), events(300 << 10)} {
		for _, f := range allForms {
			b := f.of(plain)
			if n := testing.AllocsPerRun(10, func() { must(c.Validate(b, rules, now)) }); n > 0 {
				t.Errorf("%s, %d bytes: %v allocations", f.name, len(plain), n)
			}
		}
	}
}

func TestNewCodecsIsTiny(t *testing.T) {
	const rounds = 100
	each := allocatedBy(func() {
		for range rounds {
			NewCodecs().Close()
		}
	}) / rounds
	if each > 4096 {
		t.Fatalf("NewCodecs allocates %d bytes", each)
	}
}
