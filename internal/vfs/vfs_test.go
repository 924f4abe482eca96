package vfs_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/vfs"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func create(t *testing.T, disk vfs.FS, path string) vfs.File {
	t.Helper()
	file, err := disk.OpenFile(path, os.O_RDWR|os.O_CREATE)
	must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func writeAt(file vfs.File, text string, offset int64) error {
	_, err := file.WriteAt([]byte(text), offset)
	return err
}

// tree describes everything below dir, as in "a/[b=text] c=".
func tree(disk vfs.FS, dir string) string {
	entries, err := disk.ReadDir(dir)
	if err != nil {
		return err.Error()
	}
	var parts []string
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if entry.IsDir() {
			parts = append(parts, entry.Name()+"/["+tree(disk, path)+"]")
		} else if content, err := vfs.ReadFile(disk, path); err != nil {
			return err.Error()
		} else {
			parts = append(parts, entry.Name()+"="+string(content))
		}
	}
	return strings.Join(parts, " ")
}

func onBothDisks(t *testing.T, test func(t *testing.T, disk vfs.FS, dir string)) {
	t.Run("os", func(t *testing.T) { test(t, vfs.OS{}, t.TempDir()) })
	t.Run("mem", func(t *testing.T) { test(t, vfs.NewMem(), "/") })
}

func TestMemAgreesWithTheRealDisk(t *testing.T) {
	paths := rapid.SampledFrom([]string{"a", "b", "a/a", "a/b", "b/a", "a/a/a", strings.Repeat("n", 256)})
	base := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(base, "") //nolint:usetesting // rapid.T has no TempDir
		if err != nil {
			t.Fatal(err)
		}
		mem := vfs.NewMem()
		for range 25 {
			path, other := paths.Draw(t, "path"), paths.Draw(t, "other")
			kind, size := rapid.IntRange(0, 7).Draw(t, "kind"), rapid.Int64Range(0, 9).Draw(t, "size")
			onOS := operate(vfs.OS{}, kind, filepath.Join(dir, path), filepath.Join(dir, other), size)
			onMem := operate(mem, kind, path, other, size)
			if (onOS == nil) != (onMem == nil) {
				t.Fatalf("the real disk gave %v, and Mem %v", onOS, onMem)
			}
			if want, got := tree(vfs.OS{}, dir), tree(mem, "/"); got != want {
				t.Fatalf("the real disk holds %q, and Mem %q", want, got)
			}
		}
	})
}

func operate(disk vfs.FS, kind int, path, other string, size int64) error {
	switch kind {
	case 0, 1:
		return disk.Mkdir(path)
	case 2:
		return vfs.WriteFile(disk, path, fmt.Append(nil, size))
	case 3:
		return disk.Rename(path, other)
	case 4:
		return disk.Remove(path)
	case 5:
		return disk.RemoveAll(path)
	}
	file, err := disk.OpenFile(path, os.O_RDWR)
	if err != nil {
		return err
	}
	if kind == 6 {
		return errors.Join(file.Truncate(size), file.Close())
	}
	return errors.Join(writeAt(file, "xyz", size), file.Close())
}

func TestErrorsMatchTheStandardOnes(t *testing.T) {
	onBothDisks(t, func(t *testing.T, disk vfs.FS, dir string) {
		path := filepath.Join(dir, "file")
		_, err := vfs.ReadFile(disk, path)
		wantError(t, err, fs.ErrNotExist)
		_, err = disk.Stat(path)
		wantError(t, err, fs.ErrNotExist)
		wantError(t, disk.Mkdir(filepath.Join(path, "child")), fs.ErrNotExist)
		wantError(t, disk.Remove(path), fs.ErrNotExist)
		wantError(t, disk.SyncDir(path), fs.ErrNotExist)

		must(t, vfs.WriteFile(disk, path, nil))
		wantError(t, disk.Mkdir(path), fs.ErrExist)
		_, err = disk.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL)
		wantError(t, err, fs.ErrExist)

		file, err := disk.OpenFile(path, os.O_RDONLY)
		must(t, err)
		wantError(t, writeAt(file, "x", 0), syscall.EBADF)
		must(t, file.Close())
		wantError(t, vfs.ReadFull(file, make([]byte, 1), 0), fs.ErrClosed)
	})
}

func TestOpenFilesAndMappingsOutliveTheirNames(t *testing.T) {
	onBothDisks(t, func(t *testing.T, disk vfs.FS, dir string) {
		path := filepath.Join(dir, "file")
		file := create(t, disk, path)
		must(t, writeAt(file, "old text", 0), vfs.ReplaceFile(disk, path, []byte("new")))

		got, err := vfs.Section{File: file, Offset: 4, Length: 4}.AppendTo([]byte("the "))
		if err != nil || string(got) != "the text" {
			t.Fatalf("read %q, %v", got, err)
		}
		_, err = vfs.Section{File: file, Offset: 4, Length: 5}.AppendTo(nil)
		wantError(t, err, io.ErrUnexpectedEOF)

		mapping, err := file.Map(3)
		must(t, err, file.Close())
		if got := string(mapping.Bytes()); got != "old" {
			t.Fatalf("mapped %q", got)
		}
		must(t, mapping.Close())
	})
}

func TestLockExcludesUntilClosed(t *testing.T) {
	onBothDisks(t, func(t *testing.T, disk vfs.FS, dir string) {
		path := filepath.Join(dir, ".lock")
		lock, err := disk.Lock(path)
		must(t, err)
		_, err = disk.Lock(path)
		wantError(t, err, vfs.ErrLocked)
		must(t, lock.Close())
		lock, err = disk.Lock(path)
		must(t, err)
		must(t, lock.Close())
	})
}

func TestSpace(t *testing.T) {
	onBothDisks(t, func(t *testing.T, disk vfs.FS, dir string) {
		must(t, vfs.WriteFile(disk, filepath.Join(dir, "file"), []byte("text")))
		space, err := disk.Space(dir)
		if err != nil || space.UsableBytes <= 0 || space.UsableBytes > space.TotalBytes {
			t.Fatalf("got %+v, %v", space, err)
		}
		_, err = disk.Space(filepath.Join(dir, "missing"))
		wantError(t, err, fs.ErrNotExist)
	})
}
