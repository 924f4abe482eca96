package logdir

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// The roster lies beside the metadata log, and has a line with the id and the
// path of each other data directory of the last run. Nothing else tells a disk
// that failed to mount from a new one.
const rosterName = "data-directories"

func (d *Dirs) rosterPath() string { return filepath.Join(d.options.MetadataDir, rosterName) }

// checkRoster refuses to go on without a directory whose partitions no other
// node has. They would be created anew, and their offsets used a second time.
func (d *Dirs) checkRoster() error {
	if d.options.MayRejoin {
		return nil
	}
	roster, err := vfs.ReadFile(d.options.Disk, d.rosterPath())
	if ignoreMissing(err) != nil {
		return fmt.Errorf("cannot read the list of data directories: %w; make it a readable file", err)
	}
	for line := range strings.Lines(string(roster)) {
		id, path, _ := strings.Cut(strings.TrimSpace(line), " ")
		if id != "" && !slices.ContainsFunc(d.data, func(dir *directory) bool { return dir.directoryID.String() == id }) {
			return fmt.Errorf("data directory %q (id %s) of node %d is empty or not in log.dirs; bring it back, or delete %q to start its partitions empty",
				path, id, d.options.NodeID, d.rosterPath())
		}
	}
	return nil
}

// saveRoster comes after the directories have their identities, and before they get partitions.
func (d *Dirs) saveRoster() error {
	var roster []byte
	for _, dir := range d.data {
		if path := absolute(dir.path); path != absolute(d.options.MetadataDir) {
			roster = fmt.Appendf(roster, "%s %s\n", dir.directoryID, path)
		}
	}
	if stored, err := vfs.ReadFile(d.options.Disk, d.rosterPath()); ignoreMissing(err) == nil && bytes.Equal(stored, roster) {
		return nil
	}
	return vfs.ReplaceFile(d.options.Disk, d.rosterPath(), roster)
}
