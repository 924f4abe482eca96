package coordinator

import (
	"testing"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

const stagingProducer = 7

func (h *harness) stage(offset int64, checkGuard func() error) error {
	commit := commitOf("orders", offset)
	commit.StagedBy = &group.Producer{ID: stagingProducer}
	return h.CommitInTransaction(h.t.Context(), commit, func(kafka.TopicPartition) (func() error, error) { return checkGuard, nil })
}

func (h *harness) endTransaction(kind byte) {
	_, _, err := h.AppendMarker(h.t.Context(), 0, stagingProducer, kind == commitMarker, func(epoch int32) (int64, error) {
		return h.log.AppendInternal(batchOf(stagingProducer, transactionalBit|controlBit, []byte{0, 0, 0, kind}, make([]byte, 6)), epoch)
	})
	h.want(err, nil)
}

func TestStagedOffsetsSurviveALoad(t *testing.T) {
	inBubble(t, func(_ *testing.T, h *harness) {
		h.want(h.stage(1, func() error { return nil }), nil)
		h.lead()
		h.wantOffset("orders", kafka.NoOffset)
		h.endTransaction(commitMarker)
		h.wantOffset("orders", 1)
	})
}

func TestNothingIsStagedPastAFailedGuard(t *testing.T) {
	inBubble(t, func(_ *testing.T, h *harness) {
		h.want(h.stage(1, func() error { return kafka.InvalidTxnState }), kafka.InvalidTxnState)
		h.endTransaction(commitMarker)
		h.wantOffset("orders", kafka.NoOffset)
	})
}
