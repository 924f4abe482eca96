package adopt

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

const (
	metadataLogName = kafka.MetadataTopic + "-0"
	// bootstrapName holds the records that a formatted Kafka would have begun its log with.
	bootstrapName = "bootstrap.checkpoint"
)

// replay rebuilds Kafka's metadata from its newest snapshot and the log after
// it. A sole voter commits all that it has written, so the whole log counts.
type replay struct {
	Source
	cluster *cluster
	// next is the offset of the first record that is yet to be read.
	next int64
	// held are the records of a metadata transaction that has not ended. It is nil outside one.
	held [][]byte
	// sealed says that the last record read was a snapshot's footer.
	sealed bool
}

type segmentFile struct {
	base int64
	path string
}

func readMetadata(source Source) (*cluster, error) {
	r := &replay{Source: source, cluster: newCluster()}
	dir := filepath.Join(source.MetadataDir, metadataLogName)
	entries, err := source.Disk.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var snapshot string
	var segments []segmentFile
	for _, entry := range entries {
		switch offset, suffix, ok := commitlog.ParseName(entry.Name()); {
		case ok && suffix == commitlog.LogSuffix:
			segments = append(segments, segmentFile{offset, filepath.Join(dir, entry.Name())})
		case ok && strings.HasSuffix(suffix, ".checkpoint"):
			snapshot, r.next = filepath.Join(dir, entry.Name()), offset
		}
	}
	if snapshot != "" {
		if err := r.readSnapshot(snapshot); err != nil {
			return nil, err
		}
	}
	for i, segment := range segments {
		isLast := i == len(segments)-1
		if isLast || segments[i+1].base > r.next {
			if err := r.readSegment(segment, isLast); err != nil {
				return nil, err
			}
		}
	}
	if r.next == 0 {
		return r.cluster, r.readUnusedNode(dir)
	}
	return r.cluster, nil
}

// readUnusedNode accepts a node that was formatted and never ran.
func (r *replay) readUnusedNode(logDir string) error {
	if len(r.Partitions) > 0 {
		return fmt.Errorf("there are partitions, such as %q, but no metadata in %q; give metadata.log.dir and log.dirs the values that Kafka had",
			r.Partitions[0].Path, logDir)
	}
	if err := r.readSnapshot(filepath.Join(r.MetadataDir, bootstrapName)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (r *replay) readSnapshot(path string) error {
	file, err := openBatchFile(r.Disk, path)
	if err != nil {
		return err
	}
	defer file.Close()
	r.sealed = false
	for at := int64(0); at < file.size || !r.sealed; {
		batch, err := file.batchAt(at)
		if errors.Is(err, errUnsound) {
			return damaged(path, at)
		}
		if err != nil {
			return err
		}
		if err := r.applyBatch(path, batch, 0); err != nil {
			return err
		}
		at += int64(len(batch))
	}
	return nil
}

func damaged(path string, at int64) error {
	return fmt.Errorf("%q is damaged at byte %d; restore it from a backup", path, at)
}

func (r *replay) readSegment(segment segmentFile, isLast bool) error {
	if segment.base > r.next {
		return fmt.Errorf("the metadata from offset %d to the start of %q is missing; restore it from a backup", r.next, segment.path)
	}
	file, err := openBatchFile(r.Disk, segment.path)
	if err != nil {
		return err
	}
	defer file.Close()
	for at, expected := int64(0), segment.base; at < file.size; {
		batch, err := file.batchAt(at)
		switch {
		case errors.Is(err, errUnsound):
			return checkTornTail(file, at, isLast)
		case err != nil:
			return err
		case batch.BaseOffset() != expected:
			return damaged(file.path, at)
		}
		if err := r.applyBatch(file.path, batch, r.next); err != nil {
			return err
		}
		at, expected = at+int64(len(batch)), batch.NextOffset()
		r.next = max(r.next, expected)
	}
	return nil
}

// checkTornTail passes a write that Kafka did not finish, and so never acted
// on. Anything sound behind it shows damage to what was once whole.
func checkTornTail(file *batchFile, at int64, isLast bool) error {
	if more, err := file.hasBatchAfter(at); err != nil || isLast && !more {
		return err
	}
	return damaged(file.path, at)
}

func (r *replay) applyBatch(path string, batch record.Batch, from int64) error {
	var failure error
	offset := batch.BaseOffset()
	err := r.Codecs.Each(batch, func(stored record.Record) bool {
		switch offset = stored.Offset; {
		case offset < from:
		case batch.IsControl():
			failure = r.applyControl(stored)
		default:
			r.sealed = false
			failure = r.applyData(stored.Value)
		}
		return failure == nil
	})
	if err = cmp.Or(failure, err); err != nil {
		return fmt.Errorf("the record at offset %d of %q cannot be used: %w", offset, path, err)
	}
	return nil
}

func (r *replay) applyControl(stored record.Record) error {
	kind, ok := record.ControlTypeOf(stored.Key)
	if !ok {
		return errMalformed
	}
	r.sealed = kind == record.SnapshotFooter
	d := &decoder{rest: stored.Value}
	switch kind {
	case record.SnapshotHeader, record.SnapshotFooter, record.QuorumVersion:
	case record.LeaderChange:
		d.int16() // the version
		r.cluster.leader = d.int32()
		r.cluster.voters, _ = d.length()
	case record.QuorumVoters:
		d.int16()
		if r.cluster.voters, _ = d.length(); r.cluster.voters == 1 {
			r.cluster.leader = d.int32()
		}
	default:
		return fmt.Errorf("control type %d is %w", kind, errTooNew)
	}
	return d.err
}

// applyData holds back a transaction's records until its end. Kafka aborts one that the log leaves open.
func (r *replay) applyData(value []byte) error {
	kind, _, _, err := openRecord(value)
	switch {
	case err != nil:
		return err
	case kind == beginTransaction:
		r.held = [][]byte{}
	case kind == abortTransaction:
		r.held = nil
	case kind == endTransaction:
		for _, held := range r.held {
			if err := r.cluster.apply(held); err != nil {
				return err
			}
		}
		r.held = nil
	case r.held != nil:
		r.held = append(r.held, bytes.Clone(value))
	default:
		return r.cluster.apply(value)
	}
	return nil
}
