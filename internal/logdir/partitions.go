package logdir

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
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

func parsePartitionName(name string) (kafka.TopicPartition, bool) {
	dash := strings.LastIndexByte(name, '-')
	partition, err := strconv.ParseUint(name[dash+1:], 10, 31)
	tp := kafka.TopicPartition{Topic: name[:max(dash, 0)], Partition: int32(partition)}
	if err != nil || kafka.CheckTopicName(tp.Topic) != nil || tp.String() != name {
		return kafka.TopicPartition{}, false
	}
	return tp, true
}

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

// Open returns a partition's log: recovered if a directory holds it under this
// topic id, and otherwise new. What lies under its name with another id is set aside.
func (d *Dirs) Open(tp kafka.TopicPartition, id kafka.UUID, settings commitlog.Settings) (*commitlog.Log, error) {
	d.finishDeletion(tp)
	log, err := d.open(tp, id, settings)
	if err != nil {
		return nil, d.checkSync(fmt.Errorf("open partition %q: %w", tp, err))
	}
	d.heedPreference(tp)
	return log, nil
}

func (d *Dirs) open(tp kafka.TopicPartition, id kafka.UUID, settings commitlog.Settings) (*commitlog.Log, error) {
	if _, ok := parsePartitionName(tp.String()); !ok || tp.Partition < 0 || id.IsZero() {
		return nil, errors.New("it needs a legal name and a topic id")
	}
	var homes []*directory
	for dir, log := range d.holders(tp) {
		if log != nil {
			return nil, errors.New("it is open already")
		}
		stored, err := commitlog.TopicID(d.options.Disk, dir.join(tp.String()))
		switch {
		case err != nil:
			return nil, err
		case stored != id:
			if err := d.setAside(dir, tp, stored); err != nil {
				return nil, err
			}
		default:
			homes = append(homes, dir)
		}
	}
	if len(homes) == 0 {
		return d.create(tp, id, settings)
	}
	home, err := d.chooseCopy(tp, homes)
	if err == nil {
		err = d.supersede(tp, home)
	}
	if err != nil {
		return nil, err
	}
	return d.recover(home, tp, settings)
}

// holders returns the directories that have a partition, and its log if it is open.
func (d *Dirs) holders(tp kafka.TopicPartition) map[*directory]*commitlog.Log {
	d.mu.Lock()
	defer d.mu.Unlock()
	holders := map[*directory]*commitlog.Log{}
	for _, dir := range d.data {
		if log, ok := dir.partitions[tp]; ok {
			holders[dir] = log
		}
	}
	return holders
}

func (d *Dirs) recover(dir *directory, tp kafka.TopicPartition, settings commitlog.Settings) (*commitlog.Log, error) {
	log, err := d.store.Open(dir.join(tp.String()), settings, dir.recorded(tp), dir.cleanEpoch >= 0)
	if err != nil {
		return nil, err
	}
	d.register(dir, tp, log)
	// An offset beyond the log's end would vouch for records that are yet to be written.
	end := log.End().Offset
	if err := d.lowerCheckpoint(dir, tp, commitlog.Checkpoint{RecoveryPoint: end, StartOffset: end, HighWatermark: end, CleanedTo: end}); err != nil {
		log.Discard()
		d.register(dir, tp, nil)
		return nil, err
	}
	return log, nil
}

func (d *Dirs) create(tp kafka.TopicPartition, id kafka.UUID, settings commitlog.Settings) (*commitlog.Log, error) {
	d.mu.Lock()
	dir := slices.MinFunc(d.data, func(a, b *directory) int {
		return len(a.partitions) + a.creating - len(b.partitions) - b.creating
	})
	dir = cmp.Or(d.preferred[tp], dir)
	dir.creating++
	isFreshlyFreed := slices.ContainsFunc(d.data, func(dir *directory) bool { return dir.retiring[tp] > 0 })
	d.mu.Unlock()

	var log *commitlog.Log
	// An earlier log of this name, and its entries, must be gone for good before the new one exists.
	var err error
	if isFreshlyFreed {
		err = d.syncRetirements()
	}
	if err == nil {
		err = d.lowerCheckpoint(dir, tp, commitlog.Checkpoint{})
	}
	if err == nil {
		log, err = d.store.Create(dir.join(tp.String()), id, settings)
		err = d.checkWrite(err)
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	dir.creating--
	if err == nil {
		dir.partitions[tp] = log
	}
	return log, err
}

func (d *Dirs) register(dir *directory, tp kafka.TopicPartition, log *commitlog.Log) {
	d.mu.Lock()
	defer d.mu.Unlock()
	dir.partitions[tp] = log
}

// Delete closes a partition's log and frees its name at once. The files go in
// the background. Deleting a partition that is not here does nothing.
func (d *Dirs) Delete(tp kafka.TopicPartition) error {
	d.replaceMove(tp, nil)
	// Until the log is closed, a move may change its directory.
	for _, log := range d.holders(tp) {
		if log != nil {
			log.Discard()
		}
	}
	for dir := range d.holders(tp) {
		d.register(dir, tp, nil)
		path, err := d.retire(dir, tp, deletedSuffix)
		if err != nil {
			return fmt.Errorf("delete partition %q: %w", tp, err)
		}
		d.discard(path)
	}
	return nil
}

// SetAsideStrays renames each unopened partition that is not assigned to this
// broker under the topic id that it holds. Their records are kept.
func (d *Dirs) SetAsideStrays(assigned func(kafka.TopicPartition, kafka.UUID) bool) error {
	for _, dir := range d.data {
		d.mu.Lock()
		unopened := maps.Clone(dir.partitions)
		d.mu.Unlock()
		maps.DeleteFunc(unopened, func(_ kafka.TopicPartition, log *commitlog.Log) bool { return log != nil })
		for _, tp := range sortedPartitions(unopened) {
			path := dir.join(tp.String())
			// An unrelated directory may be named like a partition, as in backup-2024.
			if contents, _ := commitlog.Inspect(d.options.Disk, path); contents == commitlog.NoLog {
				d.removeIfEmpty(dir, tp)
				continue
			}
			id, err := commitlog.TopicID(d.options.Disk, path)
			if err == nil && (id.IsZero() || !assigned(tp, id)) {
				err = d.setAside(dir, tp, id)
			}
			if err != nil {
				return fmt.Errorf("set aside partition %q: %w", tp, err)
			}
		}
	}
	return nil
}

// removeIfEmpty clears away what a crash during a partition's creation leaves.
func (d *Dirs) removeIfEmpty(dir *directory, tp kafka.TopicPartition) {
	path := dir.join(tp.String())
	if entries, err := d.options.Disk.ReadDir(path); err != nil || len(entries) > 0 || d.options.Disk.Remove(path) != nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	dir.free(tp)
}

// setAside frees a partition's name. It keeps the directory, unless that is
// a log without a record or holds nothing at all.
func (d *Dirs) setAside(dir *directory, tp kafka.TopicPartition, storedID kafka.UUID) error {
	disk, path := d.options.Disk, dir.join(tp.String())
	contents, err := commitlog.Inspect(disk, path)
	if err != nil {
		return err
	}
	if entries, err := disk.ReadDir(path); contents == commitlog.EmptyLog || err == nil && len(entries) == 0 {
		if path, err = d.retire(dir, tp, deletedSuffix); err == nil {
			d.discard(path)
		}
		return err
	}
	if path, err = d.retire(dir, tp, straySuffix); err == nil {
		d.options.Log.Warn("set aside a partition directory whose topic id is missing or not assigned to this broker",
			zap.Stringer("partition", tp), zap.Stringer("topicID", storedID), zap.String("keptIn", path))
	}
	return err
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
