package coordinator

import (
	"testing"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

const stagingProducer = 7

func (h *harness) stage(offset int64, check func() error) error {
	commit := commitOf("orders", offset)
	commit.StagedBy = &group.Producer{ID: stagingProducer}
	return h.CommitInTransaction(h.t.Context(), commit, func(kafka.TopicPartition) error { return check() })
}

func (h *harness) endTransaction(kind byte) {
	_, _, err := h.AppendMarker(h.t.Context(), 0, stagingProducer, kind == commitMarker, func(epoch int32) (int64, error) {
		return h.log.AppendInternal(batchOf(stagingProducer, transactionalBit|controlBit, []byte{0, 0, 0, kind}, make([]byte, 6)), epoch)
	})
	h.want(err, nil)
}

func TestStagedOffsetsSurviveALoadAndAreCheckedOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness) {
		var checks int
		counting := func() error { checks++; return nil }
		h.want(h.stage(1, counting), nil)
		h.lead()
		h.want(h.stage(2, counting), nil)
		h.wantOffset("orders", kafka.NoOffset)
		h.endTransaction(commitMarker)
		h.wantOffset("orders", 2)
		if checks != 1 {
			t.Errorf("the transaction was checked %d times", checks)
		}
	})
}

func TestAMarkerThatOvertakesACheckMakesItVoid(t *testing.T) {
	inBubble(t, func(_ *testing.T, h *harness) {
		ended := false
		h.want(h.stage(1, func() error {
			if ended {
				return kafka.TransactionAbortable
			}
			h.endTransaction(abortMarker)
			ended = true
			return nil
		}), kafka.TransactionAbortable)
		h.endTransaction(commitMarker)
		h.wantOffset("orders", kafka.NoOffset)
	})
}
