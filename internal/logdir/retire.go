package logdir

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"maps"
	"strings"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// A directory that is no longer a partition's is named <topic>-<partition>.<32
// hex digits> and one of these suffixes.
const (
	deletedSuffix = "-delete"
	straySuffix   = "-stray"

	uniqueBytes  = 16
	maxNameBytes = 255
)

// retiredName shortens the topic as far as the rest of the name needs.
func retiredName(tp kafka.TopicPartition, suffix string) string {
	var unique [uniqueBytes]byte
	_, _ = rand.Read(unique[:]) // never fails
	tail := fmt.Sprintf("-%d.%x%s", tp.Partition, unique, suffix)
	return tp.Topic[:min(len(tp.Topic), maxNameBytes-len(tail))] + tail
}

func isRetiredName(name, suffix string) bool {
	rest, found := strings.CutSuffix(name, suffix)
	dot := strings.LastIndexByte(rest, '.')
	unique, err := hex.DecodeString(rest[dot+1:])
	_, isPartition := parsePartitionName(rest[:max(dot, 0)])
	return found && err == nil && len(unique) == uniqueBytes && isPartition
}

// retire renames a partition's directory, and returns its new path.
func (d *Dirs) retire(dir *directory, tp kafka.TopicPartition, suffix string) (string, error) {
	path := dir.join(retiredName(tp, suffix))
	if err := ignoreMissing(d.options.Disk.Rename(dir.join(tp.String()), path)); err != nil {
		return "", err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	dir.free(tp)
	return path, nil
}

// free notes that a partition's name is gone. It needs Dirs.mu.
func (dir *directory) free(tp kafka.TopicPartition) {
	delete(dir.partitions, tp)
	dir.retired++
	dir.retiring[tp] = dir.retired
}

// syncRetirements makes durable every rename that retire has done.
func (d *Dirs) syncRetirements() error {
	for _, dir := range d.data {
		d.mu.Lock()
		retired, durable := dir.retired, dir.retiredDurably
		d.mu.Unlock()
		if retired == durable {
			continue
		}
		if err := d.options.Disk.SyncDir(dir.path); err != nil {
			return err
		}
		d.mu.Lock()
		dir.retiredDurably = max(dir.retiredDurably, retired)
		maps.DeleteFunc(dir.retiring, func(_ kafka.TopicPartition, count int) bool { return count <= retired })
		d.mu.Unlock()
	}
	return nil
}

// discard has directories removed in the background.
func (d *Dirs) discard(paths ...string) {
	d.mu.Lock()
	d.trash = append(d.trash, paths...)
	d.mu.Unlock()
	wake(d.trashAdded)
}

func (d *Dirs) emptyTrashWhenAdded() {
	for {
		select {
		case <-d.stop:
			return
		case <-d.trashAdded:
			d.emptyTrash()
		}
	}
}

// emptyTrash leaves what it cannot remove, or has no time for, to the next start.
func (d *Dirs) emptyTrash() {
	d.mu.Lock()
	trash := d.trash
	d.trash = nil
	d.mu.Unlock()

	// A power loss must not bring back an old name with half of the files.
	if err := d.checkSync(d.syncRetirements()); err != nil {
		d.options.Log.Error("cannot remove deleted partitions' files", zap.Error(err))
		return
	}
	for _, path := range trash {
		select {
		case <-d.stop:
			return
		default:
		}
		if err := d.options.Disk.RemoveAll(path); err != nil {
			d.options.Log.Error("cannot remove a deleted partition's files", zap.String("dir", path), zap.Error(err))
		}
	}
}
