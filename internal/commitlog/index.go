package commitlog

import (
	"encoding/binary"
	"slices"
	"sort"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// Both indexes are arrays of big-endian entries, with offsets relative to the
// segment's base. They have the same form in memory as on disk.
const (
	offsetEntryBytes = 8  // a batch's last offset (4), and where it starts (4)
	timeEntryBytes   = 12 // the greatest time so far (8), and the last offset of the first batch that has it (4)
)

// index is all that is known about a segment without reading it.
type index struct {
	// Until summarized is set, only the summary's size is known.
	summary
	summarized bool

	// offsets, times and aborted hold entries while loaded is set. They are mapped,
	// unless pinned: then the files are out of date, and memory has the only copy.
	offsets, times, aborted []byte
	loaded, pinned          bool
	mappings                []vfs.Mapping

	// damage is what stopped a rebuild. The entries cover only what lies before it.
	damage error
}

func newIndex(base int64) index {
	empty := summary{
		base: base, next: base, lastEpoch: kafka.NoEpoch,
		firstTimestamp: kafka.NoTimestamp, maxTimestamp: kafka.NoTimestamp,
	}
	return index{summary: empty, summarized: true, loaded: true, pinned: true}
}

// add takes in the batch that follows those it has.
func (x *index) add(b record.Batch, intervalBytes int) {
	if x.size == 0 {
		x.firstTimestamp = b.MaxTimestamp()
	}
	if b.MaxTimestamp() > x.maxTimestamp {
		x.maxTimestamp, x.offsetOfMax = b.MaxTimestamp(), b.LastOffset()
	}
	if x.size-x.offsetEntry(x.offsetEntries()-1).at > int64(intervalBytes) {
		x.offsets = binary.BigEndian.AppendUint32(x.offsets, uint32(b.LastOffset()-x.base))
		x.offsets = binary.BigEndian.AppendUint32(x.offsets, uint32(x.size))
		x.addMaxTimestamp()
	}
	if b.IsTransactional() {
		x.transactions = unlisted
	}
	x.size += int64(b.Size())
	x.next, x.lastEpoch = b.NextOffset(), b.LeaderEpoch()
}

// addMaxTimestamp makes the greatest time so far the last entry of the time index.
func (x *index) addMaxTimestamp() {
	last := int64(kafka.NoTimestamp)
	if n := x.timeEntries(); n > 0 {
		last, _ = x.timeEntry(n - 1)
	}
	if x.maxTimestamp > last {
		x.times = binary.BigEndian.AppendUint64(x.times, uint64(x.maxTimestamp))
		x.times = binary.BigEndian.AppendUint32(x.times, uint32(x.offsetOfMax-x.base))
	}
}

// isFull keeps one time entry spare, for the addMaxTimestamp that ends a segment.
func (x *index) isFull(maxBytes int) bool {
	return x.offsetEntries() >= maxBytes/offsetEntryBytes || x.timeEntries() >= maxBytes/timeEntryBytes-1
}

func (x *index) offsetEntries() int { return len(x.offsets) / offsetEntryBytes }
func (x *index) timeEntries() int   { return len(x.times) / timeEntryBytes }

// landmark is a batch from which to start reading a segment.
type landmark struct {
	at         int64 // in the file
	lastOffset int64 // NoOffset if it is not known
}

// offsetEntry returns entry i, or for -1 the start of the segment.
func (x *index) offsetEntry(i int) landmark {
	if i < 0 {
		return landmark{lastOffset: kafka.NoOffset}
	}
	entry := x.offsets[i*offsetEntryBytes:]
	return landmark{lastOffset: x.base + int64(binary.BigEndian.Uint32(entry)), at: int64(binary.BigEndian.Uint32(entry[4:]))}
}

func (x *index) timeEntry(i int) (timestamp, offset int64) {
	entry := x.times[i*timeEntryBytes:]
	return int64(binary.BigEndian.Uint64(entry)), x.base + int64(binary.BigEndian.Uint32(entry[8:]))
}

// byOffset returns the last landmark that is not after the batch holding offset.
func (x *index) byOffset(offset int64) landmark {
	return x.offsetEntry(sort.Search(x.offsetEntries(), func(i int) bool { return x.offsetEntry(i).lastOffset > offset }) - 1)
}

// byPosition returns the last landmark at or before a byte of the file.
func (x *index) byPosition(at int64) landmark {
	return x.offsetEntry(sort.Search(x.offsetEntries(), func(i int) bool { return x.offsetEntry(i).at > at }) - 1)
}

// byTime returns a landmark before which every record is older than timestamp.
func (x *index) byTime(timestamp int64) landmark {
	after := sort.Search(x.timeEntries(), func(i int) bool {
		entry, _ := x.timeEntry(i)
		return entry > timestamp
	})
	if after == 0 {
		return x.offsetEntry(-1)
	}
	_, offset := x.timeEntry(after - 1)
	return x.byOffset(offset)
}

// unload drops the entries, and keeps the summary.
func (x *index) unload() {
	for _, mapping := range x.mappings {
		_ = mapping.Close() // fails only for an address that was never mapped
	}
	x.offsets, x.times, x.aborted, x.mappings, x.loaded, x.pinned = nil, nil, nil, nil, false, false
}

// pin brings loaded entries into memory, so that more can be added.
func (x *index) pin() {
	if !x.pinned {
		offsets, times, aborted := slices.Clone(x.offsets), slices.Clone(x.times), slices.Clone(x.aborted)
		x.unload()
		x.offsets, x.times, x.aborted, x.loaded, x.pinned = offsets, times, aborted, true, true
	}
}
