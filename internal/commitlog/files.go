package commitlog

import (
	"errors"
	"io/fs"
	"os"

	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// durability says whether a write is synced.
type durability bool

const (
	durably  durability = true
	unsynced durability = false
)

// replace gives a file new content by rename, so that nobody who has the old
// one open or mapped sees it change. It leaves the directory unsynced.
func (l *Log) replace(path string, content []byte, durable durability) error {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	return l.replaceLocked(path, content, durable)
}

func (l *Log) replaceLocked(path string, content []byte, durable durability) error {
	if l.detached {
		return errClosed
	}
	disk, temporary := l.store.disk, path+vfs.TempSuffix
	file, err := disk.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	if err := writeAndClose(file, content, durable); err != nil {
		return errors.Join(err, disk.Remove(temporary))
	}
	return disk.Rename(temporary, path)
}

// replaceIndex is replace for a file that a summary must vouch for. One that is
// empty, as an active segment's are, cannot be mapped and is filled where it is:
// a rename over it would have the file system write to the disk at once.
func (l *Log) replaceIndex(path string, content []byte, durable durability) error {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	disk := l.store.disk
	if info, err := disk.Stat(path); err != nil || info.Size() > 0 || l.detached {
		return l.replaceLocked(path, content, durable)
	}
	if len(content) == 0 && !durable {
		return nil
	}
	file, err := disk.OpenFile(path, os.O_WRONLY)
	if err != nil {
		return err
	}
	return writeAndClose(file, content, durable)
}

func writeAndClose(file vfs.File, content []byte, durable durability) error {
	_, err := file.WriteAt(content, 0)
	if err == nil && durable {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// readIfPresent reads a missing file as an empty one.
func readIfPresent(disk vfs.FS, path string) ([]byte, error) {
	content, err := vfs.ReadFile(disk, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

func removeIfPresent(disk vfs.FS, path string) error {
	if err := disk.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func createEmpty(disk vfs.FS, path string) error {
	file, err := disk.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	return file.Close()
}

func syncFile(disk vfs.FS, path string) error {
	file, err := disk.OpenFile(path, os.O_RDWR)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
