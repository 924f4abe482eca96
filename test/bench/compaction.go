package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// With these sizes a record takes 100 bytes of the log.
const compactedKeyBytes, compactedValueBytes = 16, 73

func compactionSuite() suite {
	const subject = "Compacting 1 GB with a million keys"
	return suite{name: "compaction", rounds: 1, workloads: []workload{{
		name: "compaction", ownNode: true, run: compaction,
		settings: func(*round) map[string]string { return map[string]string{"log.cleaner.backoff.ms": "20"} },
		figures: []figure{
			{subject, "s", lower, 1, 0},
			{subject, "CPU s", lower, 0, 0},
			{"Writing and compacting it", "peak resident MB", lower, 0, 0},
		},
	}}}
}

// compaction fills one segment with ten million records. The clock runs from
// the write that rolls it until clients find its first record gone.
func compaction(ctx context.Context, r *round) ([]float64, error) {
	node := r.nodes[0]
	if err := node.Restart(); err != nil {
		return nil, err
	}
	producer, err := r.client(kgo.ProducerBatchMaxBytes(128<<10), kgo.ProducerLinger(time.Second), kgo.MaxBufferedRecords(50_000))
	if err != nil {
		return nil, err
	}
	admin := kadm.NewClient(producer)
	configs := map[string]*string{"cleanup.policy": new("compact"), "segment.ms": new("600000")}
	if _, err := admin.CreateTopic(ctx, 1, 1, configs, r.topic); err != nil {
		return nil, err
	}
	latest, err := writeKeys(ctx, producer, r.scaled(1_000_000), r.scaled(10_000_000))
	if err != nil {
		return nil, err
	}
	// The roll would otherwise have a gigabyte to sync, and that is not the cleaner's work.
	if err := syncFile(filepath.Join(node.DataDir, r.topic+"-0", "00000000000000000000.log")); err != nil {
		return nil, err
	}
	took, err := r.measure(func() error {
		if err := producer.ProduceSync(ctx, &kgo.Record{Key: []byte("roll")}).FirstErr(); err != nil {
			return err
		}
		return awaitFirstRecordGone(ctx, admin, r.topic)
	})
	if err != nil {
		return nil, err
	}
	peak, err := node.PeakResidentMB()
	return []float64{took.elapsed.Seconds(), took.cpu.Seconds(), peak}, errors.Join(err, checkCompacted(ctx, r, latest))
}

// writeKeys writes each key once and then keys at random, all dated an hour
// ago. It returns the latest offset of each key.
func writeKeys(ctx context.Context, producer *kgo.Client, keys, records int) ([]int64, error) {
	latest, rng := make([]int64, keys), rand.New(rand.NewPCG(1, 2))
	value, written := randomBytes(compactedValueBytes), time.Now().Add(-time.Hour)
	outcome := kgo.AbortingFirstErrPromise(producer)
	for offset := range records {
		number := offset % keys // the second round starts by replacing the first record
		if offset > keys {
			number = rng.IntN(keys)
		}
		latest[number] = int64(offset)
		key := make([]byte, compactedKeyBytes)
		binary.BigEndian.PutUint64(key, uint64(number))
		producer.Produce(ctx, &kgo.Record{Key: key, Value: value, Timestamp: written}, outcome.Promise())
	}
	if err := producer.Flush(ctx); err != nil {
		return nil, err
	}
	return latest, outcome.Err()
}

func syncFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func awaitFirstRecordGone(ctx context.Context, admin *kadm.Client, topic string) error {
	for {
		listed, err := admin.ListOffsetsAfterMilli(ctx, 0, topic)
		if first, _ := listed.Lookup(topic, 0); err != nil || first.Offset > 0 {
			return err
		}
		if err := pause(ctx, 50*time.Millisecond); err != nil {
			return fmt.Errorf("waiting for the cleaner: %w", err)
		}
	}
}

// checkCompacted demands that the log starts with the latest record of each key, and no other.
func checkCompacted(ctx context.Context, r *round, latest []int64) error {
	consumer, err := r.client(kgo.ConsumeTopics(r.topic))
	if err != nil {
		return err
	}
	var wrong error
	err = consume(ctx, consumer, len(latest)+1, func(record *kgo.Record) {
		if len(record.Key) == compactedKeyBytes && latest[binary.BigEndian.Uint64(record.Key)] != record.Offset {
			wrong = fmt.Errorf("the record at offset %d was replaced, and is still there", record.Offset)
		}
	})
	return errors.Join(err, wrong)
}
