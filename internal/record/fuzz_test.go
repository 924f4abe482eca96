package record

import (
	"bytes"
	"math"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// FuzzRecords puts any bytes behind a true CRC, to reach the decompressors and
// the record parser. Both paths must agree, and a client must be able to read
// whatever they accept.
func FuzzRecords(f *testing.F) {
	for _, form := range allForms {
		f.Add(uint8(form.codec), uint8(3), form.compress(threeRecords()[HeaderSize:]))
	}
	whole, streamed, rules := NewCodecs(), streamingCodecs(), defaultRules()
	rules.MaxInflatedBytes = 1 << 20
	header := threeRecords()
	f.Fuzz(func(t *testing.T, codec, count uint8, data []byte) {
		header.putInt32(countAt, int32(count))
		header.putInt32(lastOffsetDeltaAt, int32(count)-1)
		b := withPayload(header, kafka.Codec(codec&codecMask), data)
		_, err := whole.Validate(b, rules, now)
		_, streamErr := streamed.Validate(b, rules, now)
		if code := kafka.CodeOf(err); code == kafka.UnknownServerError || code != kafka.CodeOf(streamErr) {
			t.Fatalf("whole: %v; streamed: %v", err, streamErr)
		}
		if err != nil {
			return
		}
		if !bytes.Equal(must(inflated(b)), must(whole.Compress(b, kafka.Uncompressed))[HeaderSize:]) {
			t.Fatal("a client inflates other bytes")
		}
		if records := must(collect(streamed, b)); len(records) != int(count) {
			t.Fatalf("read %d of %d records", len(records), count)
		}
	})
}

// FuzzBatch feeds any bytes to everything that takes a batch from the network or the disk.
func FuzzBatch(f *testing.F) {
	for _, form := range allForms {
		f.Add([]byte(form.of(threeRecords())))
	}
	c := NewCodecs()
	f.Fuzz(func(t *testing.T, data []byte) {
		b, rest, nextErr := Next(data)
		if len(b)+len(rest) != len(data) {
			t.Fatalf("split %d bytes into %d and %d", len(data), len(b), len(rest))
		}
		_, eachErr := collect(c, data)
		_, _, _, findErr := c.FindTimestamp(data, math.MaxInt64, 0)
		for _, err := range []error{nextErr, eachErr, findErr, Batch(data).CheckCRC()} {
			if err != nil && kafka.CodeOf(err) != kafka.CorruptMessage {
				t.Fatal(err)
			}
		}
		if valid, err := c.Validate(bytes.Clone(data), defaultRules(), now); err == nil && (eachErr != nil || valid.CheckCRC() != nil) {
			t.Fatalf("accepted a batch that cannot be read: %v", eachErr)
		}
	})
}
