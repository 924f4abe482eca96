// Package vfs is the disk as an interface: the real one, and one in memory
// that can lose power.
//
// It promises only what POSIX does. A file's bytes are durable after its Sync,
// and a name (created, renamed or removed) after its directory's SyncDir.
package vfs

import (
	"errors"
	"io"
	"io/fs"
	"slices"
)

// ErrLocked means that another process, or another node in this one, holds a lock.
var ErrLocked = errors.New("locked by another process")

// FS is a file system. Its errors match fs.ErrNotExist and fs.ErrExist where those apply.
type FS interface {
	// OpenFile takes the flags of os.OpenFile, except O_APPEND.
	OpenFile(path string, flag int) (File, error)
	// Mkdir creates one directory, whose parent must exist.
	Mkdir(path string) error
	// ReadDir lists a directory in name order.
	ReadDir(path string) ([]fs.DirEntry, error)
	Stat(path string) (fs.FileInfo, error)
	Rename(from, to string) error
	Remove(path string) error
	RemoveAll(path string) error
	// SyncDir makes the names in a directory durable.
	SyncDir(path string) error
	// Lock takes an exclusive lock on a file, which it creates if need be. The
	// lock ends with Close or with the process. A held lock gives ErrLocked.
	Lock(path string) (io.Closer, error)
	// Space measures the volume that holds path.
	Space(path string) (Space, error)
}

// Space is the size of a volume, and how much more this process may write to it.
type Space struct{ TotalBytes, UsableBytes int64 }

// File is an open file. It has no cursor, so goroutines may share it.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	// Sync makes the file's bytes and size durable.
	Sync() error
	// Map gives a read-only view of the first size bytes, which outlives Close.
	// The file must not change while it is mapped.
	Map(size int) (Mapping, error)
}

// Mapping is a file's content in memory. Reading it can fault if the disk
// fails; see debug.SetPanicOnFault.
type Mapping interface {
	Bytes() []byte
	io.Closer
}

// Descriptor is implemented by files that the kernel can send to a socket by itself.
type Descriptor interface {
	// Descriptor is valid until the file is closed.
	Descriptor() int
}

// Section is a run of bytes in an open file, on its way to a reader. Whoever
// has it last calls Release. The zero value is an empty section.
type Section struct {
	File   File
	Offset int64
	Length int
	// Holder keeps File open until Release.
	Holder interface{ Release() }
}

// Release gives the file back.
func (s Section) Release() {
	if s.Holder != nil {
		s.Holder.Release()
	}
}

// AppendTo copies the section to the end of dst. A file that has become
// shorter gives io.ErrUnexpectedEOF.
func (s Section) AppendTo(dst []byte) ([]byte, error) {
	if s.Length == 0 {
		return dst, nil
	}
	start := len(dst)
	dst = slices.Grow(dst, s.Length)[:start+s.Length]
	if err := ReadFull(s.File, dst[start:], s.Offset); err != nil {
		return dst[:start], err
	}
	return dst, nil
}
