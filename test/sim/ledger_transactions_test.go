package sim

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

const (
	transactionsAreAtomic promise = "a committed transaction takes effect whole and once"
	abortsStayHidden      promise = "no aborted transaction is read"
	zombiesAreFenced      promise = "a fenced producer changes nothing"
	decisionsComeFirst    promise = "a marker follows a replicated decision"
)

// verdict is how a producer's transaction is to end.
type verdict struct {
	producerID int64
	commit     bool
}

// decision is one node's write of a prepare record.
type decision struct {
	at   batchOf
	node int32
}

// decided takes a batch on its way to a disk, and whether it is the leader's. It needs mu.
func (l *ledger) decided(tp kafka.TopicPartition, node int32, b record.Batch, isFirst bool) {
	if marker, ok := b.Marker(); ok && isFirst {
		l.checkDecided(tp, marker)
	}
	if tp.Topic != kafka.TransactionStateTopic {
		return
	}
	at := placeOfBatch(tp, b)
	batches, _ := batch.Parse(b) // written has judged it
	eachRecord(batches, func(_ int64, r batch.Record) {
		var value kmsg.TxnMetadataValue
		if value.ReadFrom(r.Value) != nil || value.State != kmsg.TransactionStatePrepareCommit && value.State != kmsg.TransactionStatePrepareAbort {
			return
		}
		v := verdict{value.ProducerID, value.State == kmsg.TransactionStatePrepareCommit}
		l.decisions[v] = append(l.decisions[v], decision{at, node})
	})
}

// checkDecided looks at the last decision that the marker's coordinator wrote or
// copied. Rival leaders may have written others, which were cut.
func (l *ledger) checkDecided(tp kafka.TopicPartition, marker record.Marker) {
	coordinator, known := l.leaders[epochOf{transactionState(), marker.CoordinatorEpoch}]
	all := l.decisions[verdict{marker.ProducerID, marker.Commit}]
	var last batchOf
	for _, d := range all {
		if d.node == coordinator && d.at.epoch <= marker.CoordinatorEpoch {
			last = d.at
		}
	}
	nodes := map[int32]bool{}
	for _, d := range all {
		if d.at == last {
			nodes[d.node] = true
		}
	}
	if known && len(nodes) < l.minISR {
		l.failf(decisionsComeFirst, "%v got %+v, and the decision at %d of epoch %d is on nodes %v",
			tp, marker, last.offset, last.epoch, slices.Sorted(maps.Keys(nodes)))
	}
}

func isAbortMarker(b batch.Batch) bool {
	return b.Flags&batch.Control != 0 && bytes.Equal(b.Records[0].Key, []byte{0, 0, 0, 0})
}

// committedOf leaves out the markers, and the batches that no commit marker follows.
func committedOf(batches []batch.Batch) (kept []batch.Batch) {
	commits := map[int64]bool{}
	for _, b := range slices.Backward(batches) {
		switch {
		case b.Flags&batch.Control != 0:
			commits[b.ProducerID] = !isAbortMarker(b)
		case b.Flags&batch.Transactional == 0 || commits[b.ProducerID]:
			kept = append(kept, b)
		}
	}
	slices.Reverse(kept)
	return kept
}

// readCommitted gives what a read_committed consumer makes of the machine's
// replica. It fetches little at a time, so that fetches begin inside transactions.
func (m *machine) readCommitted(tp kafka.TopicPartition) (kept []batch.Batch) {
	conn := m.connect()
	defer conn.Close()
	for offset := int64(0); ; {
		request := fetchFrom(tp, offset)
		request.IsolationLevel, request.Topics[0].Partitions[0].PartitionMaxBytes = 1, 700
		response, err := conn.Call(request)
		m.cluster.must(err)
		answer := fetched(response)
		m.cluster.wantCode("a fetch", answer.ErrorCode, nil)
		batches, err := batch.Parse(answer.RecordBatches)
		if m.cluster.must(err); len(batches) == 0 {
			return kept
		}
		aborted := answer.AbortedTransactions
		for _, b := range batches {
			offset = b.BaseOffset + int64(b.LastOffsetDelta) + 1
			i := slices.IndexFunc(aborted, func(a kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
				return a.ProducerID == b.ProducerID && a.FirstOffset < offset
			})
			if i >= 0 && isAbortMarker(b) {
				aborted = slices.Delete(aborted, i, i+1)
			} else if i < 0 && b.Flags&batch.Control == 0 {
				kept = append(kept, b)
			}
		}
	}
}

// checkCommittedReads holds what the replica serves under read_committed to the log as it was written.
func (m *machine) checkCommittedReads(tp kafka.TopicPartition, whole []batch.Batch) {
	c, wanted := m.cluster, map[int64]bool{}
	eachRecord(committedOf(whole), func(offset int64, _ batch.Record) { wanted[offset] = true })
	read := table{}
	eachRecord(m.readCommitted(tp), func(offset int64, r batch.Record) {
		if read.apply(offset, r.Key, r.Value); !wanted[offset] {
			c.failf(abortsStayHidden, "%v serves %v as committed", m, offsetOf{tp, offset})
		}
	})
	c.checkTable(fmt.Sprintf("a read_committed consumer of %v's %v", m, tp), read, tableOf(whole))
}

// unstable names a replica whose last stable offset has not reached its high watermark.
func (c *cluster) unstable() error {
	for _, m := range c.brokerNodes() {
		request := newFetch()
		for tp, s := range m.sight().states {
			if slices.Contains(s.replicas, m.id) && (tp.Topic == journalTopic || tp.Topic == balancesTopic || tp.Topic == kafka.OffsetsTopic) {
				addToFetch(request, tp, m.sight().audited[tp])
			}
		}
		for _, topic := range m.call(request).(*kmsg.FetchResponse).Topics {
			for _, p := range topic.Partitions {
				if p.ErrorCode != 0 || p.LastStableOffset != p.HighWatermark {
					return fmt.Errorf("%v has %s-%d stable up to %d, and committed up to %d (error %d)",
						m, topic.Topic, p.Partition, p.LastStableOffset, p.HighWatermark, p.ErrorCode)
				}
			}
		}
	}
	return nil
}
