package compat

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"
)

// kafka-go is the client that most easily loses its place among gaps and batches without records.
func TestKafkaGoReadsACompactedTopic(t *testing.T) {
	t.Parallel()
	b := startBroker(t, map[string]string{"log.cleaner.backoff.ms": "20"})
	for name, codec := range map[string]kgo.CompressionCodec{"none": kgo.NoCompression(), "gzip": kgo.GzipCompression()} {
		topic := "compacted-" + name
		b.createTopic(topic, 1, map[string]string{"cleanup.policy": "compact", "segment.ms": "600000"})
		padding := strings.Repeat("v", 200) // a client sends uncompressed what would not shrink
		write := func(at time.Time, keys string) {
			var records []*kgo.Record
			for key := range strings.FieldsSeq(keys) {
				key, isTombstone := strings.CutPrefix(key, "-")
				if records = append(records, &kgo.Record{Topic: topic, Key: []byte(key), Timestamp: at}); !isTombstone {
					records[len(records)-1].Value = []byte(padding)
				}
			}
			b.write(records, kgo.ProducerBatchCompression(codec))
		}
		// Each write is a new producer's, so one that loses all its records stays as a bare header.
		written := time.Now().Add(-time.Hour)
		for _, keys := range []string{"a b", "c d e", "a", "a b c", "e -f"} {
			write(written, keys)
		}
		write(time.Now(), "g")
		eventually(t, "the cleaning", func() error {
			listed, err := b.admin().ListOffsetsAfterMilli(bounded(t), 0, topic)
			if first, _ := listed.Lookup(topic, 0); err == nil && first.Offset != 3 {
				err = fmt.Errorf("the first record is at %d", first.Offset)
			}
			return err
		})

		reader := kafka.NewReader(kafka.ReaderConfig{Brokers: []string{b.Addr}, Topic: topic, MaxWait: 100 * time.Millisecond})
		t.Cleanup(func() { must(t, "closing the reader", reader.Close()) })
		want := []string{"3 d", "6 a", "7 b", "8 c", "9 e", "10 f", "11 g"}
		var got []string
		for range want {
			m, err := reader.ReadMessage(bounded(t))
			must(t, fmt.Sprintf("reading %s after %q", topic, got), err)
			if got = append(got, fmt.Sprint(m.Offset, " ", string(m.Key))); m.Time.UnixMilli() != written.UnixMilli() && m.Offset < 11 {
				t.Errorf("%s: offset %d has time %v, want %v", topic, m.Offset, m.Time, written)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", topic, diff)
		}
	}
}
