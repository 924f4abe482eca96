package commitlog

import (
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// epochs says where each leader epoch starts. Epochs and starts both rise.
// A value is never changed in place, so it can be read without a lock.
type epochs []epochStart

type epochStart struct {
	epoch int32
	start int64
}

func (e epochs) latest() int32 {
	if len(e) == 0 {
		return kafka.NoEpoch
	}
	return e[len(e)-1].epoch
}

// with adds an epoch that starts at the log's end. It replaces the entries
// that it contradicts, such as an epoch in which nothing was written.
func (e epochs) with(epoch int32, start int64) epochs {
	if epoch < 0 || epoch == e.latest() {
		return e
	}
	e = e.below(start)
	for e.latest() > epoch {
		e = e[:len(e)-1]
	}
	if e.latest() == epoch {
		return e
	}
	return append(slices.Clip(e), epochStart{epoch: epoch, start: start})
}

// below returns the epochs that start below offset.
func (e epochs) below(offset int64) epochs {
	return e[:sort.Search(len(e), func(i int) bool { return e[i].start >= offset })]
}

// since drops the epochs that ended at or below offset.
func (e epochs) since(offset int64) epochs { return e[max(len(e.below(offset+1))-1, 0):] }

func (e epochs) at(offset int64) int32 { return e.below(offset + 1).latest() }

// encode gives leader-epoch-checkpoint: a version, a count and the entries.
func (e epochs) encode() []byte {
	content := fmt.Appendf(nil, "0\n%d\n", len(e))
	for _, entry := range e {
		content = fmt.Appendf(content, "%d %d\n", entry.epoch, entry.start)
	}
	return content
}

func parseEpochs(content []byte) (e epochs, ok bool) {
	text, whole := strings.CutSuffix(string(content), "\n")
	lines := strings.Split(text, "\n")
	if !whole || len(lines) < 2 || lines[0] != "0" || lines[1] != strconv.Itoa(len(lines)-2) {
		return nil, false
	}
	for _, line := range lines[2:] {
		epochText, startText, _ := strings.Cut(line, " ")
		epoch, epochErr := strconv.ParseUint(epochText, 10, 31)
		start, startErr := strconv.ParseUint(startText, 10, 63)
		if epochErr != nil || startErr != nil || int32(epoch) <= e.latest() || len(e) > 0 && int64(start) <= e[len(e)-1].start {
			return nil, false
		}
		e = append(e, epochStart{epoch: int32(epoch), start: int64(start)})
	}
	return e, true
}

// BeginEpoch records that a leader epoch starts at the log's end, unless it
// is the latest already. The file follows with the epoch's first batch, as a
// failover begins an epoch in every partition, and most of them may be idle.
func (l *Log) BeginEpoch(epoch int32) error {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if err := l.checkWritable(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.epochs.with(epoch, l.end.Offset); !slices.Equal(e, l.epochs) {
		l.epochs, l.epochUnused = e, true
	}
	return nil
}

// saveDueEpochs writes what setEpochs has put off. It needs sealMu, so that a
// close waits for it.
func (l *Log) saveDueEpochs() {
	l.mu.Lock()
	due := l.epochsDue
	l.mu.Unlock()
	if !due {
		return
	}
	if err := l.saveEpochs(unsynced); err != nil {
		_ = l.storageError(err)
	}
}

// setEpochs leaves the file to a worker, so that no write waits for a busy disk
// or fails on a full one. Recovery finds the epochs after the recovery point in
// the batches, and that point moves only with a durable copy of the file.
func (l *Log) setEpochs(e epochs) {
	// Epochs change only at their end here, so the last entry tells.
	if n := len(e); !l.epochUnused && n == len(l.epochs) && (n == 0 || e[n-1] == l.epochs[n-1]) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.epochs, l.epochUnused, l.epochsDue = e, false, true
	l.store.schedule(l, sealChore)
}

// saveEpochs leaves the file due if it fails, for ResumeWork or Close to try again.
func (l *Log) saveEpochs(durable durability) error {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	l.mu.Lock()
	e := l.epochs
	l.epochsDue = false
	l.mu.Unlock()
	err := l.replaceLocked(filepath.Join(l.dir, epochsName), e.encode(), durable)
	if err != nil {
		l.mu.Lock()
		l.epochsDue = true
		l.mu.Unlock()
	}
	return err
}

// rewriteEpochs durably rids the file of the entries for records that are
// gone, which would look sound again once the log had grown past them.
func (l *Log) rewriteEpochs() error {
	err := l.saveEpochs(durably)
	if vfs.IsFull(err) && !errors.Is(err, vfs.ErrSync) {
		err = removeIfPresent(l.store.disk, filepath.Join(l.dir, epochsName))
	}
	if err != nil {
		return err
	}
	return l.store.disk.SyncDir(l.dir)
}

func (l *Log) epochsAndEnd() (epochs, int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs, l.end.Offset
}

// LastBatchEpoch returns the leader epoch of the last record, or kafka.NoEpoch.
// It passes over an epoch in which nothing was written, so
// it is the one for a follower to send to its leader.
func (l *Log) LastBatchEpoch() int32 {
	e, end := l.epochsAndEnd()
	return e.below(end).latest()
}

// Epochs yields each leader epoch with its first offset, oldest first.
func (l *Log) Epochs() iter.Seq2[int32, int64] {
	e, _ := l.epochsAndEnd()
	return func(yield func(int32, int64) bool) {
		for _, entry := range e {
			if !yield(entry.epoch, entry.start) {
				return
			}
		}
	}
}

// EpochAt returns the leader epoch that offset belongs to, or kafka.NoEpoch.
func (l *Log) EpochAt(offset int64) int32 {
	e, _ := l.epochsAndEnd()
	return e.at(offset)
}

// EpochEnd answers OffsetForLeaderEpoch: the greatest known epoch that is not
// above the one asked for, and where it ends. An epoch older than all known
// ones ends where they start. A future one, or kafka.NoEpoch, gives -1 and -1.
func (l *Log) EpochEnd(epoch int32) (found int32, end int64) {
	e, logEnd := l.epochsAndEnd()
	next := sort.Search(len(e), func(i int) bool { return e[i].epoch > epoch })
	switch {
	case epoch < 0 || epoch > e.latest():
		return kafka.NoEpoch, kafka.NoOffset
	case next == len(e):
		return epoch, logEnd
	case next == 0:
		return epoch, e[0].start
	}
	return e[next-1].epoch, e[next].start
}
