package logdir

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// This file serves tools that work on a stopped node's directories.

// The files at the top of a data directory.
const (
	IdentityName      = identityName
	CleanShutdownName = cleanShutdownName
)

// ParsePartitionName reads the name of a partition's directory.
func ParsePartitionName(name string) (kafka.TopicPartition, bool) { return parsePartitionName(name) }

// ParseCheckpoint reads a file that holds an offset for each partition, and
// lists the partitions in order. It reports false if content is garbled.
func ParseCheckpoint(content []byte) (map[kafka.TopicPartition]int64, []kafka.TopicPartition, bool) {
	parsed, ok := parseOffsets(content)
	return parsed, sortedPartitions(parsed), ok
}

// Running finds a directory of the node that the node itself has locked.
func Running(options Options) (path string, running bool) {
	for _, path := range slices.Concat(options.Paths, []string{options.MetadataDir}) {
		content, _ := vfs.ReadFile(options.Disk, filepath.Join(path, identityName)) // an unreadable one names no node
		id, identityErr := parseIdentity(content)
		if _, err := options.Disk.Stat(filepath.Join(path, lockName)); err != nil || identityErr != nil || id.nodeID != options.NodeID {
			continue
		}
		lock, err := options.Disk.Lock(filepath.Join(path, lockName))
		if errors.Is(err, vfs.ErrLocked) {
			return path, true
		}
		if err == nil {
			_ = lock.Close() // nothing was written
		}
	}
	return "", false
}
