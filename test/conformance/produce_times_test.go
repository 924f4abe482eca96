package conformance

import (
	"math"
	"testing"
	"time"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

const (
	minuteMs = 60_000
	hourMs   = 60 * minuteMs
)

func TestProduceComputesMaxTimestamp(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, now := c.createTopic(1), recently()
	for _, codec := range batch.Codecs() {
		for _, claimed := range []int64{-1, now, math.MaxInt64} {
			b := batchAt(now, now+5, now+2).Compressed(codec)
			b.MaxTimestamp = claimed
			_, stored := c.roundTrip(log, b.Bytes())
			wantEqual(t, codec.String(), only(t, parseBatches(t, stored)).MaxTimestamp, now+5)
		}
	}
}

func TestProduceUnderLogAppendTime(t *testing.T) {
	t.Parallel()
	for _, codec := range batch.Codecs() {
		t.Run(codec.String(), func(t *testing.T) {
			c := connect(t)
			log := c.createTopic(1, "message.timestamp.type=LogAppendTime")
			// The records' own times are free of any limit.
			sent := batchAt(1000, recently()+2*hourMs).Compressed(codec).From(1, 0, 0).Bytes()
			before := time.Now().UnixMilli()
			result := c.tryProduce(log, sent)
			wantCode(t, "produce", result.ErrorCode, none)
			stamp := result.LogAppendTime
			if after := time.Now().UnixMilli(); stamp < before || stamp > after {
				t.Errorf("got append time %d, want %d to %d", stamp, before, after)
			}
			wantEqual(t, "a retry's append time", c.tryProduce(log, sent).LogAppendTime, stamp)

			stored := only(t, c.readLog(log, 0))
			wantEqual(t, "flags", stored.Flags, batch.LogAppendTime)
			wantEqual(t, "max timestamp", stored.MaxTimestamp, stamp)
			for _, target := range []int64{0, 1001, stamp, maxTimestamp} {
				wantEqual(t, "lookup", c.listOffset(listOffsetsVersion, log, 0, target), listed{Timestamp: stamp})
			}
			wantEqual(t, "a later lookup", c.listOffset(listOffsetsVersion, log, 0, stamp+1), noOffset(none))
		})
	}
}

func TestProduceCannotClaimLogAppendTime(t *testing.T) {
	t.Parallel()
	c := connect(t)
	marked := batchOf("a")
	marked.Flags = batch.LogAppendTime
	_, stored := c.roundTrip(c.createTopic(1), marked.Bytes())
	wantEqual(t, "flags under CreateTime", only(t, parseBatches(t, stored)).Flags, 0)
	c.wantWritten("under LogAppendTime", c.createTopic(1, "message.timestamp.type=LogAppendTime"), marked, refusedWith(invalidTimestamp))
}

func TestProduceBoundsCreateTime(t *testing.T) {
	t.Parallel()
	c := connect(t)
	now := time.Now().UnixMilli()
	byDefault := c.createTopic(1)
	narrow := c.createTopic(1, "message.timestamp.before.max.ms=600000", "message.timestamp.after.max.ms=1200000")
	for name, test := range map[string]struct {
		log     topic
		times   []int64
		atFault []int32
	}{
		"the distant past":     {byDefault, []int64{now, 0, 1, -5}, nil},
		"within the hour":      {byDefault, []int64{now + 55*minuteMs}, nil},
		"beyond the hour":      {byDefault, []int64{now, now + 65*minuteMs}, []int32{1}},
		"the least number":     {byDefault, []int64{math.MinInt64}, []int32{0}},
		"within narrow limits": {narrow, []int64{now - 5*minuteMs, now + 15*minuteMs}, nil},
		"no timestamp":         {narrow, []int64{now, -1}, nil},
		"beyond narrow limits": {narrow, []int64{now - 15*minuteMs, now, now + 25*minuteMs}, []int32{0, 2}},
	} {
		for _, codec := range []batch.Codec{batch.Uncompressed, batch.Zstd} {
			what, want := name+", "+codec.String(), refusedWith(invalidTimestamp)
			if test.atFault == nil {
				want = written{Offset: c.endOffset(test.log, 0)}
			}
			result := c.tryProduce(test.log, batchAt(test.times...).Compressed(codec).Bytes())
			wantEqual(t, what, writtenOf(result), want)
			wantEqual(t, what+": records at fault", recordsAtFault(result), test.atFault)
		}
	}
}
