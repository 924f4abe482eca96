// Package adopttest builds, in memory, the files that a Kafka node leaves behind.
package adopttest

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// ClusterID is that of every Kafka here. Java escapes its last characters.
const ClusterID = "kafkas-cluster=="

// The attributes of a batch.
const (
	Transactional = 0x10
	Control       = 0x20
)

// Kafka is the disk of node 1. All that is written to it is durable.
type Kafka struct {
	Disk *vfs.Mem
	// Segment is the file of the metadata log that is appended to, and Next its next offset.
	Segment string
	Next    int64

	t      testing.TB
	logDir string
}

// Format returns a node that has never run. The first directory holds its
// metadata, and directory i has the id DirID(i).
func Format(t testing.TB, dirs ...string) *Kafka {
	k := &Kafka{Disk: vfs.NewMem(), t: t, logDir: filepath.Join(dirs[0], "__cluster_metadata-0")}
	for i, dir := range dirs {
		k.Put(dir+"/meta.properties", fmt.Appendf(nil, "#\n#A date\ncluster.id=kafkas-cluster\\=\\=\ndirectory.id=%s\nnode.id=1\nversion=1\n", DirID(i)))
	}
	k.Roll()
	return k
}

// DirID is the id of a directory that was given to Format.
func DirID(i int) kafka.UUID { return kafka.UUID{0xd1, byte(i)} }

func (k *Kafka) must(err error) {
	k.t.Helper()
	if err != nil {
		k.t.Fatal(err)
	}
}

// Put writes a file, and the directories that lead to it.
func (k *Kafka) Put(path string, content ...[]byte) {
	k.t.Helper()
	k.must(vfs.MkdirAll(k.Disk, filepath.Dir(path)))
	k.must(vfs.ReplaceFile(k.Disk, path, slices.Concat(content...)))
}

// Get returns a file's content, or nil if there is none.
func (k *Kafka) Get(path string) []byte {
	content, _ := vfs.ReadFile(k.Disk, path)
	return content
}

// Roll begins a new segment of the metadata log.
func (k *Kafka) Roll() { k.Segment = SegmentPath(k.logDir, k.Next) }

// SegmentPath names a segment of a log.
func SegmentPath(dir string, base int64) string { return fmt.Sprintf("%s/%020d.log", dir, base) }

// Append adds a batch of records to the metadata log.
func (k *Kafka) Append(records ...[]byte) { k.appendBatch(Batch(k.Next, 0, nil, records...)) }

// AppendControl adds a control record to the metadata log.
func (k *Kafka) AppendControl(kind int16, fields ...any) {
	k.appendBatch(control(k.Next, kind, fields...))
}

// Elect records that the first of the voters has become the quorum's leader.
func (k *Kafka) Elect(voters ...int32) {
	var listed []any
	for _, id := range voters {
		listed = append(listed, Struct{id})
	}
	k.AppendControl(2, int16(0), voters[0], listed, listed, Tags{})
}

func (k *Kafka) appendBatch(batch record.Batch) {
	k.Put(k.Segment, k.Get(k.Segment), batch)
	k.Next = batch.NextOffset()
}

// Snapshot writes one that stands for the metadata below an offset, and returns its path.
func (k *Kafka) Snapshot(end int64, records ...[]byte) string {
	path := fmt.Sprintf("%s/%020d-0000000001.checkpoint", k.logDir, end)
	k.Put(path, control(0, 3, int16(0), int64(0), Tags{}), Batch(1, 0, nil, records...), control(int64(1+len(records)), 4, int16(0), Tags{}))
	return path
}

// PutPartition writes a partition's directory, with a segment for each run of batches.
func (k *Kafka) PutPartition(dir string, topic kafka.UUID, segments ...[]record.Batch) {
	k.Put(dir+"/partition.metadata", []byte("version: 0\ntopic_id: "+topic.String()))
	for _, batches := range segments {
		k.Put(SegmentPath(dir, batches[0].BaseOffset()), slices.Concat(batches...))
	}
}

func control(offset int64, kind int16, fields ...any) record.Batch {
	return Batch(offset, Control, Encode(int16(0), kind), Encode(fields...))
}

// Batch returns one of leader epoch 0, whose records share a key.
func Batch(offset int64, attributes byte, key []byte, values ...[]byte) record.Batch {
	return From(kafka.NoProducerID, offset, attributes, key, values...)
}

// Marker returns the batch that ends a producer's transaction.
func Marker(producer, offset int64, commit bool) record.Batch {
	return From(producer, offset, Transactional|Control, Encode(int16(0), int8(0), commit), Encode(int16(0), int32(0)))
}

// From is Batch for a producer's first batch.
func From(producer, offset int64, attributes byte, key []byte, values ...[]byte) record.Batch {
	const crcAt, attributesAt = 17, 21
	var builder record.Builder
	if attributes&Control != 0 {
		builder.SetProducer(producer, 0, kafka.NoSequence)
	} else if producer >= 0 {
		builder.SetProducer(producer, 0, 0)
	}
	for _, value := range values {
		builder.Add(time.Now().UnixMilli(), key, value)
	}
	batch := builder.Batch()
	batch.SetBaseOffset(offset)
	batch.SetLeaderEpoch(0)
	batch[attributesAt+1] |= attributes
	binary.BigEndian.PutUint32(batch[crcAt:], crc32.Checksum(batch[attributesAt:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}

// Tree returns all that lies under a directory: each file's content, and "/" for a directory.
func Tree(t testing.TB, disk vfs.FS, dir string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	for pending := []string{dir}; len(pending) > 0; pending = pending[1:] {
		entries, err := disk.ReadDir(pending[0])
		for _, entry := range entries {
			path, content := filepath.Join(pending[0], entry.Name()), []byte("/")
			if entry.IsDir() {
				pending = append(pending, path)
			} else if content, err = vfs.ReadFile(disk, path); err != nil {
				break
			}
			tree[path] = string(content)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return tree
}
