package record

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func TestRecompressionKeepsEverything(t *testing.T) {
	paths := bothPaths()
	rapid.Check(t, func(t *rapid.T) {
		want := edited(batchOf(rapid.SliceOfN(anyRecord, 1, 20).Draw(t, "records")...), func(b Batch) {
			b[flagsAt] |= transactionalBit
			b.putInt64(producerIDAt, 77)
			b.putInt32(baseSequenceAt, 5)
		})
		sent := drawForm(t).of(want)
		rules := defaultRules()
		rules.Codec = rapid.SampledFrom(allCodecs).Draw(t, "codec")
		rules.GzipLevel = rapid.IntRange(1, 9).Draw(t, "gzip level")
		rules.LZ4Level = rapid.IntRange(1, 17).Draw(t, "lz4 level")
		rules.ZstdLevel = rapid.IntRange(-7, 9).Draw(t, "zstd level")
		for path, c := range paths {
			got := must(c.Validate(sent, rules, now))
			if err := got.CheckCRC(); err != nil || got.Size() != len(got) || got.Codec() != rules.Codec {
				t.Fatalf("%s: error %v, or a wrong header: %x", path, err, got[:HeaderSize])
			}
			if !bytes.Equal(withPayload(got, kafka.Uncompressed, must(inflated(got))), want) {
				t.Fatalf("%s: the batch changed", path)
			}
		}
	})
}

func TestLevelsTakeEffect(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var text []byte
	for range 10_000 {
		text = fmt.Appendf(text, "%x ", rng.Uint64N(300)*0x9e3779b97f4a7c15)
	}
	c, plain := NewCodecs(), batchOf(kmsg.Record{Value: text})
	for codec, levels := range map[kafka.Codec][2]int{kafka.Gzip: {1, 9}, kafka.LZ4: {9, 17}, kafka.Zstd: {1, 22}} {
		var sizes [2]int
		for i, level := range levels {
			rules := defaultRules()
			rules.Codec, rules.GzipLevel, rules.LZ4Level, rules.ZstdLevel = codec, level, level, level
			sizes[i] = len(must(c.Validate(plain, rules, now)))
		}
		if sizes[1] >= sizes[0] {
			t.Errorf("%v at levels %v gives sizes %v", codec, levels, sizes)
		}
	}
}

func TestSizeIsCheckedAgainAfterRecompression(t *testing.T) {
	sent := edited(gzipForm.of(events(200<<10)), func(b Batch) { b.putInt64(maxTimestampAt, -1) })
	before := bytes.Clone(sent)
	for path, c := range bothPaths() {
		for _, codec := range []kafka.Codec{kafka.Uncompressed, kafka.Snappy, kafka.LZ4} {
			rules := defaultRules()
			rules.Codec = codec
			want := must(c.Validate(sent, rules, now))
			rules.MaxBatchBytes = len(want) - 1
			_, err := c.Validate(sent, rules, now)
			wantRefusal(t, err, kafka.MessageTooLarge, "compression.type")
			rules.MaxBatchBytes++
			if got := must(c.Validate(sent, rules, now)); !bytes.Equal(got, want) || got.MaxTimestamp() != now || !bytes.Equal(sent, before) {
				t.Errorf("%s into %v: the result, its timestamp or the input is wrong", path, codec)
			}
		}
	}
}

func TestCompress(t *testing.T) {
	c, plain := NewCodecs(), events(200<<10)
	for _, codec := range allCodecs {
		b := must(c.Compress(plain, codec))
		if b.Codec() != codec || !bytes.Equal(must(c.Compress(b, kafka.Uncompressed)), plain) {
			t.Errorf("%v does not round-trip", codec)
		}
	}
	if b := must(c.Compress(plain, kafka.Snappy)); !bytes.HasPrefix(b[HeaderSize:], []byte("\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01")) {
		t.Errorf("snappy starts with %x, not xerial's big-endian header", b[HeaderSize:][:16])
	}
	if _, err := c.Compress(plain, 6); err == nil {
		t.Error("compressed with an unknown codec")
	}
}
