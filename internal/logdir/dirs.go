// Package logdir owns a node's data directories: who may use them, which
// partition lies in which, the checkpoints and the proof of a clean shutdown.
//
// It refuses a directory that is not this node's without changing it. A log
// belongs to a topic id, not to a name: whatever the point of a crash, a topic
// never gets the records or the checkpoints of an earlier one of its name.
package logdir

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	defaultCheckpointInterval = 5 * time.Second
	// Closing waits for syncs, and a file system commits concurrent ones together.
	closeConcurrency = 32

	metadataLogName = "__tidemark_metadata"
)

// Options says which directories to use, and for whom.
type Options struct {
	Disk vfs.FS
	// Paths are the directories for partitions: log.dirs.
	Paths []string
	// MetadataDir holds the metadata log. Empty means the first of Paths.
	MetadataDir string
	NodeID      int32
	// ClusterID is the configured id, if there is one.
	ClusterID string
	// MayRejoin allows partitions without a metadata log, for a node that can
	// get its metadata from others. It must then heed HasPartitions.
	MayRejoin bool
	Codecs    *record.Codecs
	// MaxOpenFiles is the soft cap on open segments. Zero means 4096.
	MaxOpenFiles int
	// CheckpointInterval is how often changed checkpoints are written. Zero means 5 s.
	CheckpointInterval time.Duration
	Log                *zap.Logger
	Metrics            prometheus.Registerer
	// Fatal is told of a broken disk. It must not block.
	Fatal func(error)
}

// Dirs is a node's locked data directories. Lock, Claim and Close come in that
// order, with nothing else running. Between the last two, its methods may be
// called concurrently for different partitions.
type Dirs struct {
	options       Options
	all           []*directory
	data          []*directory // those of all that are in Paths
	clusterID     string
	hasPartitions bool
	lostRecords   bool             // a partition has vanished since the clean shutdown
	store         *commitlog.Store // nil until Claim
	created       []string         // the directories and lock files that Lock made
	needsTakeover bool

	// mu guards each directory's partitions, and what is to be done in the background.
	mu     sync.Mutex
	trash  []string
	doomed map[kafka.TopicPartition]*deletion
	moves

	trashAdded, deletionAdded chan struct{}
	stop                      chan struct{}
	background                sync.WaitGroup
}

// directory is one data directory.
type directory struct {
	path string
	lock io.Closer
	identity
	// claimed says that meta.properties exists.
	claimed bool
	// cleanEpoch is the broker epoch in the clean-shutdown marker, or -1.
	cleanEpoch int64
	// partitions has each subdirectory that is named like one. The log is nil until it is opened.
	partitions map[kafka.TopicPartition]*commitlog.Log
	// creating counts the partitions that are about to join them.
	creating int
	// retired counts the partitions that were renamed away, and retiredDurably those of them that were synced.
	retired, retiredDurably int
	// retiring has the count of retired at which each name was freed, until that is synced.
	retiring map[kafka.TopicPartition]int
	// leftovers are deleted partitions whose files are still there, and futures the copies of unfinished moves.
	leftovers, futures []string

	checkpointMu sync.Mutex
	checkpoints  [checkpointKinds]checkpointFile
	// entries is partitions in the order of the files.
	entries []entry
}

func (dir *directory) join(name string) string { return filepath.Join(dir.path, name) }

// MetadataPath returns the directory of the metadata log, which its owner creates.
func (d *Dirs) MetadataPath() string { return filepath.Join(d.options.MetadataDir, metadataLogName) }

// ClusterID returns the id that the directories hold, else the configured one, else "".
func (d *Dirs) ClusterID() string { return d.clusterID }

// HasPartitions reports whether Lock found a partition's log. A node that has
// one is not blank, and must not found a cluster.
func (d *Dirs) HasPartitions() bool { return d.hasPartitions }

// IDs returns the id of each directory for partitions.
func (d *Dirs) IDs() []kafka.UUID {
	ids := make([]kafka.UUID, len(d.data))
	for i, dir := range d.data {
		ids[i] = dir.directoryID
	}
	return ids
}

// PreviousBrokerEpoch returns the broker epoch of the last run, or -1 unless
// every directory has proof that it stopped cleanly, and no partition has
// vanished since.
func (d *Dirs) PreviousBrokerEpoch() int64 {
	for _, dir := range d.data {
		if d.lostRecords || dir.cleanEpoch != d.data[0].cleanEpoch {
			return kafka.NoEpoch
		}
	}
	return d.data[0].cleanEpoch
}

// Claim makes the directories this cluster's, and readies them for Open.
func (d *Dirs) Claim(clusterID string) error {
	for _, dir := range d.all {
		if dir.claimed && dir.clusterID != clusterID {
			return fmt.Errorf("data directory %q belongs to cluster %q, but the metadata is that of cluster %q; use that cluster's own directories, or an empty one",
				dir.path, dir.clusterID, clusterID)
		}
	}
	for _, dir := range d.all {
		if err := d.claim(dir, clusterID); err != nil {
			return fmt.Errorf("prepare data directory %q: %w", dir.path, err)
		}
	}
	if err := d.saveRoster(); err != nil {
		return fmt.Errorf("record the data directories in %q: %w", d.rosterPath(), err)
	}
	o := d.options
	d.clusterID = clusterID
	d.store = commitlog.NewStore(commitlog.StoreOptions{
		Disk: o.Disk, Codecs: o.Codecs, MaxOpenFiles: o.MaxOpenFiles, Log: o.Log, Metrics: o.Metrics, Fatal: o.Fatal,
		LowerCheckpoint: d.lowerCheckpointAt, RaiseCheckpoint: d.raiseCheckpointAt,
	})
	d.stop, d.trashAdded = make(chan struct{}), make(chan struct{}, 1)
	d.deletionAdded, d.moveAdded = make(chan struct{}, 1), make(chan struct{}, 1)
	for _, dir := range d.data {
		d.discard(dir.leftovers...)
		d.resumeMoves(dir)
	}
	d.background.Go(d.moveWhenAdded)
	d.background.Go(d.deleteWhenAdded)
	d.background.Go(d.checkpointPeriodically)
	d.background.Go(d.emptyTrashWhenAdded)
	return nil
}

func (d *Dirs) claim(dir *directory, clusterID string) error {
	disk := d.options.Disk
	if err := ignoreMissing(disk.Remove(dir.join(cleanShutdownName))); err != nil {
		return err
	}
	if !dir.claimed {
		dir.clusterID = clusterID
		return vfs.ReplaceFile(disk, dir.join(identityName), dir.encode())
	}
	// Even with no marker to remove: a run that was killed may have left its
	// removal, or a checkpoint's new name, unsynced.
	return disk.SyncDir(dir.path)
}

// Close closes every log, records a clean shutdown under brokerEpoch, and
// unlocks. With a negative epoch it records none. Before Claim it only unlocks.
func (d *Dirs) Close(brokerEpoch int64) error {
	if d.store == nil {
		return d.unlock()
	}
	close(d.stop)
	d.background.Wait()

	var group errgroup.Group
	group.SetLimit(closeConcurrency)
	for _, log := range d.openLogs() {
		group.Go(log.Close)
	}
	err := group.Wait()
	d.store.Wait()
	d.store = nil
	for _, dir := range d.data {
		err = cmp.Or(err, d.saveCheckpoints(dir))
	}
	for _, dir := range d.data {
		if err == nil && brokerEpoch >= 0 {
			err = d.markClean(dir, brokerEpoch)
		}
	}
	return errors.Join(err, d.unlock())
}

func (d *Dirs) openLogs() []*commitlog.Log {
	d.mu.Lock()
	defer d.mu.Unlock()
	var logs []*commitlog.Log
	for _, dir := range d.data {
		for _, log := range dir.partitions {
			if log != nil {
				logs = append(logs, log)
			}
		}
	}
	return logs
}

func (d *Dirs) unlock() error {
	var err error
	for _, dir := range d.all {
		if dir.lock != nil {
			err = errors.Join(err, dir.lock.Close())
			dir.lock = nil
		}
	}
	return err
}

// checkSync stops the node if err is a failed sync, and returns err.
func (d *Dirs) checkSync(err error) error {
	if errors.Is(err, vfs.ErrSync) {
		d.options.Fatal(err)
	}
	return err
}

// checkWrite stops the node if a write has found the disk broken, and returns err.
// A failed read stops nothing, or one bad sector would keep a node from starting.
func (d *Dirs) checkWrite(err error) error {
	if vfs.IsBroken(err) {
		d.options.Fatal(err)
	}
	return err
}
