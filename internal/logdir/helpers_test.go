package logdir

import (
	"errors"
	"math"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const testCluster = "our-cluster"

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %+v, want %+v", what, got, want)
	}
}

// wantRefusal demands an error of one line that says each of the parts.
func wantRefusal(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
			t.Fatalf("got %v, want one line with %q", err, part)
		}
	}
}

// settings put two of the records of write in a segment.
func settings() commitlog.Settings {
	return commitlog.Settings{
		SegmentBytes: 200, SegmentIndexBytes: 1 << 20, SegmentMs: math.MaxInt64, FlushMessages: math.MaxInt64, FlushMs: math.MaxInt64,
	}
}

func orders(partition int32) kafka.TopicPartition {
	return kafka.TopicPartition{Topic: "orders", Partition: partition}
}

func topicID(n byte) kafka.UUID { return kafka.UUID{7, n} }

// node is one node's directories, through any number of runs.
type node struct {
	*Dirs
	t       *testing.T
	disk    *vfs.Mem
	options Options
	fatals  atomic.Int32
}

// newNode has not yet started.
func newNode(t *testing.T, paths ...string) *node {
	n := &node{t: t, disk: vfs.NewMem()}
	n.options = Options{
		Paths: paths, NodeID: 1, Codecs: record.NewCodecs(), CheckpointInterval: time.Hour,
		Log: zap.NewNop(), Fatal: func(error) { n.fatals.Add(1) },
	}
	t.Cleanup(n.abandon)
	return n
}

func startNode(t *testing.T, paths ...string) *node {
	n := newNode(t, paths...)
	n.start()
	return n
}

func (n *node) lock() (*Dirs, error) {
	n.options.Disk = n.disk
	return Lock(n.options)
}

func (n *node) start() {
	n.t.Helper()
	var err error
	n.Dirs, err = n.lock()
	must(n.t, err)
	must(n.t, n.Claim(testCluster))
	// This stands in for the metadata log, which has another owner.
	must(n.t, vfs.MkdirAll(n.disk, n.MetadataPath()), vfs.ReplaceFile(n.disk, n.MetadataPath()+"/log", nil))
}

func (n *node) stop(brokerEpoch int64) {
	n.t.Helper()
	must(n.t, n.Close(brokerEpoch))
}

func (n *node) abandon() {
	if n.Dirs != nil {
		_ = n.Close(kafka.NoEpoch) // its disk is of no more interest
	}
}

// restartOn starts again on what a crash has left.
func (n *node) restartOn(disk *vfs.Mem) {
	n.t.Helper()
	n.abandon()
	n.disk = disk
	n.start()
}

func (n *node) open(tp kafka.TopicPartition, id kafka.UUID) *commitlog.Log {
	n.t.Helper()
	log, err := n.Open(tp, id, settings())
	must(n.t, err)
	return log
}

// write adds committed and durable records with this value.
func (n *node) write(log *commitlog.Log, value string, count int) {
	n.t.Helper()
	var builder record.Builder
	for range count {
		builder.Reset()
		builder.Add(1, nil, []byte(value))
		_, err := log.Append(builder.Batch(), 0)
		must(n.t, err)
	}
	must(n.t, log.Sync(math.MaxInt64))
	log.RememberHighWatermark(log.End().Offset)
	n.store.Wait()
}

// checkpoint does what the timer does.
func (n *node) checkpoint() {
	n.t.Helper()
	for _, dir := range n.data {
		must(n.t, n.saveCheckpoints(dir))
	}
}

func (n *node) read(path string) string {
	n.t.Helper()
	content, err := vfs.ReadFile(n.disk, path)
	must(n.t, err)
	return string(content)
}

func (n *node) put(path, content string) {
	n.t.Helper()
	must(n.t, vfs.MkdirAll(n.disk, filepath.Dir(path)), vfs.WriteFile(n.disk, path, []byte(content)))
}

// names lists what in a directory has part in its name.
func (n *node) names(dir, part string) []string {
	n.t.Helper()
	entries, err := n.disk.ReadDir(dir)
	must(n.t, err)
	var names []string
	for _, entry := range entries {
		if strings.Contains(entry.Name(), part) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// tree describes every name and byte below dir.
func (n *node) tree(dir string) string {
	var all strings.Builder
	for _, name := range n.names(dir, "") {
		path := filepath.Join(dir, name)
		if info, _ := n.disk.Stat(path); info.IsDir() {
			all.WriteString(path + "/\n" + n.tree(path))
		} else {
			all.WriteString(path + "=" + n.read(path) + "\n")
		}
	}
	return all.String()
}

func (n *node) fail(failing vfs.Op, part string, err error) {
	n.disk.SetFault(func(op vfs.Op, path string) error {
		if op == failing && strings.Contains(path, part) {
			return err
		}
		return nil
	})
}

func (d *Dirs) Open(tp kafka.TopicPartition, id kafka.UUID, settings commitlog.Settings) (*commitlog.Log, error) {
	return d.BeginOpen(tp, id, settings)()
}
