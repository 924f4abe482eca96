package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const partitions = 6

// bulk writes 1 GB of 1,000-byte records in 1 MB batches, and reads them back.
func bulk(ctx context.Context, r *round) ([]float64, error) {
	s := bulkStream(r.scaled(1_000_000))
	written, write, err := s.write(ctx, r)
	if err != nil {
		return nil, err
	}
	var received int
	read, err := r.measure(func() error {
		consumer, err := r.client(kgo.ConsumeTopics(r.topic))
		if err != nil {
			return err
		}
		return consume(ctx, consumer, s.count+partitions, func(record *kgo.Record) { received += len(record.Value) })
	})
	if err != nil {
		return nil, err
	}
	if received != written {
		return nil, fmt.Errorf("wrote %d bytes and read %d", written, received)
	}
	return []float64{
		write.megabytesPerSecond(written), write.cpuPerGigabyte(written),
		read.megabytesPerSecond(written), read.cpuPerGigabyte(written),
	}, nil
}

// replicatedBulk writes 400 MB in the same way.
func replicatedBulk(ctx context.Context, r *round) ([]float64, error) {
	written, write, err := bulkStream(r.scaled(400_000)).write(ctx, r)
	return []float64{write.megabytesPerSecond(written), write.cpuPerGigabyte(written)}, err
}

func bulkStream(count int) stream {
	return stream{values: [][]byte{randomBytes(1000)}, count: count, batchBytes: 1_000_000, codec: kgo.NoCompression()}
}

func lz4Events(ctx context.Context, r *round) ([]float64, error) {
	return events(ctx, r, kgo.Lz4Compression())
}

func zstdEvents(ctx context.Context, r *round) ([]float64, error) {
	return events(ctx, r, kgo.ZstdCompression())
}

// events writes about 250 MB of JSON in batches that hold 16 KiB before compression.
func events(ctx context.Context, r *round, codec kgo.CompressionCodec) ([]float64, error) {
	s := stream{values: jsonEvents(), count: r.scaled(1_000_000), batchBytes: 16 << 10, codec: codec}
	written, write, err := s.write(ctx, r)
	return []float64{write.cpuPerGigabyte(written)}, err
}

// A stream is what one producer writes as fast as it can.
type stream struct {
	values     [][]byte // used in turn
	count      int
	batchBytes int32
	codec      kgo.CompressionCodec
}

// write creates the topic, and returns the bytes of the values that it wrote there.
func (s stream) write(ctx context.Context, r *round) (written int, took cost, err error) {
	// The linger outlasts the filling of a batch, so that batches leave full.
	producer, err := r.primedProducer(ctx, partitions, kgo.ProducerBatchMaxBytes(s.batchBytes),
		kgo.ProducerBatchCompression(s.codec), kgo.ProducerLinger(time.Second), kgo.MaxBufferedRecords(50_000))
	if err != nil {
		return 0, cost{}, err
	}
	took, err = r.measure(func() error {
		outcome := kgo.AbortingFirstErrPromise(producer)
		for i := range s.count {
			value := s.values[i%len(s.values)]
			written += len(value)
			producer.Produce(ctx, &kgo.Record{Partition: int32(i % partitions), Value: value}, outcome.Promise())
		}
		if err := producer.Flush(ctx); err != nil {
			return err
		}
		return outcome.Err()
	})
	return written, took, err
}

func (c cost) megabytesPerSecond(bytes int) float64 {
	return float64(bytes) / 1e6 / c.elapsed.Seconds()
}

func (c cost) cpuPerGigabyte(bytes int) float64 {
	return c.cpu.Seconds() / (float64(bytes) / 1e9)
}

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // never fails
	return data
}

// jsonEvents returns the same click events on every call. Their ids keep them from compressing unrealistically well.
func jsonEvents() [][]byte {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	events := make([][]byte, 10_000)
	for i := range events {
		events[i] = fmt.Appendf(nil,
			`{"id":"%016x","time":%d,"type":%q,"user":{"id":%d,"country":%q,"plan":%q},`+
				`"page":"/products/%d","referrer":%q,"device":{"os":%q,"browser":%q},"duration_ms":%d,"price":%.2f}`,
			random.Uint64(), 1_700_000_000_000+int64(i)*37, pick("page_view", "click", "add_to_cart", "purchase"),
			random.IntN(1_000_000), pick("DE", "US", "IN", "BR", "JP"), pick("free", "team", "enterprise"),
			random.IntN(5000), pick("search", "newsletter", "direct"), pick("android", "ios", "linux", "windows"),
			pick("chrome", "firefox", "safari"), random.IntN(30_000), random.Float64()*200)
	}
	return events
}
