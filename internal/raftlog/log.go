// Package raftlog keeps what Raft must not forget: a voter's identity, its
// term and vote, a snapshot and the entries after it.
//
// All of it lives in one file, so one rename replaces it as a whole and its
// parts cannot disagree. What a call has stored when it returns survives a
// power loss. A torn tail is cut; any other damage is an error that gives the
// file and the position.
package raftlog

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const fileName = "metadata.wal"

// ErrNotStored marks a failure that left the log as it was, such as a full
// disk, so that the call may be repeated. After any other failure to write,
// the log must be closed.
var ErrNotStored = errors.New("the metadata log could not be written")

// Log is a voter's Raft state, on disk and in memory. It is for one goroutine at a time.
type Log struct {
	disk     vfs.FS
	path     string
	file     vfs.File
	identity Identity
	memory   *raft.MemoryStorage
	// baseSize is where the first frame ends, and size where the last does.
	baseSize, size int64
	tornBytes      int64
}

// Create makes dir and a log in it that starts from snapshot. A voter that
// has no quorum yet passes nil. An earlier log is replaced in one step.
func Create(disk vfs.FS, dir string, identity Identity, snapshot *pb.Snapshot) (*Log, error) {
	l := &Log{disk: disk, path: filepath.Join(dir, fileName), identity: identity}
	// The parent is synced even if dir exists: whoever made it may have died first.
	if err := disk.Mkdir(dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if err := disk.SyncDir(filepath.Dir(dir)); err != nil {
		return nil, err
	}
	meta := snapshot.GetMetadata()
	c := change{state: &pb.HardState{Term: new(meta.GetTerm()), Commit: new(meta.GetIndex())}}
	var err error
	if l.memory, err = (base{identity, snapshot, c}).memory(); err != nil {
		return nil, err
	}
	if err := l.rewrite(snapshot, c); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// Open recovers the log in dir. Its error matches fs.ErrNotExist if there is
// none. It changes nothing in a log that is damaged or belongs to another node.
func Open(disk vfs.FS, dir string, nodeID int32) (*Log, error) {
	l := &Log{disk: disk, path: filepath.Join(dir, fileName)}
	content, err := vfs.ReadFile(disk, l.path)
	if err != nil {
		return nil, err
	}
	if err := l.load(content); err != nil {
		return nil, err
	}
	switch {
	case l.identity.NodeID == nodeID:
	case l.IsBlank(): // a mistaken node.id must be easy to correct
		return nil, fmt.Errorf("%s is blank and another node's: %w", l.path, fs.ErrNotExist)
	default:
		return nil, fmt.Errorf("%s belongs to node %d, but node.id is %d; correct node.id or use another directory",
			l.path, l.identity.NodeID, nodeID)
	}
	l.tornBytes = int64(len(content)) - l.size
	if l.file, err = disk.OpenFile(l.path, os.O_RDWR); err != nil {
		return nil, err
	}
	if err := l.settle(); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// settle makes what was loaded durable. A killed process may have left it in
// the page cache only, and Raft is about to act on it.
func (l *Log) settle() error {
	if l.tornBytes > 0 {
		if err := l.file.Truncate(l.size); err != nil {
			return err
		}
	}
	if err := l.disk.Remove(l.path + vfs.TempSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := l.file.Sync(); err != nil {
		return err
	}
	return l.disk.SyncDir(filepath.Dir(l.path))
}

// Path is the log's file.
func (l *Log) Path() string { return l.path }

// Identity is what the log was created with.
func (l *Log) Identity() Identity { return l.identity }

// IsBlank reports whether the log holds no more than an identity.
func (l *Log) IsBlank() bool {
	last, _ := l.memory.LastIndex() // a MemoryStorage never fails to tell
	return last == 0
}

// Storage is Raft's view of the log. Any goroutine may read it at any time.
func (l *Log) Storage() raft.Storage { return storage{l.memory} }

// storage locks the one method of raft.MemoryStorage that does not lock by itself.
type storage struct{ *raft.MemoryStorage }

func (s storage) InitialState() (*pb.HardState, *pb.ConfState, error) {
	s.Lock()
	defer s.Unlock()
	return s.MemoryStorage.InitialState()
}

// TornBytes is how much Open cut from the end.
func (l *Log) TornBytes() int64 { return l.tornBytes }

// Sizes gives the bytes that the last snapshot left in the file, and those appended since.
func (l *Log) Sizes() (snapshot, appended int64) { return l.baseSize, l.size - l.baseSize }

// Save stores the snapshot, hard state and entries of a Ready, with one sync
// unless there is a snapshot. A commit index alone is not worth a sync, as Raft
// can learn it again; it goes to disk with the next change.
func (l *Log) Save(ready raft.Ready) error {
	c := change{state: ready.HardState, entries: ready.Entries}
	if raft.IsEmptyHardState(c.state) {
		c.state = l.hardState()
	}
	if !raft.IsEmptySnap(ready.Snapshot) {
		if err := l.rewrite(ready.Snapshot, c); err != nil {
			return err
		}
		if err := l.memory.ApplySnapshot(ready.Snapshot); err != nil {
			return err
		}
	} else if raft.MustSync(c.state, l.hardState(), len(c.entries)) {
		if err := l.append(c); err != nil {
			return err
		}
	}
	return c.applyTo(l.memory)
}

func (l *Log) hardState() *pb.HardState {
	state, _, _ := l.Storage().InitialState() // a MemoryStorage never fails to tell
	return state
}

func (l *Log) append(c change) error {
	frame := appendFrame(nil, l.size, c.appendTo(nil))
	if _, err := l.file.WriteAt(frame, l.size); err != nil {
		if vfs.IsFull(err) && l.file.Truncate(l.size) == nil {
			return fmt.Errorf("%w: %w", ErrNotStored, err)
		}
		return err
	}
	l.size += int64(len(frame))
	return l.file.Sync()
}

// Compact replaces the entries up to a committed index by a snapshot of the
// state, and of the members, that they lead to.
func (l *Log) Compact(index uint64, members *pb.ConfState, data []byte) error {
	term, err := l.memory.Term(index)
	if err != nil {
		return err
	}
	kept := change{state: l.hardState()}
	if last, _ := l.memory.LastIndex(); last > index {
		if kept.entries, err = l.memory.Entries(index+1, last+1, math.MaxUint64); err != nil {
			return err
		}
	}
	meta := &pb.SnapshotMetadata{Index: &index, Term: &term, ConfState: members}
	if err := l.rewrite(&pb.Snapshot{Metadata: meta, Data: data}, kept); err != nil {
		return err
	}
	if _, err := l.memory.CreateSnapshot(index, members, data); err != nil {
		return err
	}
	return l.memory.Compact(index)
}

// rewrite replaces the file by one that holds only a snapshot and a change.
func (l *Log) rewrite(snapshot *pb.Snapshot, c change) error {
	content := base{l.identity, snapshot, c}.encode()
	temp := l.path + vfs.TempSuffix
	file, err := l.disk.OpenFile(temp, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNotStored, err)
	}
	if _, err := file.WriteAt(content, 0); err != nil {
		return fmt.Errorf("%w: %w", ErrNotStored, errors.Join(err, file.Close(), l.disk.Remove(temp)))
	}
	err = l.Close()
	l.file, l.baseSize, l.size = file, int64(len(content)), int64(len(content))
	if err = errors.Join(err, file.Sync()); err != nil {
		return err
	}
	if err := l.disk.Rename(temp, l.path); err != nil {
		return err
	}
	return l.disk.SyncDir(filepath.Dir(l.path))
}

// Close releases the file. Nothing is left to sync.
func (l *Log) Close() error {
	if l.file == nil {
		return nil
	}
	return l.file.Close()
}
