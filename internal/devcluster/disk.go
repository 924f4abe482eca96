package devcluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// claimDir makes a temporary directory, or checks that a kept one fits the cluster.
func (c *Cluster) claimDir() (err error) {
	if c.options.Dir == "" {
		c.dir, err = os.MkdirTemp("", "tidemark-dev-")
		return err
	}
	c.dir = c.options.Dir
	has := func(elements ...string) bool {
		_, err := os.Stat(filepath.Join(c.dir, filepath.Join(elements...), "meta.properties"))
		return err == nil
	}
	if has() {
		return fmt.Errorf("%s is the data directory of one node; give a development cluster a directory of its own", c.dir)
	}
	// Without one of its brokers, the cluster would wait for that one's replicas.
	for id := MaxBrokers; id > len(c.brokers); id-- {
		if has(nameOf(id)) {
			return fmt.Errorf("%s holds a cluster of %d brokers; start at least as many, or name another directory", c.dir, id)
		}
	}
	return c.markDir()
}

// markerFile says that the nodes' directories beside it are a development cluster's.
const markerFile = ".tidemark-dev"

// markDir refuses to adopt files that others wrote, since Reset would delete them.
func (c *Cluster) markDir() error {
	marker := filepath.Join(c.dir, markerFile)
	if _, err := os.Stat(marker); err == nil {
		return nil
	}
	// A later run may add brokers, so theirs count too.
	for id := range MaxBrokers + 1 {
		dir := filepath.Join(c.dir, nameOf(id))
		if entries, _ := os.ReadDir(dir); len(entries) > 0 {
			return fmt.Errorf("%s holds files that no development cluster wrote, and a reset would delete them; name another directory", dir)
		}
	}
	if err := os.MkdirAll(c.dir, 0o750); err != nil {
		return err
	}
	return os.WriteFile(marker, nil, 0o600)
}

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
