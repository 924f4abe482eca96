//go:build !linux

package vfs

import (
	"os"

	"golang.org/x/sys/unix"
)

func lockFile(file *os.File) error {
	return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
}

func syncData(file *osFile) error { return file.File.Sync() }

func blockBytes(volume *unix.Statfs_t) uint64 { return uint64(volume.Bsize) }
