package vfs

import (
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// memFile is an open file of a Mem. It keeps its node through renames and removal.
type memFile struct {
	mem       *Mem
	node      *memNode
	path      string
	access    int // os.O_RDONLY, os.O_WRONLY or os.O_RDWR
	holdsLock bool
	closed    bool
}

func (f *memFile) do(op Op, operation func() error) error {
	return f.mem.do(op, f.path, func() error {
		switch {
		case f.closed:
			return fs.ErrClosed
		case op == OpRead && f.access == os.O_WRONLY,
			(op == OpWrite || op == OpTruncate) && f.access == os.O_RDONLY:
			return syscall.EBADF
		}
		return operation()
	})
}

func (f *memFile) ReadAt(buf []byte, offset int64) (n int, err error) {
	err = f.do(OpRead, func() error {
		if offset < 0 {
			return syscall.EINVAL
		}
		n = copy(buf, f.node.data[min(offset, int64(len(f.node.data))):])
		return nil
	})
	if err == nil && n < len(buf) {
		err = io.EOF
	}
	return n, err
}

func (f *memFile) WriteAt(buf []byte, offset int64) (n int, err error) {
	err = f.do(OpWrite, func() error {
		if offset < 0 {
			return syscall.EINVAL
		}
		if len(buf) > 0 {
			f.node.resize(max(len(f.node.data), int(offset)+len(buf)))
			f.node.cleanBytes = min(f.node.cleanBytes, int(offset))
			n = copy(f.node.data[offset:], buf)
		}
		return nil
	})
	return n, err
}

func (f *memFile) Truncate(size int64) error {
	return f.do(OpTruncate, func() error {
		if size < 0 {
			return syscall.EINVAL
		}
		f.node.resize(int(size))
		return nil
	})
}

func (f *memFile) Sync() error {
	return f.do(OpSync, func() error {
		n := f.node
		n.syncedData = append(n.syncedData[:n.cleanBytes], n.data[n.cleanBytes:]...)
		n.cleanBytes = len(n.data)
		return nil
	})
}

func (f *memFile) Map(size int) (Mapping, error) {
	content := make([]byte, size)
	if err := ReadFull(f, content, 0); err != nil {
		return nil, err
	}
	return memMapping(content), nil
}

func (f *memFile) Size() (int64, error) {
	f.mem.mu.Lock()
	defer f.mem.mu.Unlock()
	if f.closed {
		return 0, pathError("stat", f.path, fs.ErrClosed)
	}
	return int64(len(f.node.data)), nil
}

func (f *memFile) Close() error {
	f.mem.mu.Lock()
	defer f.mem.mu.Unlock()
	if f.closed {
		return pathError("close", f.path, fs.ErrClosed)
	}
	f.closed = true
	if f.holdsLock {
		f.node.locked = false
	}
	return nil
}

func (n *memNode) resize(size int) {
	n.data = resized(n.data, size)
	n.cleanBytes = min(n.cleanBytes, size)
	n.modified = time.Now()
}

// resized cuts data to size, or extends it with zeros.
func resized(data []byte, size int) []byte {
	if size <= len(data) {
		return data[:size]
	}
	return append(data, make([]byte, size-len(data))...)
}

type memMapping []byte

func (m memMapping) Bytes() []byte { return m }
func (m memMapping) Close() error  { return nil }
