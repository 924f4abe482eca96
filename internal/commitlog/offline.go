package commitlog

import (
	"hash/crc32"
	"io"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/producer"
)

// This file lends the formats to tools that read a partition without opening it.

// The files in a partition's directory.
const (
	LogSuffix       = logSuffix
	IndexSuffix     = indexSuffix
	TimeIndexSuffix = timeIndexSuffix
	SummarySuffix   = summarySuffix
	SnapshotSuffix  = snapshotSuffix
	AbortedSuffix   = abortedSuffix
	SwapSuffix      = swapSuffix
	CleanedSuffix   = cleanedSuffix
	CompactedName   = compactedName
	EpochsName      = epochsName
	MetadataName    = metadataName
)

// The sizes of the indexes' entries.
const (
	OffsetEntryBytes  = offsetEntryBytes
	TimeEntryBytes    = timeEntryBytes
	AbortedEntryBytes = abortedEntryBytes
)

// ParseName splits the name of a file that is named after an offset.
func ParseName(name string) (offset int64, suffix string, ok bool) { return parseName(name) }

// IsCut reports whether a suffix marks bytes that recovery set aside.
func IsCut(suffix string) bool { return strings.HasPrefix(suffix, cutSuffix) }

// ParseOffsetEntry reads one entry of the offset index of the segment at base.
func ParseOffsetEntry(entry []byte, base int64) (offset, position int64) {
	x := index{summary: summary{base: base}, offsets: entry}
	mark := x.offsetEntry(0)
	return mark.lastOffset, mark.at
}

// ParseTimeEntry reads one entry of the time index of the segment at base.
func ParseTimeEntry(entry []byte, base int64) (timestamp, offset int64) {
	x := index{summary: summary{base: base}, times: entry}
	return x.timeEntry(0)
}

// ParseAbortedEntry reads one entry of a list of aborted transactions.
func ParseAbortedEntry(entry []byte) producer.Aborted { return parseAborted(entry) }

// EpochHistory is the content of leader-epoch-checkpoint.
type EpochHistory struct{ epochs epochs }

// ParseEpochHistory reports false if content is garbled.
func ParseEpochHistory(content []byte) (EpochHistory, bool) {
	e, ok := parseEpochs(content)
	return EpochHistory{e}, ok
}

// Len is the number of entries.
func (h EpochHistory) Len() int { return len(h.epochs) }

// Entry returns a leader epoch and its first offset. Both rise with i.
func (h EpochHistory) Entry(i int) (epoch int32, start int64) {
	return h.epochs[i].epoch, h.epochs[i].start
}

// At returns the leader epoch that offset belongs to, or kafka.NoEpoch.
func (h EpochHistory) At(offset int64) int32 { return h.epochs.at(offset) }

// StoredSummary is the content of a .summary file.
type StoredSummary struct {
	Base, Next, Bytes, MaxTimestamp int64
	LastEpoch                       int32
	// ListsAborted is false if the log does not go by the segment's .txnindex.
	ListsAborted bool

	indexes map[string]fingerprint
}

// ParseStoredSummary reports false if content is garbled.
func ParseStoredSummary(content []byte) (StoredSummary, bool) {
	s, ok := parseSummary(content)
	return StoredSummary{
		Base: s.base, Next: s.next, Bytes: s.size, MaxTimestamp: s.maxTimestamp, LastEpoch: s.lastEpoch,
		ListsAborted: s.transactions == listed,
		indexes:      map[string]fingerprint{indexSuffix: s.offsetsFile, timeIndexSuffix: s.timesFile, abortedSuffix: s.abortedFile},
	}, ok
}

// Vouches reports whether content is the index, of the given suffix, that the
// summary was written with. A log uses such an index, and rebuilds any other.
func (s StoredSummary) Vouches(suffix string, content io.Reader) (bool, error) {
	want := s.indexes[suffix]
	crc := crc32.New(castagnoli())
	size, err := io.Copy(crc, io.LimitReader(content, int64(want.size)+1))
	return size == int64(want.size) && crc.Sum32() == want.crc, err
}
