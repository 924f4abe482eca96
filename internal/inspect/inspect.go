// Package inspect reads the files of a stopped node, Tidemark's or Kafka's, to
// show them and to check them.
//
// It opens files for reading only, and takes no lock. No length in a file
// decides how much memory it uses. It reports through callbacks and prints nothing.
package inspect

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// What is larger than these is reported as unchecked.
const (
	maxBatchBytes    = 100 << 20 // the default limit on a request
	maxInflatedBytes = 256 << 20 // the default limit on a produced batch
	maxSnapshotBytes = 64 << 20
	maxTextBytes     = 8 << 20
	// A value of the offsets topic can decode into 140 times its size.
	maxGroupValueBytes = 1 << 20
)

// Severity says what a fault means for whoever runs the node.
type Severity string

// The severities.
const (
	// Damage is a loss of records, or a wrong file that a start would believe.
	Damage Severity = "damage"
	// Repairable is what Tidemark puts right by itself, losing nothing that was synced.
	Repairable Severity = "repairable"
	// Unchecked is what could not be read, and may be sound.
	Unchecked Severity = "unchecked"
	// Notice is worth a look, but need not be wrong.
	Notice Severity = "notice"
)

// Fault is something wrong in a file.
type Fault struct {
	Severity Severity
	File     string
	Position int64 // in bytes; 0 for the file as a whole
	Message  string
}

// Totals counts what was read and what was found.
type Totals struct {
	Partitions, Segments, Batches, Records, Bytes int64
	Faults                                        map[Severity]int64
}

// run is what dumping and verifying share.
type run struct {
	disk    vfs.FS
	codecs  *record.Codecs
	onFault func(Fault) error
	totals  Totals
	buffer  []byte // lent to one segment at a time
	// stopped is the first error of a callback, after which none is called.
	stopped error
	// only, if set, is the one file whose faults are reported.
	only string
}

func newRun(disk vfs.FS, onFault func(Fault) error) *run {
	return &run{
		disk: disk, codecs: record.NewCodecs(), onFault: onFault,
		totals: Totals{Faults: map[Severity]int64{}}, buffer: make([]byte, windowBytes),
	}
}

func (r *run) report(severity Severity, file string, position int64, format string, args ...any) {
	if r.stopped != nil || r.only != "" && file != r.only && severity != Unchecked {
		return
	}
	r.totals.Faults[severity]++
	r.stopped = r.onFault(Fault{Severity: severity, File: file, Position: position, Message: fmt.Sprintf(format, args...)})
}

func (r *run) unreadable(file string, position int64, err error) {
	r.report(Unchecked, file, position, "cannot read it: %v", causeOf(err))
}

// causeOf leaves out the path, which the caller names.
func causeOf(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// open refuses pipes and devices, which could block or never end.
func (r *run) open(path string) (vfs.File, int64, error) {
	info, err := r.disk.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, errors.New("it is not a regular file")
	}
	file, err := r.disk.OpenFile(path, os.O_RDONLY)
	return file, info.Size(), err
}

// readWhole reports why, if it cannot give the content.
func (r *run) readWhole(path string, limit int64) (content []byte, ok bool) {
	file, size, err := r.open(path)
	if err == nil {
		defer file.Close()
		if size > limit {
			err = fmt.Errorf("it has %d bytes, and the limit is %d", size, limit)
		} else if content = make([]byte, size); size > 0 {
			err = vfs.ReadFull(file, content, 0)
		}
	}
	if err != nil {
		r.unreadable(path, 0, err)
	}
	return content, err == nil
}

// missing is false for a file that is there but cannot be read.
func (r *run) missing(path string) bool {
	_, err := r.disk.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}
