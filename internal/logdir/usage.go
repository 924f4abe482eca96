package logdir

import (
	"maps"
	"path/filepath"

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
	// Partitions are the open ones, in order of topic and number.
	Partitions []PartitionUsage
}

// PartitionUsage is the size of one partition's .log files.
type PartitionUsage struct {
	kafka.TopicPartition
	Bytes int64
}

// Usage describes the directories, in the order of log.dirs. It may be called
// at any time, from any goroutine.
func (d *Dirs) Usage() []Usage {
	all := make([]Usage, len(d.data))
	for i, dir := range d.data {
		usage := &all[i]
		usage.Path = absolute(dir.path)
		usage.Space, usage.Err = d.options.Disk.Space(dir.path)
		d.mu.Lock()
		partitions := maps.Clone(dir.partitions)
		d.mu.Unlock()
		for _, tp := range sortedPartitions(partitions) {
			if log := partitions[tp]; log != nil {
				usage.Partitions = append(usage.Partitions, PartitionUsage{TopicPartition: tp, Bytes: log.Size()})
			}
		}
	}
	return all
}

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil {
		return full
	}
	return path
}
