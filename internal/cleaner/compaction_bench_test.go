package cleaner

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// BenchmarkCleaning compacts 300 MB of 100-byte records with a million keys, on the real disk.
func BenchmarkCleaning(b *testing.B) {
	codecs, settings := record.NewCodecs(), defaultCompaction()
	settings.IOBufferBytes = 512 << 10
	store := commitlog.NewStore(commitlog.StoreOptions{
		Disk: vfs.OS{}, Codecs: codecs, Log: zap.NewNop(),
		RaiseCheckpoint: func(string, commitlog.Checkpoint) error { return nil },
	})
	for b.Loop() {
		b.StopTimer()
		log, err := store.Create(filepath.Join(b.TempDir(), "table-0"), kafka.UUID{1}, commitlog.Settings{
			SegmentBytes: 1 << 30, SegmentIndexBytes: 10 << 20, IndexIntervalBytes: 4096,
			SegmentMs: 1, FlushMessages: math.MaxInt64, FlushMs: math.MaxInt64,
		})
		succeed(b, err)
		var builder record.Builder
		key, value := make([]byte, 16), make([]byte, 75)
		for batch := range int64(3001) {
			builder.Reset()
			for range 1000 {
				binary.BigEndian.PutUint32(key, rand.Uint32N(1_000_000))
				builder.Add(batch/3000*2, key, value) // the last batch rolls the segment
			}
			_, err := log.Append(builder.Batch(), 0)
			succeed(b, err)
		}
		succeed(b, log.Sync(log.End().Offset))
		due := backlogOf(Log{Log: log, HighWatermark: math.MaxInt64}, 0)
		b.SetBytes(due.bytes)
		b.StartTimer()

		succeed(b, newCleaning(due, settings, codecs, &throttle{}, newMetrics(nil)).run(b.Context()))
		log.Discard()
		store.Wait()
	}
}
