package cli

import (
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// progressBar redraws one line of a terminal. A nil one draws nothing.
type progressBar struct {
	out   io.Writer
	label string
	// shown is the percentage on the screen, or -1 for none.
	shown int64
}

// newProgressBar is nil unless a person is watching.
func newProgressBar(out io.Writer, label string) *progressBar {
	if !isTerminal(out) {
		return nil
	}
	return &progressBar{out: out, label: label, shown: -1}
}

func (b *progressBar) set(done, total int64) {
	const width = 40
	if percent := min(100*done/max(total, 1), 100); b != nil && percent != b.shown {
		b.shown = percent
		fmt.Fprintf(b.out, "\r%s [%-*s] %3d%%", b.label, width, strings.Repeat("=", int(percent*width/100)), percent)
	}
}

// clear makes way for other output, until the next set.
func (b *progressBar) clear() {
	if b != nil && b.shown >= 0 {
		b.shown = -1
		fmt.Fprint(b.out, "\r\x1b[K")
	}
}

// watchedDisk moves a bar as the segments under a path are read.
type watchedDisk struct {
	vfs.FS
	bar         *progressBar
	read, total int64
}

func watchReads(disk vfs.FS, path string, bar *progressBar) vfs.FS {
	if bar == nil {
		return disk
	}
	d := &watchedDisk{FS: disk, bar: bar}
	// What can't be listed is left for the reader to report.
	_ = filepath.WalkDir(path+string(filepath.Separator), func(name string, entry fs.DirEntry, _ error) error {
		if entry != nil && strings.HasSuffix(name, commitlog.LogSuffix) {
			if info, err := entry.Info(); err == nil {
				d.total += info.Size()
			}
		}
		return nil
	})
	if info, err := disk.Stat(path); err == nil && !info.IsDir() {
		d.total = info.Size()
	}
	return d
}

func (d *watchedDisk) OpenFile(path string, flag int) (vfs.File, error) {
	file, err := d.FS.OpenFile(path, flag)
	if err != nil || !strings.HasSuffix(path, commitlog.LogSuffix) {
		return file, err
	}
	return &watchedFile{File: file, disk: d}, nil
}

type watchedFile struct {
	vfs.File
	disk    *watchedDisk
	reached int64
}

func (f *watchedFile) ReadAt(into []byte, at int64) (int, error) {
	n, err := f.File.ReadAt(into, at)
	if further := at + int64(n) - f.reached; further > 0 {
		f.reached += further
		f.disk.read += further
		f.disk.bar.set(f.disk.read, f.disk.total)
	}
	return n, err
}
