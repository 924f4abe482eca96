package vfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// OS is the real file system.
type OS struct{}

// OpenFile implements FS.
func (OS) OpenFile(path string, flag int) (File, error) {
	// os.OpenFile would spend four more system calls on finding out that a
	// regular file cannot be polled.
	var fd int
	err := retryInterrupted(func() (err error) {
		fd, err = unix.Open(path, flag|unix.O_CLOEXEC, 0o666)
		return err
	})
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return &osFile{File: os.NewFile(uintptr(fd), path), fd: fd}, nil
}

// Mkdir implements FS.
func (OS) Mkdir(path string) error { return os.Mkdir(path, 0o777) }

// ReadDir implements FS.
func (OS) ReadDir(path string) ([]fs.DirEntry, error) { return os.ReadDir(path) }

// Stat implements FS.
func (OS) Stat(path string) (fs.FileInfo, error) { return os.Stat(path) }

// Rename implements FS.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// Remove implements FS.
func (OS) Remove(path string) error { return os.Remove(path) }

// RemoveAll implements FS.
func (OS) RemoveAll(path string) error { return os.RemoveAll(path) }

// SyncDir implements FS.
func (OS) SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	if err = dir.Sync(); err != nil {
		err = fmt.Errorf("%w: %w", ErrSync, err)
	}
	return errors.Join(err, dir.Close())
}

// Lock implements FS.
func (OS) Lock(path string) (io.Closer, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	if err := lockFile(file); err != nil {
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
			err = ErrLocked
		}
		return nil, errors.Join(&fs.PathError{Op: "lock", Path: path, Err: err}, file.Close())
	}
	return file, nil
}

// Space implements FS.
func (OS) Space(path string) (Space, error) {
	var volume unix.Statfs_t
	if err := retryInterrupted(func() error { return unix.Statfs(path, &volume) }); err != nil {
		return Space{}, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	unit := blockBytes(&volume)
	return Space{TotalBytes: int64(volume.Blocks * unit), UsableBytes: int64(volume.Bavail * unit)}, nil
}

type osFile struct {
	*os.File
	fd int
}

func (f *osFile) Descriptor() int { return f.fd }

func (f *osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f *osFile) Sync() error {
	if err := syncData(f); err != nil {
		return fmt.Errorf("%w: %s: %w", ErrSync, f.Name(), err)
	}
	return nil
}

func (f *osFile) Map(size int) (Mapping, error) {
	if size == 0 {
		return osMapping(nil), nil
	}
	data, err := unix.Mmap(f.fd, 0, size, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, &fs.PathError{Op: "mmap", Path: f.Name(), Err: err}
	}
	return osMapping(data), nil
}

type osMapping []byte

func (m osMapping) Bytes() []byte { return m }

func (m osMapping) Close() error {
	if m == nil {
		return nil
	}
	return unix.Munmap(m)
}

func retryInterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
