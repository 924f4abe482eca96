package vfs

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Op is a kind of operation that a Mem reports to its fault function.
type Op string

// The operations that can be observed and made to fail.
const (
	OpOpen     Op = "open"
	OpRead     Op = "read"
	OpWrite    Op = "write"
	OpSync     Op = "sync"
	OpSyncDir  Op = "syncdir"
	OpRename   Op = "rename"
	OpRemove   Op = "remove"
	OpTruncate Op = "truncate"
	OpMkdir    Op = "mkdir"
)

// Mem is a file system in memory that knows what has been synced, and so what
// a power loss may take. Relative paths start at its root.
type Mem struct {
	fault atomic.Pointer[func(Op, string) error]

	mu   sync.Mutex // guards every node too
	root *memNode
	// unsynced holds the name changes that are not durable, oldest first.
	unsynced []nameChange
}

// memNode is a file or, if it has entries, a directory.
type memNode struct {
	entries       map[string]*memNode
	syncedEntries map[string]*memNode

	data       []byte
	syncedData []byte
	// cleanBytes is a length up to which data and syncedData agree.
	cleanBytes int

	modified time.Time
	locked   bool
}

// memName is a place in a directory, taken or not.
type memName struct {
	dir  *memNode
	base string
}

// NewMem returns a file system that holds only its root, "/".
func NewMem() *Mem { return &Mem{root: newMemDir()} }

func newMemDir() *memNode {
	return &memNode{
		entries:       map[string]*memNode{},
		syncedEntries: map[string]*memNode{},
		modified:      time.Now(),
	}
}

func (n *memNode) isDir() bool { return n.entries != nil }

// SetFault makes every operation first call fault, outside any lock, and fail
// without effect if that returns an error. An open file reports the path that
// it was opened by, and a rename its destination. Nil ends the faults.
func (m *Mem) SetFault(fault func(op Op, path string) error) { m.fault.Store(&fault) }

func (m *Mem) inject(op Op, path string) error {
	fault := m.fault.Load()
	if fault == nil || *fault == nil {
		return nil
	}
	err := (*fault)(op, path)
	if err != nil && (op == OpSync || op == OpSyncDir) {
		return fmt.Errorf("%w: %s: %w", ErrSync, path, err)
	}
	return pathError(op, path, err)
}

func pathError(op Op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: string(op), Path: path, Err: err}
}

// do runs one operation under the lock, unless a fault stops it.
func (m *Mem) do(op Op, path string, operation func() error) error {
	if err := m.inject(op, path); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return pathError(op, path, operation())
}

func absolute(path string) string { return filepath.Join("/", path) }

// locate gives the place that path names, and the node there or nil. The root
// has no place.
func (m *Mem) locate(path string) (memName, *memNode, error) {
	name, node := memName{}, m.root
	for base := range strings.FieldsFuncSeq(absolute(path), func(r rune) bool { return r == '/' }) {
		const maxNameBytes = 255
		switch {
		case node == nil:
			return memName{}, nil, syscall.ENOENT
		case !node.isDir():
			return memName{}, nil, syscall.ENOTDIR
		case len(base) > maxNameBytes:
			return memName{}, nil, syscall.ENAMETOOLONG
		}
		name, node = memName{node, base}, node.entries[base]
	}
	return name, node, nil
}

// find is locate for a path that must exist.
func (m *Mem) find(path string) (memName, *memNode, error) {
	name, node, err := m.locate(path)
	if err == nil && node == nil {
		err = syscall.ENOENT
	}
	return name, node, err
}

func (m *Mem) change(c nameChange) {
	c.apply(func(dir *memNode) map[string]*memNode { return dir.entries })
	m.unsynced = append(m.unsynced, c)
}

// OpenFile implements FS.
func (m *Mem) OpenFile(path string, flag int) (File, error) {
	var file File
	err := m.do(OpOpen, path, func() error {
		node, err := m.open(path, flag)
		if err == nil {
			file = &memFile{mem: m, node: node, path: path, access: flag & (os.O_WRONLY | os.O_RDWR)}
		}
		return err
	})
	return file, err
}

func (m *Mem) open(path string, flag int) (*memNode, error) {
	name, node, err := m.locate(path)
	switch {
	case err != nil:
		return nil, err
	case node == nil && flag&os.O_CREATE == 0:
		return nil, syscall.ENOENT
	case node == nil:
		node = &memNode{modified: time.Now()}
		m.change(nameChange{to: name, node: node})
	case flag&os.O_CREATE != 0 && flag&os.O_EXCL != 0:
		return nil, syscall.EEXIST
	case node.isDir():
		return nil, syscall.EISDIR
	case flag&os.O_TRUNC != 0:
		node.resize(0)
	}
	return node, nil
}

// Mkdir implements FS.
func (m *Mem) Mkdir(path string) error {
	return m.do(OpMkdir, path, func() error {
		name, node, err := m.locate(path)
		if err != nil {
			return err
		}
		if node != nil {
			return syscall.EEXIST
		}
		m.change(nameChange{to: name, node: newMemDir()})
		return nil
	})
}

// ReadDir implements FS.
func (m *Mem) ReadDir(path string) ([]fs.DirEntry, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, dir, err := m.find(path)
	if err == nil && !dir.isDir() {
		err = syscall.ENOTDIR
	}
	if err != nil {
		return nil, pathError(OpOpen, path, err)
	}
	var entries []fs.DirEntry
	for _, base := range slices.Sorted(maps.Keys(dir.entries)) {
		entries = append(entries, fs.FileInfoToDirEntry(dir.entries[base].info(base)))
	}
	return entries, nil
}

// Stat implements FS.
func (m *Mem) Stat(path string) (fs.FileInfo, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, node, err := m.find(path)
	if err != nil {
		return nil, pathError("stat", path, err)
	}
	return node.info(filepath.Base(path)), nil
}

// Rename implements FS. Like os.Rename, it never replaces a directory.
func (m *Mem) Rename(from, to string) error {
	return m.do(OpRename, to, func() error {
		source, node, err := m.find(from)
		if err != nil {
			return err
		}
		target, replaced, err := m.locate(to)
		switch {
		case err != nil:
			return err
		case replaced != nil && replaced.isDir():
			return syscall.EEXIST
		case replaced != nil && node.isDir():
			return syscall.ENOTDIR
		case node == m.root || strings.HasPrefix(absolute(to), absolute(from)+"/"):
			return syscall.EINVAL
		}
		m.change(nameChange{from: source, to: target, node: node})
		return nil
	})
}

// Remove implements FS.
func (m *Mem) Remove(path string) error {
	return m.do(OpRemove, path, func() error {
		name, node, err := m.find(path)
		switch {
		case err != nil:
			return err
		case node == m.root:
			return syscall.EBUSY
		case len(node.entries) > 0:
			return syscall.ENOTEMPTY
		}
		m.change(nameChange{from: name})
		return nil
	})
}

// RemoveAll implements FS. It removes one name at a time, so that a fault or
// a crash can leave it half done.
func (m *Mem) RemoveAll(path string) error {
	// Whatever keeps a directory from being listed also fails the Remove below.
	entries, _ := m.ReadDir(path)
	for _, entry := range entries {
		if err := m.RemoveAll(filepath.Join(path, entry.Name())); err != nil {
			return err
		}
	}
	if err := m.Remove(path); !os.IsNotExist(err) {
		return err
	}
	return nil
}

// SyncDir implements FS.
func (m *Mem) SyncDir(path string) error {
	return m.do(OpSyncDir, path, func() error {
		_, dir, err := m.find(path)
		if err == nil {
			m.syncNames(dir)
		}
		return err
	})
}

// Lock implements FS.
func (m *Mem) Lock(path string) (io.Closer, error) {
	var lock io.Closer
	err := m.do(OpOpen, path, func() error {
		node, err := m.open(path, os.O_CREATE)
		if err != nil {
			return err
		}
		if node.locked {
			return ErrLocked
		}
		node.locked = true
		lock = &memFile{mem: m, node: node, path: path, holdsLock: true}
		return nil
	})
	return lock, err
}

// Space implements FS. The size is nominal: only a fault makes a Mem full.
func (m *Mem) Space(path string) (Space, error) {
	const totalBytes = 1 << 40
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, _, err := m.find(path); err != nil {
		return Space{}, pathError("statfs", path, err)
	}
	return Space{TotalBytes: totalBytes, UsableBytes: totalBytes - m.root.usedBytes()}, nil
}

func (n *memNode) usedBytes() int64 {
	used := int64(len(n.data))
	for _, child := range n.entries {
		used += child.usedBytes()
	}
	return used
}

func (n *memNode) info(base string) fs.FileInfo {
	info := memInfo{name: base, size: int64(len(n.data)), mode: 0o644, modified: n.modified}
	if n.isDir() {
		info.mode = fs.ModeDir | 0o755
	}
	return info
}

type memInfo struct {
	name     string
	size     int64
	mode     fs.FileMode
	modified time.Time
}

func (i memInfo) Name() string       { return i.name }
func (i memInfo) Size() int64        { return i.size }
func (i memInfo) Mode() fs.FileMode  { return i.mode }
func (i memInfo) ModTime() time.Time { return i.modified }
func (i memInfo) IsDir() bool        { return i.mode.IsDir() }
func (i memInfo) Sys() any           { return nil }
