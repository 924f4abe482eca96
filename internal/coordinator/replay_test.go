package coordinator

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// Where a batch's header has its flags, and two of them.
const (
	flagsAt          = 22
	transactionalBit = 0x10
	controlBit       = 0x20
)

// The types of marker.
const (
	abortMarker  = 0
	commitMarker = 1
)

func batchOf(producerID int64, flags byte, key, value []byte) record.Batch {
	var builder record.Builder
	builder.SetProducer(producerID, 0, 0)
	if key != nil {
		builder.Add(0, key, value)
	}
	batch := builder.Batch()
	batch[flagsAt] |= flags
	return batch
}

func TestReplayOfTransactionsAndEmptiedBatches(t *testing.T) {
	key := (&kmsg.OffsetCommitKey{Version: 1, Group: testGroup, Topic: "orders"}).AppendTo(nil)
	value := func(offset int64) []byte { return (&kmsg.OffsetCommitValue{Version: 3, Offset: offset}).AppendTo(nil) }
	plain := func(offset int64) record.Batch { return batchOf(-1, 0, key, value(offset)) }
	staged := func(producer, offset int64) record.Batch {
		return batchOf(producer, transactionalBit, key, value(offset))
	}
	marker := func(producer int64, kind byte) record.Batch {
		return batchOf(producer, transactionalBit|controlBit, []byte{0, 0, 0, kind}, make([]byte, 6))
	}
	commit := func(producer int64) record.Batch { return marker(producer, commitMarker) }
	abort := func(producer int64) record.Batch { return marker(producer, abortMarker) }
	emptied := func(flags byte) record.Batch { return batchOf(1, flags, nil, nil) }

	for name, test := range map[string]struct {
		log  []record.Batch
		want int64
	}{
		"committed":                   {log: []record.Batch{plain(1), staged(1, 2), staged(1, 3), commit(1)}, want: 3},
		"aborted":                     {log: []record.Batch{plain(1), staged(1, 2), abort(1), commit(1)}, want: 1},
		"never ended":                 {log: []record.Batch{plain(1), staged(1, 2), commit(2)}, want: 1},
		"overtaken by a plain commit": {log: []record.Batch{staged(1, 1), plain(2), commit(1)}, want: 2},
		"overtaken by a deletion":     {log: []record.Batch{staged(1, 1), batchOf(-1, 0, key, nil), commit(1)}, want: -1},
		"the later ends first":        {log: []record.Batch{staged(1, 1), staged(2, 2), commit(2), commit(1)}, want: 2},
		"the earlier ends first":      {log: []record.Batch{staged(1, 1), staged(2, 2), commit(1), commit(2)}, want: 2},
		"the later is aborted":        {log: []record.Batch{staged(1, 1), staged(2, 2), abort(2), commit(1)}, want: 1},
		"emptied batches": {log: []record.Batch{
			emptied(0), plain(1), emptied(byte(kafka.Gzip)), emptied(transactionalBit), emptied(transactionalBit | controlBit),
		}, want: 1},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, h *harness) {
				for i, batch := range test.log {
					batch.SetBaseOffset(int64(i))
				}
				h.log.change(func() { h.log.batches = test.log })
				h.lead()
				h.wantOffset("orders", test.want)
				if h.lines.Len() > 0 {
					t.Errorf("the log has %v", h.lines.All())
				}
			})
		})
	}
}

func TestOffsetsOutliveTheirGroupsChangeToAKindThatIsNotServed(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness) {
		h.want(h.commit(7), nil)
		h.want(h.assign(h.join(t.Context(), ""), nil).Err, nil)
		const streamsGroupRecord = 17
		keyOfType := func(recordType int16) []byte {
			return (&kmsg.GroupMetadataKey{Version: recordType, Group: testGroup}).AppendTo(nil)
		}
		h.log.change(func() {
			h.log.batches = append(h.log.batches, batchOf(-1, 0, keyOfType(2), nil), batchOf(-1, 0, keyOfType(streamsGroupRecord), []byte{0, 0, 0, 0, 0, 1, 0}))
		})
		h.lead()
		h.wantOffset("orders", 7)
		if joined := h.join(t.Context(), ""); joined.Err != nil || joined.Generation != 1 {
			t.Errorf("a classic member got %+v", joined)
		}
	})
}
