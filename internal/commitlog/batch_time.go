package commitlog

import (
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// maxPassedOver bounds the batches without records that FirstBatchTime looks behind.
const maxPassedOver = 1000

// FirstBatchTime gives the greatest timestamp of the first batch that has records
// for consumers, and offsets from `from` on and below until. It reads only
// headers. The time is kafka.NoTimestamp if the batch has none, or is too far off.
func (l *Log) FirstBatchTime(from, until int64) (timestamp int64, found bool, err error) {
	err = l.look(func(v view) error {
		first, passed, ended := max(from, v.start), 0, false
		timestamp, found = kafka.NoTimestamp, false
		if first >= min(until, v.end.Offset) {
			return nil
		}
		visit := func(header record.Batch, _ int64) bool {
			switch {
			case header.LastOffset() < first:
			case header.BaseOffset() >= until:
				ended = true
			case header.IsControl() || header.Count() == 0:
				passed++
				found = passed > maxPassedOver
			default:
				timestamp, found = header.MaxTimestamp(), true
			}
			return !found && !ended
		}
		for i := holding(v.segments, first); i < len(v.segments) && !found && !ended; i++ {
			if err := v.segments[i].walk(v.sizeOf(i), func(x *index) landmark { return x.byOffset(first) }, visit); err != nil {
				return err
			}
		}
		return nil
	})
	return timestamp, found, err
}
