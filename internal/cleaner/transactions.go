package cleaner

import (
	"errors"
	"sort"

	"github.com/tidemark-broker/tidemark/internal/producer"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// errUnindexed asks for commitlog.Log.Reindex.
var errUnindexed = errors.New("the segment's summary does not know of its transactions")

// abortedSet has each producer's aborted transactions, oldest first.
type abortedSet map[int64][]producer.Aborted

// loadAborted readies isAborted for a range of offsets. Taking a few segments
// at a time bounds the memory.
func (c *cleaning) loadAborted(from, until int64) error {
	list, err := c.log.Aborted(c.log.Layout(), from, until)
	c.aborted = abortedSet{}
	for _, a := range list {
		c.aborted[a.ProducerID] = append(c.aborted[a.ProducerID], a)
	}
	return err
}

// isAborted reports whether b belongs to an aborted transaction.
func (c *cleaning) isAborted(b record.Batch) (bool, error) {
	if !b.IsTransactional() {
		return false, nil
	}
	offset := b.BaseOffset()
	if i := sort.Search(len(c.segments), func(i int) bool { return c.segments[i].Next > offset }); i < len(c.segments) && !c.segments[i].Transactional {
		return false, errUnindexed
	}
	list := c.aborted[b.ProducerID()]
	i := sort.Search(len(list), func(i int) bool { return list[i].LastOffset >= offset })
	return i < len(list) && list[i].FirstOffset <= offset, nil
}

// cleanMarker keeps a marker while any batch of its transaction stays. After
// that it ages like a tombstone. It is never emptied: it stays whole, or goes.
func (c *cleaning) cleanMarker(b record.Batch) (record.Batch, error) {
	if c.unspent[b.ProducerID()] {
		delete(c.unspent, b.ProducerID())
		return b, nil
	}
	if (b.Count() == 0 || c.isExpired(b)) && b.BaseOffset() < c.tombstonesGoBelow && !c.isNeededEmpty(b) {
		return nil, nil
	}
	return c.thinner.Thin(b, c.newHorizonMs(), func(record.Keyed) bool { return true })
}
