package record

import (
	"fmt"
	"math"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Rules is what a topic asks of a produced batch. Every limit is taken as it
// stands: zero does not mean "none".
type Rules struct {
	// Codec is what the batch is stored in. kafka.ProducerCodec keeps it as sent.
	Codec kafka.Codec
	// The levels apply only to a batch that is recompressed.
	GzipLevel, LZ4Level, ZstdLevel int

	TimestampType kafka.TimestampType
	// How far a record may lie from the broker's clock under CreateTime. Neither is negative.
	TimestampBeforeMaxMs, TimestampAfterMaxMs int64

	// RequireKeys refuses null keys, for a compacted topic.
	RequireKeys bool
	// MaxBatchBytes bounds the whole batch, as sent and as stored.
	MaxBatchBytes int
	// MaxRecordBytes bounds each record of a compressed batch, and MaxInflatedBytes their sum.
	MaxRecordBytes   int
	MaxInflatedBytes int64
	// RefuseZstd is for requests of a version from before zstd.
	RefuseZstd bool
}

func (r *Rules) recompresses(b Batch) bool {
	return r.Codec != kafka.ProducerCodec && r.Codec != b.Codec()
}

func (r *Rules) level() int {
	switch r.Codec {
	case kafka.Gzip:
		return r.GzipLevel
	case kafka.LZ4:
		return r.LZ4Level
	case kafka.Zstd:
		return r.ZstdLevel
	}
	return 0
}

// timeRange includes both its ends.
type timeRange struct {
	earliest, latest int64
}

func (r *Rules) allowedTimes(nowMs int64) timeRange {
	if r.TimestampType == kafka.LogAppendTime {
		return timeRange{math.MinInt64, math.MaxInt64}
	}
	return timeRange{
		earliest: nowMs - r.TimestampBeforeMaxMs,
		latest:   nowMs + min(r.TimestampAfterMaxMs, math.MaxInt64-nowMs),
	}
}

// Validate checks that data, one partition's part of a Produce request, is
// exactly one batch that the rules allow. It returns the batch to append: data
// itself, or a new buffer if the rules ask for another codec. Under CreateTime
// its MaxTimestamp is made true; under LogAppendTime the caller stamps it.
//
// Every error carries the code for the client, and is a *RecordsError if single
// records are at fault. After an error data is unchanged.
func (c *Codecs) Validate(data []byte, rules *Rules, nowMs int64) (Batch, error) {
	b := Batch(data)
	if err := checkFraming(b); err != nil {
		return nil, err
	}
	if err := checkProduced(b, rules); err != nil {
		return nil, err
	}
	p, err := c.open(b, rules.MaxInflatedBytes)
	if err != nil {
		return nil, withCode(kafka.InvalidRecord, err)
	}
	defer p.release()
	maxTimestamp, err := checkRecords(&p, rules, nowMs)
	if err == nil && rules.recompresses(b) {
		b, err = c.recompress(&p, rules)
	}
	if err != nil {
		return nil, withCode(kafka.InvalidRecord, err)
	}
	if rules.TimestampType == kafka.CreateTime && (b.MaxTimestamp() != maxTimestamp || b.TimestampType() != kafka.CreateTime) {
		b[flagsAt] &^= logAppendTimeBit
		b.putInt64(maxTimestampAt, maxTimestamp)
		b.renewCRC()
	}
	return b, nil
}

// checkFraming checks that b is one whole v2 batch and no more.
func checkFraming(b Batch) error {
	switch {
	case len(b) == 0:
		return kafka.InvalidRecord.Errorf("the partition's data holds no batch")
	case len(b) > magicAt && b[magicAt] < currentMagic:
		return kafka.InvalidRecord.Errorf("the batch has the old magic %d, and only %d is supported", b.Magic(), currentMagic)
	case len(b) > magicAt && b[magicAt] > currentMagic:
		return kafka.CorruptMessage.Errorf("the batch has the unknown magic %d", b.Magic())
	case len(b) < HeaderSize:
		return kafka.InvalidRecord.Errorf("the batch is cut short: %d bytes do not hold its header", len(b))
	case b.Size() < HeaderSize:
		return kafka.CorruptMessage.Errorf("the batch states an impossible size of %d bytes", b.Size())
	case b.Size() > len(b):
		return kafka.InvalidRecord.Errorf("the batch is cut short: %d of its %d bytes are there", len(b), b.Size())
	case b.Size() < len(b):
		return kafka.InvalidRecord.Errorf("%d bytes follow the batch, and a partition takes one batch in a request", len(b)-b.Size())
	}
	return nil
}

// checkProduced checks the header, in the order that decides which of several
// faults Kafka reports.
func checkProduced(b Batch, rules *Rules) error {
	switch {
	case rules.RefuseZstd && b.Codec() == kafka.Zstd:
		return kafka.UnsupportedCompressionType.Errorf("zstd needs version 7 or later of Produce")
	case b.BaseOffset() != 0:
		return kafka.InvalidRecord.Errorf("the batch has base offset %d, and a produced one must have 0", b.BaseOffset())
	case len(b) > rules.MaxBatchBytes:
		return kafka.MessageTooLarge.Errorf("the batch has %d bytes, and max.message.bytes allows %d", len(b), rules.MaxBatchBytes)
	}
	if err := b.compareCRC(); err != nil {
		return err
	}
	switch {
	case b.Count() <= 0:
		return kafka.InvalidRecord.Errorf("the batch states %d records, and needs at least one", b.Count())
	case b.Count()-1 != b.lastOffsetDelta():
		return kafka.InvalidRecord.Errorf("the batch states %d records, but a last offset delta of %d", b.Count(), b.lastOffsetDelta())
	case b.IsControl():
		return kafka.InvalidRecord.Errorf("only a broker may write a control batch")
	case b.ProducerID() >= 0 && b.BaseSequence() < 0:
		return kafka.InvalidRecord.Errorf("the batch of producer %d has the negative sequence %d", b.ProducerID(), b.BaseSequence())
	case b.TimestampType() == kafka.LogAppendTime && rules.TimestampType == kafka.LogAppendTime:
		// Under CreateTime the mark is cleared instead.
		return kafka.InvalidTimestamp.Errorf("only a broker may mark a batch as LogAppendTime")
	}
	return nil
}

func checkRecords(p *payload, rules *Rules, nowMs int64) (maxTimestamp int64, err error) {
	b, records, allowed := p.batch, p.records(), rules.allowedTimes(nowMs)
	maxRecordBytes := rules.MaxRecordBytes
	if b.Codec() == kafka.Uncompressed {
		maxRecordBytes = math.MaxInt
	}
	baseTimestamp := b.BaseTimestamp()
	maxTimestamp = kafka.NoTimestamp
	var f fields
	var found faults
	for index := range b.Count() {
		if err := records.next(index, &f); err != nil {
			return 0, err
		}
		timestamp := baseTimestamp + f.timestampDelta
		maxTimestamp = max(maxTimestamp, timestamp)
		switch {
		case f.offsetDelta != int(index):
			return 0, fmt.Errorf("record %d has offset delta %d, and the deltas must count up from 0", index, f.offsetDelta)
		case f.size > maxRecordBytes:
			return 0, fmt.Errorf("record %d inflates to %d bytes, and max.decompressed.message.bytes allows %d", index, f.size, maxRecordBytes)
		case rules.RequireKeys && f.key.length == nullLength:
			found.nullKey(index)
		case (timestamp < allowed.earliest || timestamp > allowed.latest) && timestamp != kafka.NoTimestamp:
			found.timestamp(index, timestamp, allowed)
		}
	}
	if err := records.finish(); err != nil {
		return 0, err
	}
	return maxTimestamp, found.err()
}
