// Package commitlog owns one partition's files, in Kafka's formats: segments,
// their indexes, the aborted transactions, the leader epochs and the producer snapshots.
//
// The .log files are the only truth. Every other file is checked before it is
// believed, and is rebuilt from them when it is missing or damaged. What Sync
// has covered survives a power loss; what Append has returned survives the end
// of the process. Readers never wait for an append or a sync, and an idle log
// costs no goroutine, timer or buffer.
//
// Segments are deleted from the front, and sealed ones are replaced by thinner
// ones, under the eyes of readers. So offsets may be missing anywhere but at the
// end, and a batch or a segment may be empty.
package commitlog

import (
	"fmt"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/producer"
)

// Settings are the topic settings that a log obeys, named after their keys.
type Settings struct {
	SegmentBytes, SegmentIndexBytes, IndexIntervalBytes int
	// FlushMessages and FlushMs mean "never" at math.MaxInt64.
	SegmentMs, SegmentJitterMs, FlushMessages, FlushMs int64
	// Compacted says that cleanup.policy includes compact, so offsets may be missing.
	Compacted bool
}

// Log is one partition's log. It is safe for concurrent use.
//
// Its locks are taken in the order in which they are declared. Those of a
// segment come between listMu and filesMu.
type Log struct {
	store         *Store
	dir           string // a move changes it under sealMu, appendMu, syncMu, filesMu and mu
	birth         int64  // see births
	highWatermark atomic.Int64
	chores        [choreKinds]progress

	// sealMu admits one goroutine to finishing, replacing or removing segments.
	sealMu    sync.Mutex
	snapshots []int64 // offsets of the snapshot files, rising

	// appendMu admits one writer, and is held across its I/O.
	appendMu  sync.Mutex
	settings  Settings
	producers *producer.State // what its LastStable reads changes under mu too
	jitter    uint64          // drawn for each segment; see rollAfterMs
	dirtyTail bool            // a failed write has left bytes past the end
	changed   bool            // the files do not yet describe a cleanly closed log
	// epochUnused says that the latest epoch has no batch yet, and is not in the file.
	epochUnused bool
	// activeListed says that the active segment's aborted transactions are known.
	activeListed bool

	// syncMu admits one sync. Whoever waited for it often finds the work done.
	syncMu         sync.Mutex
	syncFrom       int64 // base of the first segment that may have unsynced changes
	namesSynced    int64 // base of the last segment whose name is durable, or NoOffset
	creationSynced bool  // partition.metadata and the directory's own name are durable

	// listMu admits one goroutine to making a segment's list of aborted transactions.
	listMu sync.Mutex

	// filesMu is held to write any file but a .log.
	filesMu   sync.Mutex
	detached  bool // dir may belong to another log
	rewriting bool

	// mu is never held across I/O. Fields marked with * change only under
	// appendMu too, so that the writer reads them without mu.
	mu            sync.Mutex
	segments      []placed // * never empty; elements are never overwritten
	end           Position // *
	epochs        epochs   // *
	history       history  // *
	start         int64
	cleanedTo     int64
	synced        int64 // offsets below it are durable
	recoveryPoint int64
	debts         debts
	rolled        *snapshot   // of the latest roll, until the segments before it are sealed
	flushTimer    *time.Timer // set while flush.ms is running
	flushDue      bool
	epochsDue     bool  // the file lacks a change to the epochs
	refusal       error // why the log takes no more writes
}

// Configure changes the settings, from the next append on.
func (l *Log) Configure(settings Settings) {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	before := l.settings
	l.settings = settings
	if settings.FlushMs != before.FlushMs {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.stopFlushTimer()
		l.startFlushTimer()
	}
}

// End returns the position after the last batch.
func (l *Log) End() Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.end
}

// StartOffset returns the lowest offset that can be read.
func (l *Log) StartOffset() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.start
}

// Size returns the bytes in all .log files.
func (l *Log) Size() int64 {
	v := l.view()
	return v.end.at - v.segments[0].start
}

// SegmentOffsets returns the base offset of each segment, rising.
func (l *Log) SegmentOffsets() []int64 {
	segments := l.view().segments
	offsets := make([]int64, len(segments))
	for i, s := range segments {
		offsets[i] = s.base
	}
	return offsets
}

// RememberHighWatermark stores the offset for the next checkpoint.
func (l *Log) RememberHighWatermark(offset int64) { l.highWatermark.Store(offset) }

// RememberedHighWatermark returns what was last remembered. After a restart
// that is the checkpointed offset, brought within the log.
func (l *Log) RememberedHighWatermark() int64 { return l.highWatermark.Load() }

// Checkpoint is what a data directory records about a log between runs. The
// zero value is always safe: it only makes recovery read more.
type Checkpoint struct {
	// RecoveryPoint lies in the first segment that may not be whole on disk.
	RecoveryPoint int64
	StartOffset   int64
	HighWatermark int64
	// CleanedTo is 0 in a log that was never cleaned.
	CleanedTo int64
}

// Checkpoint returns the offsets to record. It works on a closed log too.
func (l *Log) Checkpoint() Checkpoint {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Checkpoint{RecoveryPoint: l.recoveryPoint, StartOffset: l.start, HighWatermark: l.highWatermark.Load(), CleanedTo: l.cleanedTo}
}

// placed is a segment in its log.
type placed struct {
	*segment
	start int64 // the Position.at of its first byte
}

// view is the log's shape at one moment.
type view struct {
	segments []placed
	start    int64
	end      Position
	history
}

func (l *Log) view() view {
	l.mu.Lock()
	defer l.mu.Unlock()
	return view{segments: l.segments, start: l.start, end: l.end, history: l.history}
}

// replacedSegmentsOf reports whether a rewrite or a deletion has come since v.
func (l *Log) replacedSegmentsOf(v view) bool {
	now := l.view()
	return now.layout != v.layout || now.segments[0].segment != v.segments[0].segment
}

// holding returns the number of the last segment whose base is at most offset,
// or 0 if there is none.
func holding(segments []placed, offset int64) int {
	return max(sort.Search(len(segments), func(i int) bool { return segments[i].base > offset })-1, 0)
}

// endOf returns the position at which segment i ends.
func (v view) endOf(i int) Position {
	if i == len(v.segments)-1 {
		return v.end
	}
	return v.position(v.segments[i+1].base, v.segments[i+1].start)
}

// sizeOf returns the bytes in segment i.
func (v view) sizeOf(i int) int64 { return v.endOf(i).at - v.segments[i].start }

func (l *Log) active() placed { return l.segments[len(l.segments)-1] }

// errClosed sends a client back to its metadata, which says where the partition went.
const errClosed = kafka.NotLeaderOrFollower

// errRetired is errClosed for a segment, which may have left a log that lives on.
var errRetired = fmt.Errorf("the segment has left the log: %w", errClosed)

// errTruncated does the same for a reader whom a truncation has overtaken,
// since only a change of leader causes one.
const errTruncated = kafka.NotLeaderOrFollower
