package sim

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing/synctest"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

const dataDir = "/data"

// watchedDisk shows the ledger every batch that a machine adds to a partition,
// and every segment that it replaces. It also keeps to the machine's capacity.
type watchedDisk struct {
	vfs.FS
	machine *machine
}

func (d watchedDisk) OpenFile(name string, flag int) (vfs.File, error) {
	if flag&os.O_CREATE != 0 && d.room() == 0 {
		if _, err := d.Stat(name); err != nil {
			return nil, noSpace(name)
		}
	}
	file, err := d.FS.OpenFile(name, flag)
	if err != nil {
		return nil, err
	}
	tp, isSegment := partitionOfSegment(name)
	return watchedFile{file, d, name, isSegment, tp}, nil
}

func (d watchedDisk) Rename(from, to string) error {
	if tp, isSegment := partitionOfSegment(to); isSegment {
		d.machine.cluster.ledger.cleaned(tp)
	}
	return d.FS.Rename(from, to)
}

func (d watchedDisk) room() int64 {
	capacity := d.machine.capacity.Load()
	if capacity == 0 {
		return math.MaxInt64
	}
	return max(capacity-usedBytes(d.FS), 0)
}

func usedBytes(disk vfs.FS) int64 {
	space, _ := disk.Space("/") // the root is always there
	return space.TotalBytes - space.UsableBytes
}

func noSpace(name string) error { return &fs.PathError{Op: "write", Path: name, Err: syscall.ENOSPC} }

// fillDisk leaves the machine room for that many bytes, and for as many as it frees.
func (m *machine) fillDisk(room int64) (enlarge func()) {
	m.cluster.notef("fault", "fill the disk of %v, but for %d bytes", m, room)
	m.mayBeFull.Store(true)
	m.capacity.Store(usedBytes(m.disk) + room)
	return func() {
		m.cluster.notef("repair", "enlarge the disk of %v", m)
		m.capacity.Store(0)
	}
}

func partitionOfSegment(name string) (kafka.TopicPartition, bool) {
	dir := path.Base(path.Dir(name))
	dash := strings.LastIndexByte(dir, '-')
	index, err := strconv.ParseInt(dir[dash+1:], 10, 32)
	if err != nil || dash < 0 || path.Ext(name) != ".log" || strings.HasPrefix(dir, "__cluster_metadata") {
		return kafka.TopicPartition{}, false
	}
	return kafka.TopicPartition{Topic: dir[:dash], Partition: int32(index)}, true
}

type watchedFile struct {
	vfs.File
	disk      watchedDisk
	name      string
	isSegment bool
	partition kafka.TopicPartition
}

func (f watchedFile) WriteAt(data []byte, at int64) (int, error) {
	size, _ := f.Size() // a closed file fails the write too
	if room := f.disk.room(); at+int64(len(data))-size > room {
		written, _ := f.File.WriteAt(data[:max(size+room-at, 0)], at)
		return written, noSpace(f.name)
	}
	if m := f.disk.machine; f.isSegment {
		for _, batch := range splitBatches(data) {
			m.cluster.ledger.written(f.partition, m.id, batch)
		}
	}
	return f.File.WriteAt(data, at)
}

// splitBatches leaves out a last batch that is cut short.
func splitBatches(data []byte) (batches []record.Batch) {
	for len(data) > 0 {
		batch, rest, err := record.Next(data)
		if err != nil {
			break
		}
		batches, data = append(batches, batch), rest
	}
	return batches
}

// segments lists the files of a partition's log, oldest first.
func (m *machine) segments(tp kafka.TopicPartition) (paths []string) {
	if m.cluster.ledger.cleanupOf(tp) != keepsAll {
		synctest.Wait() // for a swap or a deletion to end
	}
	dir := path.Join(dataDir, tp.String())
	entries, _ := m.disk.ReadDir(dir) // there may be none
	for _, entry := range entries {
		if path.Ext(entry.Name()) == ".log" {
			paths = append(paths, path.Join(dir, entry.Name()))
		}
	}
	return paths
}

// storedLog joins the segments of a partition, as the machine has them at this moment.
// A directory without segments is no log: a power loss can leave one, and the
// node does not touch what it cannot tell from a stranger's.
func (m *machine) storedLog(tp kafka.TopicPartition) (log []byte, exists bool) {
	for _, name := range m.segments(tp) {
		log, exists = append(log, m.readSegment(name)...), true
	}
	return log, exists
}

func (m *machine) readSegment(name string) []byte {
	segment, err := vfs.ReadFile(m.disk, name)
	if !errors.Is(err, fs.ErrNotExist) {
		m.cluster.must(err)
	}
	return segment
}

func (m *machine) storedBatches(tp kafka.TopicPartition) []batch.Batch {
	stored, _ := m.storedLog(tp)
	batches, err := batch.Parse(stored)
	m.cluster.must(err)
	return batches
}

// logEnd is the offset after the machine's last record of a partition, or where an empty log starts.
func (m *machine) logEnd(tp kafka.TopicPartition) (end int64) {
	for _, name := range slices.Backward(m.segments(tp)) {
		if batches := splitBatches(m.readSegment(name)); len(batches) > 0 {
			return batches[len(batches)-1].NextOffset()
		}
		base, err := strconv.ParseInt(strings.TrimSuffix(path.Base(name), ".log"), 10, 64)
		m.cluster.must(err)
		end = max(end, base)
	}
	return end
}

// trap stops whichever goroutine of the node is about to make its nth change to
// the disk, until release. A fault then strikes between two steps of one
// operation, which no timer can do: fake time passes only when the node is idle.
func (m *machine) trap(nth int) (sprung <-chan struct{}, release func()) {
	reached, released := make(chan struct{}), make(chan struct{})
	var changes atomic.Int64
	disk := m.disk
	disk.SetFault(func(op vfs.Op, name string) error {
		if op != vfs.OpRead && op != vfs.OpOpen && changes.Add(1) == int64(nth) {
			m.cluster.notef("fault", "catch %v about to %s %s", m, op, name)
			close(reached)
			<-released
		}
		return nil
	})
	return reached, func() {
		disk.SetFault(nil)
		close(released)
	}
}
