package vfs

import (
	"os"

	"golang.org/x/sys/unix"
)

// lockFile takes an open-file-description lock. Unlike flock it also excludes
// a running Kafka, and unlike a plain POSIX lock, another node in this process.
func lockFile(file *os.File) error {
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
}

func syncData(file *osFile) error {
	return retryInterrupted(func() error { return unix.Fdatasync(file.fd) })
}

func blockBytes(volume *unix.Statfs_t) uint64 { return uint64(volume.Frsize) }
