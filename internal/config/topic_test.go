package config

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func TestResolveTopic(t *testing.T) {
	want := Topic{
		SegmentBytes: 1 << 30, SegmentMs: 168 * hourMs, SegmentIndexBytes: 10 << 20, IndexIntervalBytes: 4096,
		FlushMessages: math.MaxInt64, FlushMs: math.MaxInt64, MaxMessageBytes: 1048588, MaxDecompressedMessageBytes: 2147483639,
		MaxCompactionLagMs: math.MaxInt64, DeleteRetentionMs: 24 * hourMs, MinDirtyRatio: 0.5,
		Delete: true, RetentionMs: 168 * hourMs, RetentionBytes: -1,
		Codec: kafka.ProducerCodec, GzipLevel: -1, LZ4Level: 9, ZstdLevel: 3,
		TimestampBeforeMaxMs: math.MaxInt64, TimestampAfterMaxMs: hourMs, MinInsyncReplicas: 1,
	}
	wantEqual(t, "defaults", load(t, "").ResolveTopic(Layers{}), want)

	want.SegmentJitterMs, want.FlushMs, want.SegmentBytes = 2*hourMs, 9, 500
	want.TimestampType, want.Compact = kafka.LogAppendTime, true
	n := load(t, "log.roll.jitter.hours=2\nlog.flush.scheduler.interval.ms=9\nlog.message.timestamp.type=LogAppendTime")
	for want.Codec = kafka.ProducerCodec; want.Codec <= kafka.Zstd; want.Codec++ {
		wantEqual(t, "changed", n.ResolveTopic(Layers{Topic: map[string]string{
			"compression.type": want.Codec.String(), "cleanup.policy": "delete, compact", "internal.segment.bytes": "500",
		}}), want)
	}
}

func TestRemovingALayerUncoversTheNext(t *testing.T) {
	n := load(t, "log.roll.hours=4")
	layers := Layers{
		Topic:   map[string]string{"segment.ms": "1"},
		Broker:  map[string]string{"log.roll.ms": "2"},
		Cluster: map[string]string{"log.roll.ms": "3"},
	}
	for i, layer := range []map[string]string{layers.Topic, layers.Broker, layers.Cluster} {
		wantEqual(t, "segment.ms", n.ResolveTopic(layers).SegmentMs, int64(i+1))
		clear(layer)
	}
	wantEqual(t, "from the file", n.ResolveTopic(layers).SegmentMs, 4*hourMs)

	layers.Topic["segment.ms"], layers.Broker["log.roll.ms"] = "junk", "0"
	wantEqual(t, "under bad values", n.ResolveTopic(layers).SegmentMs, 4*hourMs)
}

func TestValidateTopicGivesNormalForms(t *testing.T) {
	for _, test := range [][3]string{
		{"retention.ms", " +05 ", "5"},
		{"retention.ms", "0", "0"},
		{"retention.bytes", "-5", "-5"},
		{"segment.bytes", "1048576", "1048576"},
		{"preallocate", "TRUE", "true"},
		{"cleanup.policy", "compact , delete,compact", "compact,delete"},
		{"cleanup.policy", " ", ""},
		{"min.cleanable.dirty.ratio", "1", "1.0"},
		{"min.cleanable.dirty.ratio", ".5d", "0.5"},
		{"min.cleanable.dirty.ratio", "0.0001", "1.0E-4"},
		{"leader.replication.throttled.replicas", "0:1, 1:2", "0:1,1:2"},
		{"remote.storage.enable", "false", "false"},
	} {
		key, raw, want := test[0], test[1], test[2]
		got, err := ValidateTopic(map[string]*string{key: &raw})
		if err != nil {
			t.Errorf("%s=%q: %v", key, raw, err)
		}
		wantEqual(t, key, got, map[string]string{key: want})
	}
}

func TestValidateTopicRefuses(t *testing.T) {
	for pairs, want := range map[string]string{
		"retention.m=1":                                    "the nearest is retention.ms",
		"log.retention.hours=1":                            "the nearest is retention.ms",
		"retention.ms":                                     "null",
		"retention.ms=":                                    "integer",
		"retention.ms=-2":                                  "at least -1",
		"retention.ms=1_0":                                 "integer",
		"segment.bytes=1048575":                            `segment.bytes="1048575"`,
		"max.message.bytes=2147483648":                     "32-bit",
		"compression.type=GZIP":                            "gzip",
		"compression.gzip.level=0":                         "other than 0",
		"cleanup.policy=delete,":                           "compact, delete",
		"min.cleanable.dirty.ratio=1.1":                    "from 0 to 1",
		"min.cleanable.dirty.ratio=NaN":                    "from 0 to 1",
		"leader.replication.throttled.replicas=*,0:1":      "partition:broker",
		"remote.storage.enable=true":                       "tiered storage",
		"min.compaction.lag.ms=10&max.compaction.lag.ms=5": "max.compaction.lag.ms",
		"retention.ms=" + strings.Repeat("0", 40000):       "shorten",
		strings.Repeat("k", 40000) + "=1":                  "not a topic setting",
	} {
		settings := map[string]*string{}
		for pair := range strings.SplitSeq(pairs, "&") {
			key, value, hasValue := strings.Cut(pair, "=")
			if settings[key] = nil; hasValue {
				settings[key] = &value
			}
		}
		_, err := ValidateTopic(settings)
		if message := fmt.Sprint(err); !errors.Is(err, kafka.InvalidConfig) || !strings.Contains(message, want) || len(message) > 1000 {
			t.Errorf("%.60s: got %v, want %q", pairs, err, want)
		}
	}
}

func BenchmarkResolveTopic(b *testing.B) {
	n := load(b, kraftFile)
	for b.Loop() {
		n.ResolveTopic(Layers{})
	}
}
