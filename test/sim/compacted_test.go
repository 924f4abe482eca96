package sim

import (
	"maps"
	"reflect"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

// isThinned reports whether a batch is the original but for records that are missing.
func isThinned(thinned, original record.Batch) bool {
	both, err := batch.Parse(slices.Concat(thinned, original))
	return err == nil && len(both) == 2 && isPartOf(both[0], both[1])
}

func isPartOf(part, whole batch.Batch) bool {
	rest := whole.Records
	for _, r := range part.Records {
		index := slices.IndexFunc(rest, func(other batch.Record) bool { return reflect.DeepEqual(r, other) })
		if index < 0 {
			return false
		}
		rest = rest[index+1:]
	}
	// What is left must be equal.
	part.Records, part.Count, part.BaseTimestamp, part.MaxTimestamp = whole.Records, whole.Count, whole.BaseTimestamp, whole.MaxTimestamp
	part.Flags &^= batch.DeleteHorizon
	return reflect.DeepEqual(part, whole)
}

// uncompacted gives a node's log as its leaders wrote it, by going from its last
// batch to the one that each leader had in front of it.
func (c *cluster) uncompacted(tp kafka.TopicPartition, node int32) []batch.Batch {
	end := c.node(node).logEnd(tp)
	l := c.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	var written []record.Batch
	for at := l.copies[copyOf{offsetOf{tp, end}, node}]; end > 0; end, at = at.offset, l.batches[at].follows {
		if l.batches[at].batch == nil {
			c.failf(writesSurvive, "a leader of %v wrote at %d, and never had the batch before", tp, end)
			return nil
		}
		written = append(written, l.batches[at].batch)
	}
	slices.Reverse(written)
	batches, err := batch.Parse(slices.Concat(written...))
	c.must(err)
	return batches
}

// entry is a key's value, and where it was written.
type entry struct {
	offset int64
	value  string
}

// table is what a reader makes of a compacted partition.
type table map[string]entry

func (t table) apply(offset int64, key, value []byte) {
	if t[string(key)] = (entry{offset, string(value)}); value == nil {
		delete(t, string(key))
	}
}

// tableOf goes by the committed records.
func tableOf(batches []batch.Batch) table {
	t := table{}
	eachRecord(committedOf(batches), func(offset int64, r batch.Record) { t.apply(offset, r.Key, r.Value) })
	return t
}

func (c *cluster) checkTable(whose string, got, wanted table) {
	for _, key := range slices.Sorted(maps.Keys(got)) {
		if _, lives := wanted[key]; !lives {
			c.failf(keysStayDeleted, "%s has %q from offset %d", whose, key, got[key].offset)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		if got[key] != wanted[key] {
			c.failf(latestSurvives, "%s has %+v for %q, and the latest is %+v", whose, got[key], key, wanted[key])
		}
	}
}

// checkCompacted demands that the machine's replica is whole, but for records that no reader needs.
func (m *machine) checkCompacted(tp kafka.TopicPartition, whole []batch.Batch) {
	stored, rest := m.storedBatches(tp), whole
	for _, b := range stored {
		index := slices.IndexFunc(rest, func(original batch.Batch) bool { return original.BaseOffset == b.BaseOffset })
		if index < 0 || !isPartOf(b, rest[index]) {
			m.cluster.failf(latestSurvives, "%v has a batch at %v that was not written there: %+v", m, offsetOf{tp, b.BaseOffset}, b)
			return
		}
		rest = rest[index+1:]
	}
	m.cluster.checkTable(m.name+"'s "+tp.String(), tableOf(stored), tableOf(whole))
}
