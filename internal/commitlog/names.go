package commitlog

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// The files in a partition's directory. Those with a suffix are named after an offset.
const (
	logSuffix       = ".log"
	indexSuffix     = ".index"
	timeIndexSuffix = ".timeindex"
	summarySuffix   = ".summary"
	snapshotSuffix  = ".snapshot"
	abortedSuffix   = ".txnindex"
	compactedName   = "compacted"
	epochsName      = "leader-epoch-checkpoint"
	shrinkingName   = "shrinking"
	metadataName    = "partition.metadata"

	offsetDigits = 20
)

func (l *Log) path(offset int64, suffix string) string {
	return filepath.Join(l.Dir(), fmt.Sprintf("%0*d%s", offsetDigits, offset, suffix))
}

// parseName splits the name of a file that is named after an offset.
func parseName(name string) (offset int64, suffix string, ok bool) {
	if len(name) <= offsetDigits {
		return 0, "", false
	}
	number, err := strconv.ParseUint(name[:offsetDigits], 10, 63)
	return int64(number), name[offsetDigits:], err == nil
}

const metadataPrefix = "version: 0\ntopic_id: "

// parseTopicID reads partition.metadata. Anything garbled gives the zero id.
func parseTopicID(content []byte) kafka.UUID {
	text, found := strings.CutPrefix(string(content), metadataPrefix)
	id, err := kafka.ParseUUID(strings.TrimSpace(text))
	if !found || err != nil {
		return kafka.UUID{}
	}
	return id
}

// TopicID returns the id of the topic that a partition's directory belongs to.
// It is zero if the directory does not say, as after a torn creation.
func TopicID(disk vfs.FS, dir string) (kafka.UUID, error) {
	content, err := readIfPresent(disk, filepath.Join(dir, metadataName))
	return parseTopicID(content), err
}

// Contents says how much of a log a directory holds.
type Contents int

// The amounts, rising.
const (
	NoLog    Contents = iota // something else, or nothing
	EmptyLog                 // a log's files, without a record
	Records
)

// Inspect looks into a directory without changing it.
func Inspect(disk vfs.FS, dir string) (Contents, error) {
	entries, err := disk.ReadDir(dir)
	if err != nil {
		return NoLog, err
	}
	contents := NoLog
	for _, entry := range entries {
		_, suffix, ok := parseName(entry.Name())
		name := strings.TrimSuffix(entry.Name(), vfs.TempSuffix)
		if ok || name == metadataName || name == epochsName {
			contents = EmptyLog
		}
		if ok && strings.HasPrefix(suffix, logSuffix) {
			var info fs.FileInfo
			if info, err = disk.Stat(filepath.Join(dir, entry.Name())); err != nil || info.Size() > 0 {
				return Records, err
			}
		}
	}
	return contents, nil
}
