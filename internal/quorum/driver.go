package quorum

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/controller"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/raftlog"
)

const (
	// ticksPerSession sets the tick, which is all that wakes an idle quorum.
	ticksPerSession = 4
	electionTicks   = 10
	// minSnapshotBytes keeps a small cluster from taking snapshots all the time.
	minSnapshotBytes = 1 << 20
)

// driver is the state of the quorum's goroutine.
type driver struct {
	config  *config.Node
	log     *zap.Logger
	metrics *metrics
	feed    *feed

	wal     *raftlog.Log
	raft    *raft.RawNode
	members *pb.ConfState
	// unsaved is the Ready that a full disk refused. Raft stands still until it is stored.
	unsaved *raft.Ready
	// snapshotRetryAt is the appended size at which a snapshot that failed is tried again.
	snapshotRetryAt int64

	image       *metadata.Image // committed
	appliedTerm uint64

	// controller is nil unless this node leads in activeTerm.
	controller *controller.Controller
	activeTerm uint64
	held       []heldAnswer // in order of index
}

func newDriver(options Options, wal *raftlog.Log) (*driver, error) {
	snapshot, err := wal.Storage().Snapshot()
	if err != nil {
		return nil, err
	}
	meta := snapshot.GetMetadata()
	image, err := metadata.Empty().Advance(metadata.Update{Snapshot: &metadata.Entry{Index: meta.GetIndex(), Data: snapshot.GetData()}})
	if err != nil {
		return nil, err
	}
	if err := checkQuorum(image.Quorum(), wal.Identity(), options.ClusterID); err != nil {
		return nil, err
	}
	raftLog, err := zap.NewStdLogAt(options.Log.Named("raft"), zap.DebugLevel)
	if err != nil {
		return nil, err
	}
	node, err := raft.NewRawNode(&raft.Config{
		ID: wal.Identity().RaftID, Storage: wal.Storage(), Applied: image.Index(),
		ElectionTick: electionTicks, HeartbeatTick: 1,
		PreVote: true, CheckQuorum: true, DisableProposalForwarding: true,
		MaxSizePerMsg: 1 << 20, MaxInflightMsgs: 64,
		Logger: &raft.DefaultLogger{Logger: raftLog},
	})
	if err != nil {
		return nil, err
	}
	return &driver{
		config: options.Config, log: options.Log, metrics: newMetrics(options.Metrics), feed: newFeed(image),
		wal: wal, raft: node, members: meta.GetConfState(), image: image,
	}, nil
}

// campaign spares a sole voter the election timeout.
func (d *driver) campaign() error {
	if err := d.raft.Campaign(); err != nil {
		return err
	}
	return d.settle()
}

// run returns nil when ctx ends, and otherwise why the node must stop.
func (d *driver) run(ctx context.Context, calls <-chan call) error {
	// A ticker drops the ticks that a stall makes it miss.
	ticker := time.NewTicker(max(d.config.BrokerSessionTimeout/ticksPerSession, time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
			if err := d.tick(); err != nil {
				return err
			}
		case c := <-calls:
			d.decide(c)
			for range len(calls) {
				d.decide(<-calls)
			}
		}
		wasFull := d.unsaved != nil
		switch err := d.settle(); {
		case errors.Is(err, raftlog.ErrNotStored):
			if !wasFull {
				d.log.Error("metadata cannot change until its disk has room", zap.Error(err))
			}
			d.failHeld(kafka.RequestTimedOut.Errorf("The controller's disk is full; the change will be made once it has room."))
		case err != nil:
			return err
		case wasFull:
			d.log.Info("the metadata disk has room again")
		}
	}
}

// settle does all that Raft has to do, and sends the answers which that frees.
func (d *driver) settle() error {
	for {
		for d.unsaved != nil || d.raft.HasReady() {
			if err := d.step(); err != nil {
				return err
			}
		}
		if err := d.followLeadership(); err != nil {
			return err
		}
		if !d.raft.HasReady() {
			break
		}
	}
	d.release()
	if d.snapshotIsDue() {
		return d.compact()
	}
	return nil
}

// step stores and applies one Ready. A sole voter's holds no message to send.
func (d *driver) step() error {
	if d.unsaved == nil {
		d.unsaved = new(d.raft.Ready())
	}
	ready, began := *d.unsaved, time.Now()
	if err := d.wal.Save(ready); err != nil {
		return err
	}
	d.unsaved = nil
	if ready.MustSync {
		d.metrics.syncSeconds.Observe(time.Since(began).Seconds())
	}
	for _, entry := range ready.CommittedEntries {
		if err := d.apply(entry); err != nil {
			return err
		}
	}
	d.raft.Advance(ready)
	return nil
}

func (d *driver) apply(committed *pb.Entry) error {
	if committed.GetType() != pb.EntryNormal {
		return fmt.Errorf("metadata entry %d changes the voters: %w", committed.GetIndex(), metadata.ErrTooNew)
	}
	entry := metadata.Entry{Index: committed.GetIndex(), Data: committed.GetData()}
	image, err := d.image.Advance(metadata.Update{Entries: []metadata.Entry{entry}})
	if err != nil {
		return err
	}
	if d.controller != nil { // what is replayed at start is not news
		logChanges(d.log, d.image, image)
	}
	d.image, d.appliedTerm = image, committed.GetTerm()
	d.feed.add(entry)
	return nil
}

// snapshotIsDue keeps replay about as cheap as loading the snapshot.
func (d *driver) snapshotIsDue() bool {
	snapshot, appended := d.wal.Sizes()
	limit := min(d.config.MetadataBytesBetweenSnapshots, max(snapshot, minSnapshotBytes))
	return appended >= max(limit, d.snapshotRetryAt, 1)
}

// compact takes a snapshot. Doing without one is no reason to stop.
func (d *driver) compact() error {
	if first, err := d.wal.Storage().FirstIndex(); err != nil || d.image.Index() < first {
		return err // nothing has committed since the last
	}
	err := d.wal.Compact(d.image.Index(), d.members, d.image.Snapshot().Data)
	switch {
	case errors.Is(err, raftlog.ErrNotStored):
		d.log.Warn("could not take a metadata snapshot", zap.Error(err))
		_, appended := d.wal.Sizes()
		d.snapshotRetryAt = appended + minSnapshotBytes
	case err != nil:
		return err
	default:
		d.snapshotRetryAt = 0
		d.metrics.snapshots.Inc()
	}
	return nil
}
