package logdir

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// A takeover from Kafka has three durable steps: BeginTakeover marks every
// directory, the quorum stores its first snapshot, and FinishTakeover marks
// them again. So a start can tell what it has before it:
//
//	meta.properties    our metadata log
//	Kafka's or begun   missing            take over, from the beginning
//	begun              there              finish
//	Kafka's            there              someone went back to Kafka: refuse
//	finished           missing            it is lost, and Kafka's is stale: refuse

// kafkaIdentityName keeps Kafka's meta.properties, for whoever goes back to it.
const kafkaIdentityName = identityName + ".kafka"

// NeedsTakeover reports whether the directories are a stopped Kafka's, and there is no metadata of ours.
func (d *Dirs) NeedsTakeover() bool { return d.needsTakeover }

// checkKafkas refuses a directory with Kafka's files that this node cannot take over.
func (d *Dirs) checkKafkas(dir *directory, inUse bool) error {
	switch {
	case !dir.claimed || dir.origin == native:
		return fmt.Errorf("data directory %q holds the metadata of Apache Kafka, but not its %s; restore that file, or name an empty directory in log.dirs",
			dir.path, identityName)
	case dir.origin == zooKeepers:
		return fmt.Errorf("data directory %q belongs to Apache Kafka under ZooKeeper, which cannot be taken over; migrate it to KRaft first, or name an empty directory in log.dirs",
			dir.path)
	case inUse:
		return fmt.Errorf("data directory %q belongs to Apache Kafka (node %d), which is running and has locked it; stop it to have Tidemark take over, or name another directory in log.dirs",
			dir.path, dir.nodeID)
	case dir.nodeID != d.options.NodeID:
		return fmt.Errorf("data directory %q belongs to Apache Kafka (node %d), and this is node %d; set node.id=%d to take it over, or name another directory in log.dirs",
			dir.path, dir.nodeID, d.options.NodeID, dir.nodeID)
	case dir.directoryID.IsZero(): // before Kafka 3.7
		var err error
		dir.directoryID, err = kafka.NewUUID(rand.Reader)
		return err
	}
	return nil
}

// checkTakeover decides whether there is to be one.
func (d *Dirs) checkTakeover() error {
	entries, _ := d.options.Disk.ReadDir(d.MetadataPath()) // checkPartitions reports an unreadable one
	hasLog := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !strings.HasSuffix(e.Name(), vfs.TempSuffix) })
	for _, dir := range d.all {
		switch {
		case dir.origin != kafkas && (dir.origin != takeoverBegun || hasLog):
		case d.options.MayRejoin:
			return fmt.Errorf("data directory %q belongs to Apache Kafka, and only a single node that is both broker and controller can take over; name an empty directory in log.dirs",
				dir.path)
		case hasLog:
			return fmt.Errorf("data directory %q belongs to Apache Kafka, but Tidemark has metadata of its own in %q; move that away to take over from Kafka's, or take the directory out of log.dirs",
				dir.path, d.MetadataPath())
		default:
			d.needsTakeover = true
		}
	}
	return nil
}

// EachStored visits the directories that hold a log, with their checkpoints. It comes before Claim.
func (d *Dirs) EachStored(visit func(name kafka.TopicPartition, path string, recorded commitlog.Checkpoint)) {
	for _, dir := range d.data {
		for _, tp := range sortedPartitions(dir.partitions) {
			path := dir.join(tp.String())
			if contents, err := commitlog.Inspect(d.options.Disk, path); err != nil || contents != commitlog.NoLog {
				visit(tp, path, dir.recorded(tp))
			}
		}
	}
}

// BeginTakeover shuts Kafka out, and records recovery points, which are given by partitions' paths.
func (d *Dirs) BeginTakeover(points map[string]int64) error {
	// Kafka would run without a data directory, but not without that of its metadata.
	ordered := slices.Clone(d.all)
	first := slices.IndexFunc(ordered, func(dir *directory) bool { return absolute(dir.path) == absolute(d.options.MetadataDir) })
	ordered[0], ordered[first] = ordered[first], ordered[0]
	for _, dir := range ordered {
		err := d.markBegun(dir)
		if err == nil {
			err = d.raiseRecoveryPoints(dir, points)
		}
		if err != nil {
			return fmt.Errorf("take over data directory %q: %w", dir.path, err)
		}
	}
	return nil
}

func (d *Dirs) markBegun(dir *directory) error {
	disk := d.options.Disk
	if dir.origin == kafkas {
		original, err := vfs.ReadFile(disk, dir.join(identityName))
		if err != nil {
			return err
		}
		if err := vfs.ReplaceFile(disk, dir.join(kafkaIdentityName), original); err != nil {
			return err
		}
	}
	// A mark that is there already may not be durable.
	dir.claimed, dir.clusterID, dir.origin = true, d.clusterID, takeoverBegun
	return vfs.ReplaceFile(disk, dir.join(identityName), dir.encode())
}

func (d *Dirs) raiseRecoveryPoints(dir *directory, points map[string]int64) error {
	raised := offsets{}
	maps.Copy(raised, dir.checkpoints[recoveryPoints].offsets)
	for tp := range dir.partitions {
		if point, ok := points[dir.join(tp.String())]; ok {
			raised[tp] = point
		}
	}
	if len(raised) == 0 {
		return nil
	}
	if err := vfs.ReplaceFile(d.options.Disk, dir.join(recoveryPoints.fileName()), raised.encode()); err != nil {
		return err
	}
	dir.checkpoints[recoveryPoints] = checkpointFile{offsets: raised, sound: true}
	return nil
}

// FinishTakeover comes once our metadata log is durable. It does nothing unless one has begun.
func (d *Dirs) FinishTakeover() error {
	for _, dir := range d.all {
		if dir.origin != takeoverBegun {
			continue
		}
		dir.origin = takeoverFinished
		if err := vfs.ReplaceFile(d.options.Disk, dir.join(identityName), dir.encode()); err != nil {
			return fmt.Errorf("take over data directory %q: %w", dir.path, err)
		}
	}
	return nil
}
