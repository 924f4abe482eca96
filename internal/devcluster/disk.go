package devcluster

import (
	"errors"
	"os"
	"sync/atomic"

	"github.com/tidemark-broker/tidemark/internal/vfs"
)

var errCrashed = errors.New("the node has crashed")

// disk is the real one, as one run of a node sees it. Once frozen it takes no
// more changes, which leaves the files as kill -9 would.
type disk struct {
	vfs.OS
	// temporary data need not outlast the machine, so nothing is synced.
	temporary bool
	frozen    atomic.Bool
}

func (d *disk) change(apply func() error) error {
	if d.frozen.Load() {
		return errCrashed
	}
	return apply()
}

func (d *disk) sync(apply func() error) error {
	if d.temporary {
		return nil
	}
	return d.change(apply)
}

func (d *disk) OpenFile(path string, flag int) (vfs.File, error) {
	if flag&(os.O_CREATE|os.O_TRUNC) != 0 && d.frozen.Load() {
		return nil, errCrashed
	}
	opened, err := d.OS.OpenFile(path, flag)
	if err != nil {
		return nil, err
	}
	return &file{opened, d}, nil
}

func (d *disk) Mkdir(path string) error {
	return d.change(func() error { return d.OS.Mkdir(path) })
}

func (d *disk) Rename(from, to string) error {
	return d.change(func() error { return d.OS.Rename(from, to) })
}

func (d *disk) Remove(path string) error {
	return d.change(func() error { return d.OS.Remove(path) })
}

func (d *disk) RemoveAll(path string) error {
	return d.change(func() error { return d.OS.RemoveAll(path) })
}

func (d *disk) SyncDir(path string) error {
	return d.sync(func() error { return d.OS.SyncDir(path) })
}

type file struct {
	vfs.File
	disk *disk
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	if f.disk.frozen.Load() {
		return 0, errCrashed
	}
	return f.File.WriteAt(p, offset)
}

func (f *file) Truncate(size int64) error {
	return f.disk.change(func() error { return f.File.Truncate(size) })
}

func (f *file) Sync() error { return f.disk.sync(f.File.Sync) }
