package sim

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

// scribe is the one writer of a partition that loses records by design. It has
// one batch in flight at a time, since compaction keeps only a producer's last
// batch for a new replica to know a retry by.
type scribe struct {
	*run
	partition kafka.TopicPartition
	client    *kgo.Client

	mu   sync.Mutex
	sent int
	// acknowledged is in the order of offsets.
	acknowledged []*kgo.Record
}

func newScribe(r *run, tp kafka.TopicPartition, options ...kgo.Opt) *scribe {
	r.partitions = append(r.partitions, tp)
	options = append(options, kgo.ManualFlushing(), kgo.StopProducerOnDataLossDetected())
	return &scribe{run: r, partition: tp, client: r.client(tp.Topic, options...)}
}

// write waits for the acknowledgement, or for the end of ctx.
func (s *scribe) write(ctx context.Context, records ...*kgo.Record) {
	for _, r := range records {
		r.Topic, r.Partition = s.partition.Topic, s.partition.Partition
		s.sent++
		s.client.Produce(s.ctx, r, func(r *kgo.Record, err error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			if err == nil {
				s.acknowledged = append(s.acknowledged, r)
			} else if s.ctx.Err() == nil {
				s.failf(clientsStayWell, "could not write to %v: %v", s.partition, err)
			}
		})
	}
	_ = s.client.Flush(ctx) // mustWrite takes up what is left
}

// mustWrite is write for a cluster without faults.
func (s *scribe) mustWrite(records ...*kgo.Record) {
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	s.write(ctx, records...)
	s.await("all that went to "+s.partition.String()+" is acknowledged", func() bool { return len(s.receipts()) == s.sent })
}

func (s *scribe) receipts() []*kgo.Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.acknowledged
}

// end is the offset after the last acknowledged record.
func (s *scribe) end() int64 {
	if receipts := s.receipts(); len(receipts) > 0 {
		return receipts[len(receipts)-1].Offset + 1
	}
	return 0
}

func (s *scribe) replicas() []*machine { return s.nodesOf(s.state(s.partition).replicas) }

// checkHeld demands every acknowledged record from start on.
func (s *scribe) checkHeld(whose string, batches []batch.Batch, start int64) {
	held := map[int64]batch.Record{}
	eachRecord(batches, func(offset int64, r batch.Record) { held[offset] = r })
	for _, wanted := range s.receipts() {
		got, exists := held[wanted.Offset]
		same := contentOf(got.Key, got.Value) == contentOf(wanted.Key, wanted.Value) && time.UnixMilli(got.Timestamp).Equal(wanted.Timestamp)
		if wanted.Offset >= start && (!exists || !same) {
			s.failf(writesSurvive, "%q was acknowledged as %v, where %s has %+v", contentOf(wanted.Key, wanted.Value), placeOf(wanted), whose, got)
		}
	}
}
