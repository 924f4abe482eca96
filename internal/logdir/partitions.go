package logdir

import (
	"cmp"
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

func parsePartitionName(name string) (kafka.TopicPartition, bool) {
	dash := strings.LastIndexByte(name, '-')
	partition, err := strconv.ParseUint(name[dash+1:], 10, 31)
	tp := kafka.TopicPartition{Topic: name[:max(dash, 0)], Partition: int32(partition)}
	if err != nil || kafka.CheckTopicName(tp.Topic) != nil || tp.String() != name {
		return kafka.TopicPartition{}, false
	}
	return tp, true
}

// BeginOpen finds a partition's log: recovered if a directory holds it under this
// topic id, and otherwise new. What lies under its name with another id is set aside.
//
// The log comes from finish, which fits the checkpoints to it. A power loss may have
// shortened every log, and if all are begun first, one write of the files does for all.
func (d *Dirs) BeginOpen(tp kafka.TopicPartition, id kafka.UUID, settings commitlog.Settings) (finish func() (*commitlog.Log, error)) {
	d.finishDeletion(tp)
	log, err := d.open(tp, id, settings)
	return func() (*commitlog.Log, error) {
		if err == nil {
			err = d.fitCheckpoint(log)
		}
		if err != nil {
			return nil, d.checkSync(fmt.Errorf("open partition %q: %w", tp, err))
		}
		d.heedPreference(tp)
		return log, nil
	}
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
	home, err := d.settleCopies(tp, homes)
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
	return log, nil
}

// fitCheckpoint lowers any offset beyond the log's end, which would vouch for records that are yet to be written.
func (d *Dirs) fitCheckpoint(log *commitlog.Log) error {
	dir, tp := d.partitionAt(log.Dir())
	end := log.End().Offset
	err := d.lowerCheckpoint(dir, tp, commitlog.Checkpoint{RecoveryPoint: end, StartOffset: end, HighWatermark: end, CleanedTo: end})
	if err != nil {
		log.Discard()
		d.register(dir, tp, nil)
	}
	return err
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
			id, err := commitlog.TopicID(d.options.Disk, path)
			if err == nil && !id.IsZero() && assigned(tp, id) {
				continue
			}
			// An unrelated directory may be named like a partition, as in backup-2024.
			if contents, _ := commitlog.Inspect(d.options.Disk, path); contents == commitlog.NoLog {
				d.removeIfEmpty(dir, tp)
				continue
			}
			if err == nil {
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
