package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// TempSuffix marks a file that ReplaceFile has not yet renamed into place.
const TempSuffix = ".tmp"

// ErrSync marks a failed sync. The kernel may have dropped the unwritten
// pages, so trying again proves nothing and the node must stop.
var ErrSync = errors.New("sync failed")

// IsFull reports whether err means that the disk has no room.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// IsBroken reports whether a change to the disk failed in a way that waiting
// does not mend: a failed sync, a failed or lost device, or a file system that
// has turned read-only.
func IsBroken(err error) bool {
	causes := []error{ErrSync, syscall.EIO, syscall.EROFS, syscall.ENODEV, syscall.ENXIO}
	return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}

// ReadFull fills buf from offset. A file that ends first gives io.ErrUnexpectedEOF.
func ReadFull(file io.ReaderAt, buf []byte, offset int64) error {
	n, err := file.ReadAt(buf, offset)
	switch {
	case n == len(buf):
		return nil
	case errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF
	}
	return err
}

// ReadFile returns a whole file.
func ReadFile(disk FS, path string) ([]byte, error) {
	file, err := disk.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	size, err := file.Size()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	content := make([]byte, size)
	return content, errors.Join(ReadFull(file, content, 0), file.Close())
}

// WriteFile creates or overwrites a file, without syncing it.
func WriteFile(disk FS, path string, content []byte) error {
	return writeFile(disk, path, content, false)
}

// ReplaceFile durably gives path new content. After a crash the file holds
// the old content or the new, never a mixture.
func ReplaceFile(disk FS, path string, content []byte) error {
	if err := writeFile(disk, path+TempSuffix, content, true); err != nil {
		return err
	}
	if err := disk.Rename(path+TempSuffix, path); err != nil {
		return err
	}
	return disk.SyncDir(filepath.Dir(path))
}

func writeFile(disk FS, path string, content []byte, sync bool) error {
	file, err := disk.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(content, 0); err == nil && sync {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// MkdirAll durably creates a directory and any missing parents.
func MkdirAll(disk FS, path string) error {
	if _, err := disk.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if parent != path {
		if err := MkdirAll(disk, parent); err != nil {
			return err
		}
	}
	if err := disk.Mkdir(path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return disk.SyncDir(parent)
}
