package sim

import (
	"errors"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const dataDir = "/data"

// watchedDisk shows the ledger every batch that a machine adds to a partition.
type watchedDisk struct {
	vfs.FS
	machine *machine
}

func (d watchedDisk) OpenFile(name string, flag int) (vfs.File, error) {
	file, err := d.FS.OpenFile(name, flag)
	if tp, isSegment := partitionOfSegment(name); isSegment && err == nil {
		return watchedSegment{file, d.machine, tp}, nil
	}
	return file, err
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

type watchedSegment struct {
	vfs.File
	machine   *machine
	partition kafka.TopicPartition
}

func (s watchedSegment) WriteAt(data []byte, at int64) (int, error) {
	for _, batch := range splitBatches(data) {
		s.machine.cluster.ledger.written(s.partition, s.machine.id, batch)
	}
	return s.File.WriteAt(data, at)
}

// splitBatches leaves out a last batch that is cut short.
func splitBatches(data []byte) (batches []record.Batch) {
	for {
		batch, rest, err := record.Next(data)
		if err != nil {
			return batches
		}
		batches, data = append(batches, batch), rest
	}
}

// storedLog joins the segments of a partition, as the machine has them at this moment.
// A directory without segments is no log: a power loss can leave one, and the
// node does not touch what it cannot tell from a stranger's.
func (m *machine) storedLog(tp kafka.TopicPartition) (log []byte, exists bool) {
	dir := path.Join(dataDir, tp.String())
	entries, _ := m.disk.ReadDir(dir) // there may be none
	for _, entry := range entries {
		if path.Ext(entry.Name()) != ".log" {
			continue
		}
		segment, err := vfs.ReadFile(m.disk, path.Join(dir, entry.Name()))
		if !errors.Is(err, fs.ErrNotExist) {
			m.cluster.must(err)
		}
		log, exists = append(log, segment...), true
	}
	return log, exists
}

// logEnd is the offset after the machine's last record of a partition, or 0.
func (m *machine) logEnd(tp kafka.TopicPartition) int64 {
	log, _ := m.storedLog(tp)
	if batches := splitBatches(log); len(batches) > 0 {
		return batches[len(batches)-1].NextOffset()
	}
	return 0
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
