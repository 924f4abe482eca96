package coordinator

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func TestOffsetsExpireOnTimeHoweverOftenTheCoordinatorMoves(t *testing.T) {
	for _, codec := range []kafka.Codec{kafka.Uncompressed, kafka.Gzip, kafka.Snappy, kafka.LZ4, kafka.Zstd} {
		synctest.Test(t, func(t *testing.T) {
			h := newHarness(t, codec)
			h.lead()
			h.want(h.Commit(t.Context(), commitAt(time.Now(), 7)), nil)
			for range 4 {
				h.lead()
				h.wantOffset("orders", 7)
				time.Sleep(retention / 4)
			}
			synctest.Wait()
			h.wantPhase(group.Dead)
			h.lead()
			h.wantOffset("orders", -1)

			for _, batch := range h.log.batches {
				if batch.Codec() != codec {
					t.Errorf("a batch is %v, want %v", batch.Codec(), codec)
				}
			}
			if values := h.metricValues(); values["tidemark_group_offsets_expired_total"] != 1 || values["tidemark_groups_expired_total"] != 1 {
				t.Errorf("the metrics are %v", values)
			}
			if lines := h.lines.All(); len(lines) != 1 || lines[0].ContextMap()["group"] != testGroup {
				t.Errorf("the log has %v", lines)
			}
		})
	}
}

func commitAt(now time.Time, offset int64) *group.Commit {
	commit := commitOf("orders", offset)
	commit.Offsets[0].CommitTimeMs = now.UnixMilli()
	return commit
}

func TestAnExpiryThatCannotBeWrittenIsMadeUpFor(t *testing.T) {
	for _, refusal := range []error{kafka.NotEnoughReplicas, kafka.StorageError} {
		inBubble(t, func(t *testing.T, h *harness) {
			h.want(h.Commit(t.Context(), commitAt(time.Now(), 7)), nil)
			h.log.change(func() { h.log.appendError = refusal })
			time.Sleep(retention + checkInterval/2)
			h.wantOffset("orders", 7)
			h.log.change(func() { h.log.appendError = nil })
			time.Sleep(checkInterval)
			h.wantPhase(group.Dead)
		})
	}
}
