package logdir

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// marks are the files by which a start tells a move's copy from its original.
//
// That one is a copy does not make it the newer: a run without its disk may have
// written to the original, or made the partition anew. So both hold a tag, an
// empty file named after the move, and an original gives that up when it is opened.
type marks struct {
	isCopy bool
	tags   []string
}

func (d *Dirs) readMarks(dir *directory, tp kafka.TopicPartition) (found marks, err error) {
	entries, err := d.options.Disk.ReadDir(dir.join(tp.String()))
	for _, entry := range entries {
		if name := entry.Name(); name == commitlog.MovedName {
			found.isCopy = true
		} else if strings.HasSuffix(name, commitlog.MoveTagSuffix) {
			found.tags = append(found.tags, name)
		}
	}
	return found, err
}

// replaces reports whether other is the original of this copy, and unused since.
func (m marks) replaces(other marks) bool {
	return !other.isCopy && slices.ContainsFunc(m.tags, func(tag string) bool { return slices.Contains(other.tags, tag) })
}

// tagIn returns the path of the move's tag in a partition's directory.
func (m *move) tagIn(dir string) string {
	unique := strings.TrimSuffix(filepath.Ext(m.future)[1:], futureSuffix)
	return filepath.Join(dir, unique+commitlog.MoveTagSuffix)
}

// tag durably pairs a move's copy with its original, and with no earlier one.
func (d *Dirs) tag(m *move, from *directory) error {
	disk, original := d.options.Disk, from.join(m.name.String())
	if err := d.checkSync(d.unmark(m.name, from)); err != nil {
		return err
	}
	// A partition must be able to leave a full disk. Only a crash in the switch then needs an operator.
	if err := vfs.WriteFile(disk, m.tagIn(original), nil); err != nil && !vfs.IsFull(err) {
		return err
	}
	if err := d.checkSync(disk.SyncDir(original)); err != nil {
		return err
	}
	if err := vfs.WriteFile(disk, m.tagIn(m.future), nil); err != nil {
		return err
	}
	return disk.SyncDir(m.future)
}

// unmark makes a directory an ordinary one. An original that could not be
// renamed is left to a start, and keeps the marks needed.
func (d *Dirs) unmark(tp kafka.TopicPartition, home *directory) error {
	for dir := range d.holders(tp) {
		if dir != home {
			return fmt.Errorf("an old copy is still in %q", dir.path)
		}
	}
	if err := d.syncRetirements(); err != nil {
		return err
	}
	found, err := d.readMarks(home, tp)
	if err != nil {
		return ignoreMissing(err) // the partition may have been deleted
	}
	// The tag goes last, as a copy without one passes for that of an earlier version.
	names := found.tags
	if found.isCopy {
		names = slices.Insert(names, 0, commitlog.MovedName)
	}
	disk, path := d.options.Disk, home.join(tp.String())
	for _, name := range names {
		if err := ignoreMissing(disk.Remove(filepath.Join(path, name))); err != nil {
			return err
		}
		if err := ignoreMissing(disk.SyncDir(path)); err != nil {
			return err
		}
	}
	return nil
}

// settleCopies picks among the directories that hold a partition under its topic
// id, and readies that one for writes. It removes only what that one replaces.
func (d *Dirs) settleCopies(tp kafka.TopicPartition, homes []*directory) (*directory, error) {
	slices.SortFunc(homes, func(a, b *directory) int { return strings.Compare(a.path, b.path) })
	found, home := map[*directory]marks{}, homes[0]
	for _, dir := range homes {
		var err error
		if found[dir], err = d.readMarks(dir, tp); err != nil {
			return nil, err
		}
		if found[dir].isCopy {
			home = dir
		}
	}
	ours := found[home]
	// Earlier versions made no tags.
	isUntaggedCopy := ours.isCopy && len(ours.tags) == 0
	others := slices.DeleteFunc(homes, func(dir *directory) bool { return dir == home })
	for _, dir := range others {
		if !ours.replaces(found[dir]) && (!isUntaggedCopy || found[dir].isCopy) {
			return nil, fmt.Errorf("it is in both %q and %q, and either may have records that the other lacks; move one copy out of log.dirs", home.path, dir.path)
		}
	}
	for _, dir := range others {
		if err := d.removeOriginal(dir, tp, isUntaggedCopy); err != nil {
			return nil, err
		}
	}
	// With one directory, a copy's original may be on a disk that comes back.
	if ours.isCopy && len(d.data) == 1 || !ours.isCopy && len(ours.tags) == 0 {
		return home, nil
	}
	return home, d.unmark(tp, home)
}

// removeOriginal keeps the files of one that may have been written to since it was copied.
func (d *Dirs) removeOriginal(dir *directory, tp kafka.TopicPartition, mayBeNewer bool) error {
	if !mayBeNewer {
		path, err := d.retire(dir, tp, deletedSuffix)
		if err == nil {
			d.discard(path)
		}
		return err
	}
	path, err := d.retire(dir, tp, straySuffix)
	if err == nil {
		d.options.Log.Warn("set aside the original of a partition that an earlier version was moving; it is needed only if the node has since run without the copy",
			zap.Stringer("partition", tp), zap.String("keptIn", path))
	}
	return err
}
