package cleaner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/record"
)

const minBufferBytes, maxBufferBytes = 4 << 10, 16 << 20

// errEnough ends a scan early.
var errEnough = errors.New("the scan has found what it was for")

// cleaning compacts one log once. It maps the keys of the dirty records, and
// then rewrites the segments without the records that the map shows replaced.
//
// Segments are swapped oldest first, and the log is marked as cleaned last. So
// wherever it stops, only replaced records are gone, and the next cleaning
// maps the same keys again.
type cleaning struct {
	backlog
	log      *commitlog.Log
	keys     *keyMap
	buffer   []byte // for reading
	codecs   *record.Codecs
	thinner  *record.Thinner
	throttle *throttle
	metrics  *metrics

	// end is the offset below which the dirty records are mapped: until, unless the map filled.
	end int64
	// tombstonesGoBelow bounds the tombstones and markers that no replica needs for older records.
	tombstonesGoBelow int64
	nowMs             int64

	aborted abortedSet // among the segments in hand
	// unspent holds the producers of whose current transaction a batch has stayed.
	unspent map[int64]bool

	bytesBefore, bytesAfter int64
}

func newCleaning(b backlog, settings config.Cleaner, codecs *record.Codecs, throttle *throttle, metrics *metrics) *cleaning {
	bufferBytes := min(int64(settings.IOBufferBytes/settings.Threads), b.bytes, maxBufferBytes)
	return &cleaning{
		buffer:  make([]byte, max(bufferBytes, minBufferBytes)),
		backlog: b, log: b.Log.Log, codecs: codecs, thinner: codecs.NewThinner(), throttle: throttle, metrics: metrics,
		keys:              newKeyMap(settings.DedupeBufferBytes/int64(settings.Threads), settings.LoadFactor, metrics.mapBytes),
		tombstonesGoBelow: min(b.from, b.CleanedByAll), unspent: map[int64]bool{},
	}
}

func (c *cleaning) run(ctx context.Context) error {
	err := c.mapKeys(ctx)
	if err == nil {
		err = c.cleanGroups(ctx)
	}
	if errors.Is(err, errUnindexed) {
		return cmp.Or(c.log.Reindex(), commitlog.ErrOvertaken)
	}
	return err
}

func (c *cleaning) cleanGroups(ctx context.Context) error {
	// Otherwise a power loss could take a new value after the old one was removed for it.
	if err := c.log.Sync(c.end); err != nil {
		return err
	}
	for _, g := range c.groups() {
		c.nowMs = time.Now().UnixMilli()
		if err := c.cleanGroup(ctx, g); err != nil {
			return err
		}
	}
	c.log.SetCleanedTo(c.end, c.since)
	return nil
}

func (c *cleaning) mapKeys(ctx context.Context) error {
	put := func(r record.Keyed) bool {
		if r.Offset >= c.from && r.Key != nil {
			c.keys.put(r.Key, r.Offset)
		}
		return !c.keys.isFull()
	}
	mapBatch := func(b record.Batch) error {
		if isAborted, err := c.isAborted(b); err != nil || isAborted || b.IsControl() {
			return err
		}
		if err := c.codecs.EachKey(b, put); err != nil || !c.keys.isFull() {
			return err
		}
		return errEnough
	}
	var err error
	for _, s := range c.segments {
		if s.Next > c.from && err == nil && !c.keys.isFull() {
			if err = c.loadAborted(s.Base, s.Next); err == nil {
				err = c.scan(ctx, max(s.Base, c.from), s.Next, mapBatch)
			}
		}
	}
	c.keys.flush()
	c.end = min(c.until, c.keys.fullAt)
	return err
}

// group is a run of segments that become one.
type group struct {
	from, until int64
	segments    int
	bytes       int64
}

// groups joins neighbours that are sure to fit in one segment. What this
// cleaning makes small is joined by the next.
func (c *cleaning) groups() (groups []group) {
	for _, s := range c.segments {
		if s.Base >= c.end {
			break
		}
		if len(groups) > 0 {
			// An index counts offsets from the segment's base, in 31 bits.
			if g := &groups[len(groups)-1]; g.bytes+s.Bytes <= int64(c.Policy.SegmentBytes) && s.Next-g.from <= math.MaxInt32 {
				g.until, g.segments, g.bytes = s.Next, g.segments+1, g.bytes+s.Bytes
				continue
			}
		}
		groups = append(groups, group{from: s.Base, until: s.Next, segments: 1, bytes: s.Bytes})
	}
	return groups
}

func (c *cleaning) cleanGroup(ctx context.Context, g group) error {
	c.bytesBefore += g.bytes
	if err := c.loadAborted(g.from, g.until); err != nil {
		return err
	}
	if g.segments > 1 {
		return c.rewrite(ctx, g, g.from)
	}
	// Where most keys are written once, most segments can stay as they are.
	firstChange := g.until
	err := c.scan(ctx, g.from, g.until, func(b record.Batch) error {
		cleaned, err := c.cleanBatch(b)
		if err != nil || len(cleaned) > 0 && &cleaned[0] == &b[0] {
			return err
		}
		firstChange = b.BaseOffset()
		return errEnough
	})
	if err != nil || firstChange == g.until {
		c.bytesAfter += g.bytes
		return err
	}
	return c.rewrite(ctx, g, firstChange)
}

// rewrite replaces the group's segments. Batches below firstChange are only copied.
func (c *cleaning) rewrite(ctx context.Context, g group, firstChange int64) error {
	w, err := c.log.Rewrite(g.from, g.until, c.since)
	if err != nil {
		return err
	}
	defer w.Abort()
	err = c.scan(ctx, g.from, g.until, func(b record.Batch) error {
		if b.BaseOffset() >= firstChange {
			cleaned, err := c.cleanBatch(b)
			if cleaned == nil {
				w.Drop(b)
				return err
			}
			b = cleaned
		}
		if err := w.Append(b); err != nil {
			return err
		}
		c.bytesAfter += int64(len(b))
		c.metrics.writtenBytes.Add(float64(len(b)))
		return c.throttle.spend(ctx, len(b))
	})
	if err != nil {
		return err
	}
	return w.Commit()
}

// cleanBatch returns what stays of b: b itself if that is all of it, and nil if
// nothing. It must see every batch from the log's first on, and may see one twice.
func (c *cleaning) cleanBatch(b record.Batch) (record.Batch, error) {
	isAborted, err := c.isAborted(b)
	switch {
	case err != nil:
		return nil, err
	case b.BaseOffset() >= c.end:
		return b, nil
	case b.IsControl():
		return c.cleanMarker(b)
	}
	// A batch has one clock for all its tombstones, so it starts when the last is cleaned.
	newHorizonMs := int64(record.NoDeleteHorizon)
	if b.NextOffset() <= c.end {
		newHorizonMs = c.newHorizonMs()
	}
	isExpired := c.isExpired(b)
	thinned, err := c.thinner.Thin(b, newHorizonMs, func(r record.Keyed) bool {
		switch {
		case isAborted:
			return false
		case r.Offset >= c.end || r.HasHugeKey:
			return true
		case r.Key == nil: // from before the topic was compacted
			return false
		case r.IsTombstone && isExpired && r.Offset < c.tombstonesGoBelow:
			return false
		}
		return !c.keys.isReplaced(r.Key, r.Offset)
	})
	if err != nil || thinned.Count() == 0 && !c.isNeededEmpty(b) {
		return nil, err
	}
	if b.IsTransactional() {
		c.unspent[b.ProducerID()] = true
	}
	return thinned, nil
}

// isNeededEmpty reports whether b carries a producer's state, or takes consumers to the end of what was cleaned.
func (c *cleaning) isNeededEmpty(b record.Batch) bool {
	return b.NextOffset() >= c.end || c.log.IsProducersLast(b)
}

func (c *cleaning) isExpired(b record.Batch) bool {
	horizonMs, hasHorizon := b.DeleteHorizon()
	return hasHorizon && c.nowMs >= horizonMs
}

func (c *cleaning) newHorizonMs() int64 {
	return c.nowMs + min(c.Policy.DeleteRetentionMs, math.MaxInt64-c.nowMs)
}

// scan reads batches at the throttle's pace, until visit returns errEnough.
func (c *cleaning) scan(ctx context.Context, from, until int64, visit func(record.Batch) error) error {
	err := c.log.ScanWith(ctx, c.buffer, from, until, func(b record.Batch) error {
		c.metrics.readBytes.Add(float64(len(b)))
		if err := c.throttle.spend(ctx, len(b)); err != nil {
			return err
		}
		if err := contain(func() error { return visit(b) }); err != nil {
			return fmt.Errorf("the batch at offset %d: %w", b.BaseOffset(), err)
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}
