package logdir

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const lockName = ".lock"

// Lock inspects the directories and locks them, creating those that are
// missing. After a refusal the disk is as it was.
func Lock(options Options) (*Dirs, error) {
	if len(options.Paths) == 0 {
		return nil, errors.New("there is no data directory; name one in log.dirs")
	}
	options.MetadataDir = cmp.Or(options.MetadataDir, options.Paths[0])
	options.CheckpointInterval = cmp.Or(options.CheckpointInterval, defaultCheckpointInterval)
	d := &Dirs{options: options, clusterID: options.ClusterID, doomed: map[kafka.TopicPartition]*deletion{}}
	d.preferred, d.moving = map[kafka.TopicPartition]*directory{}, map[kafka.TopicPartition]*move{}
	for _, path := range options.Paths {
		d.add(path)
	}
	d.data = d.all
	d.add(options.MetadataDir)

	err := d.inspectAll()
	if err == nil {
		err = d.loadAllCheckpoints()
	}
	if err == nil {
		err = d.lockNew()
	}
	if err != nil {
		d.Withdraw()
		return nil, err
	}
	return d, nil
}

// Withdraw unlocks, and removes what Lock made. It is for a start that is
// refused, which must stay one line, so it reports no error.
func (d *Dirs) Withdraw() {
	for _, path := range slices.Backward(d.created) {
		_ = d.options.Disk.Remove(path) // a directory that someone else has filled stays
	}
	d.created = nil
	_ = d.unlock()
}

func (d *Dirs) add(path string) {
	if !slices.ContainsFunc(d.all, func(dir *directory) bool { return absolute(dir.path) == absolute(path) }) {
		d.all = append(d.all, &directory{
			path: filepath.Clean(path), cleanEpoch: kafka.NoEpoch, partitions: map[kafka.TopicPartition]*commitlog.Log{},
			retiring: map[kafka.TopicPartition]int{},
		})
	}
}

// inspectAll changes nothing. It first takes the locks whose files exist, so
// that what it reads stays true.
func (d *Dirs) inspectAll() error {
	for _, dir := range d.all {
		var lockErr error
		if _, err := d.options.Disk.Stat(dir.join(lockName)); err == nil {
			dir.lock, lockErr = d.options.Disk.Lock(dir.join(lockName))
		}
		// Whose it is says more than that it is in use, and outlasts it.
		if err := d.inspect(dir, errors.Is(lockErr, vfs.ErrLocked)); err != nil {
			return err
		}
		if lockErr != nil {
			return d.cannotUse(dir, lockErr)
		}
	}
	return d.checkTogether()
}

func (d *Dirs) cannotUse(dir *directory, err error) error {
	if errors.Is(err, vfs.ErrLocked) {
		return fmt.Errorf("data directory %q is locked by another process; stop that process, or give node %d another directory in log.dirs",
			dir.path, d.options.NodeID)
	}
	return fmt.Errorf("cannot use data directory %q: %w; make it a writable directory, or name another in log.dirs", dir.path, err)
}

// lockNew locks the directories that have no lock file yet.
func (d *Dirs) lockNew() error {
	for _, dir := range d.all {
		if dir.lock != nil {
			continue
		}
		err := d.makeDirectory(dir.path, &d.created)
		if err == nil {
			dir.lock, err = d.options.Disk.Lock(dir.join(lockName))
		}
		if err != nil {
			return d.cannotUse(dir, err)
		}
		d.created = append(d.created, dir.join(lockName))
	}
	return nil
}

// makeDirectory durably creates a directory and its parents, and lists those it made.
func (d *Dirs) makeDirectory(path string, created *[]string) error {
	disk, parent := d.options.Disk, filepath.Dir(path)
	entries, err := disk.ReadDir(path)
	switch {
	case err == nil && len(entries) == 0:
		// A start that was killed may have made it, and not synced its name.
		// A parent that cannot be synced is one that we did not write to.
		err = disk.SyncDir(parent)
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS) {
			return nil
		}
		return err
	case errors.Is(err, fs.ErrPermission):
		return nil // creating something in it may still be allowed
	case !errors.Is(err, fs.ErrNotExist) || parent == path:
		return err
	}
	if err := d.makeDirectory(parent, created); err != nil {
		return err
	}
	if err := disk.Mkdir(path); err == nil {
		*created = append(*created, path)
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}
	return disk.SyncDir(parent)
}

// inspect reads one directory, and refuses it if it is someone else's.
func (d *Dirs) inspect(dir *directory, inUse bool) error {
	disk := d.options.Disk
	entries, err := disk.ReadDir(dir.path)
	if ignoreMissing(err) != nil {
		return d.cannotUse(dir, err)
	}
	var identityErr error
	hasKafkasMetadata := false
	for _, entry := range entries {
		name := entry.Name()
		var content []byte
		switch tp, isPartition := parsePartitionName(name); {
		case name == identityName:
			if content, err = vfs.ReadFile(disk, dir.join(name)); err != nil {
				return d.cannotUse(dir, err)
			}
			dir.claimed = true
			dir.identity, identityErr = parseIdentity(content)
		case name == cleanShutdownName:
			content, _ = vfs.ReadFile(disk, dir.join(name)) // an unreadable marker proves nothing
			dir.cleanEpoch = parseCleanShutdown(content)
		case name == "bootstrap.checkpoint" || tp.Topic == kafka.MetadataTopic:
			hasKafkasMetadata = true
		case entry.Type().IsRegular():
		case isPartition:
			dir.partitions[tp] = nil
		case isRetiredName(name, deletedSuffix):
			dir.leftovers = append(dir.leftovers, dir.join(name))
		case isRetiredName(name, futureSuffix) && d.isOurFuture(dir.join(name)):
			dir.futures = append(dir.futures, dir.join(name))
		}
	}
	switch {
	case identityErr != nil:
		return fmt.Errorf("cannot use %q: %w; restore that file, or name an empty directory in log.dirs", dir.join(identityName), identityErr)
	case dir.origin == kafkas, dir.origin == zooKeepers, dir.origin == native && hasKafkasMetadata:
		return d.checkKafkas(dir, inUse)
	case !dir.claimed:
		dir.nodeID = d.options.NodeID
		dir.directoryID, err = kafka.NewUUID(rand.Reader)
		return err
	case dir.nodeID != d.options.NodeID:
		return fmt.Errorf("data directory %q belongs to node %d, and this is node %d; set node.id=%d, or name another directory in log.dirs",
			dir.path, dir.nodeID, d.options.NodeID, dir.nodeID)
	case inUse:
		return fmt.Errorf("data directory %q is locked by a running node %d, and this is node %d too; stop that process, or name another directory in log.dirs",
			dir.path, dir.nodeID, d.options.NodeID)
	}
	return nil
}

// checkTogether refuses directories that do not make up one node's disk.
func (d *Dirs) checkTogether() error {
	source := "this node is configured for"
	owners := map[kafka.UUID]*directory{}
	for _, dir := range d.all {
		if original := owners[dir.directoryID]; original != nil {
			return fmt.Errorf("data directories %q and %q have the same id %s, so one is a copy; take the copy out of log.dirs", original.path, dir.path, dir.directoryID)
		}
		owners[dir.directoryID] = dir
		switch {
		case !dir.claimed:
		case d.clusterID == "":
			d.clusterID, source = dir.clusterID, fmt.Sprintf("%q belongs to", dir.path)
		case dir.clusterID != d.clusterID:
			return fmt.Errorf("data directory %q belongs to cluster %q, but %s cluster %q; correct the cluster id, or name another directory in log.dirs",
				dir.path, dir.clusterID, source, d.clusterID)
		}
	}
	if err := d.checkMetadataPlace(); err != nil {
		return err
	}
	if err := d.checkTakeover(); err != nil {
		return err
	}
	if err := d.checkPartitions(); err != nil {
		return err
	}
	return d.checkRoster()
}

// checkMetadataPlace refuses to begin a second metadata log, as a change in
// the order of log.dirs would.
func (d *Dirs) checkMetadataPlace() error {
	hasLog := func(path string) bool {
		entries, _ := d.options.Disk.ReadDir(path) // checkPartitions reports an unreadable one
		return len(entries) > 0
	}
	if hasLog(d.MetadataPath()) {
		return nil
	}
	for _, dir := range d.data {
		if hasLog(dir.join(metadataLogName)) {
			return fmt.Errorf("the metadata log is in data directory %q, but node %d looks for it in %q; set metadata.log.dir=%s, or move %s",
				dir.path, d.options.NodeID, d.options.MetadataDir, dir.path, metadataLogName)
		}
	}
	return nil
}

// checkPartitions refuses partitions that nothing would account for.
func (d *Dirs) checkPartitions() error {
	metadata, err := d.options.Disk.ReadDir(d.MetadataPath())
	if ignoreMissing(err) != nil {
		return fmt.Errorf("cannot read the metadata log: %w; make it a readable directory", err)
	}
	for _, dir := range d.data {
		tp, found := d.firstLog(dir)
		d.hasPartitions = d.hasPartitions || found
		missing := d.MetadataPath()
		if !dir.claimed {
			missing = dir.join(identityName)
		}
		if found && (!dir.claimed || len(metadata) == 0 && !d.options.MayRejoin && !d.needsTakeover) {
			return fmt.Errorf("data directory %q holds partitions, such as %q, but %q is missing; restore it, or give node %d an empty directory in log.dirs",
				dir.path, tp, missing, d.options.NodeID)
		}
	}
	return nil
}

// firstLog passes over directories that are only named like a partition.
func (d *Dirs) firstLog(dir *directory) (kafka.TopicPartition, bool) {
	for _, tp := range sortedPartitions(dir.partitions) {
		if contents, _ := commitlog.Inspect(d.options.Disk, dir.join(tp.String())); contents != commitlog.NoLog {
			return tp, true
		}
	}
	return kafka.TopicPartition{}, false
}
