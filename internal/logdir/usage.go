package logdir

import (
	"path/filepath"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// Usage describes one directory of log.dirs.
type Usage struct {
	// Path is absolute.
	Path string
	// Space is that of the directory's volume, unless Err says why it is not known.
	vfs.Space
	Err error
	// Partitions are the open ones in order of topic and number, and then those that are moving in.
	Partitions []PartitionUsage
}

// PartitionUsage is the size of one partition's .log files.
type PartitionUsage struct {
	kafka.TopicPartition
	Bytes int64
	// IsFuture marks the copy that a move is making, and Lag is how many offsets it lacks.
	IsFuture bool
	Lag      int64
}

// Usage describes the directories, in the order of log.dirs. It may be called
// at any time, from any goroutine.
func (d *Dirs) Usage() []Usage {
	all := make([]Usage, len(d.data))
	for i, dir := range d.data {
		usage := &all[i]
		usage.Path = absolute(dir.path)
		usage.Space, usage.Err = d.options.Disk.Space(dir.path)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	// A log is asked once where it is, so that one which is switching is listed once.
	homes := map[*commitlog.Log]string{}
	for i, dir := range d.data {
		usage := &all[i]
		for _, tp := range sortedPartitions(dir.partitions) {
			if log := dir.partitions[tp]; log != nil && d.doomed[tp] == nil {
				if homes[log] == "" {
					homes[log] = filepath.Dir(log.Dir())
				}
				if homes[log] == dir.path {
					usage.Partitions = append(usage.Partitions, PartitionUsage{TopicPartition: tp, Bytes: log.Size()})
				}
			}
		}
	}
	for _, tp := range sortedPartitions(d.moving) {
		if m := d.moving[tp]; homes[m.log] != m.to.path {
			usage := &all[slices.Index(d.data, m.to)]
			usage.Partitions = append(usage.Partitions, m.usage())
		}
	}
	return all
}

func (m *move) usage() PartitionUsage {
	bytes, end := m.mirror.Progress()
	lag := m.log.End().Offset - max(end, m.log.StartOffset())
	return PartitionUsage{TopicPartition: m.name, Bytes: bytes, IsFuture: true, Lag: max(lag, 0)}
}

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil {
		return full
	}
	return path
}
