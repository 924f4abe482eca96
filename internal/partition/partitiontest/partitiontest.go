// Package partitiontest gives tests a real partition manager on a memory disk,
// with the test in the controller's seat.
package partitiontest

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/logdir"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// Self is the id of the broker under test.
const Self = 1

// Host is a broker's partitions and the image that they follow.
type Host struct {
	*partition.Manager
	Config *config.Node
	Disk   *vfs.Mem
	t      testing.TB
	image  *metadata.Image
}

// New returns a host with no topics, which closes when the test ends.
func New(t testing.TB) *Host { return NewAs(t, Self) }

// NewAs is New for a broker with another id.
func NewAs(t testing.TB, id int32) *Host {
	t.Helper()
	h := &Host{Disk: vfs.NewMem(), t: t, image: metadata.Empty()}
	settings, err := config.Load(nil, []string{"log.dirs=/data", fmt.Sprint("node.id=", id)})
	h.must(err)
	h.Config = settings
	codecs := record.NewCodecs()
	dirs, err := logdir.Lock(logdir.Options{
		Disk: h.Disk, Paths: settings.LogDirs, NodeID: id, Codecs: codecs,
		Log: zap.NewNop(), Metrics: prometheus.NewRegistry(), Fatal: func(error) {},
	})
	h.must(err)
	h.must(dirs.Claim(h.newID().String()))
	h.Manager = partition.NewManager(settings, dirs, codecs, zap.NewNop())
	t.Cleanup(func() {
		h.Close()
		_ = dirs.Close(kafka.NoEpoch) // tests break the disk on purpose
	})
	return h
}

// Commit applies one entry of metadata records, and returns the partitions that it may have changed.
func (h *Host) Commit(records ...metadata.Record) []*partition.Partition {
	h.t.Helper()
	var err error
	h.image, err = h.image.Apply(h.image.Index()+1, records...)
	h.must(err)
	changed, err := h.Apply(h.image)
	h.must(err)
	return changed
}

// Image is the last one applied.
func (h *Host) Image() *metadata.Image { return h.image }

// Create adds a topic that this broker leads alone. settings holds keys and values in turn.
func (h *Host) Create(name string, partitions int32, settings ...string) kafka.UUID {
	h.t.Helper()
	id := h.newID()
	records := []metadata.Record{&metadata.CreateTopic{ID: id, Name: name}}
	for ; len(settings) > 0; settings = settings[2:] {
		records = append(records, &metadata.SetConfig{Scope: metadata.TopicScope, TopicID: id, Key: settings[0], Value: settings[1]})
	}
	for index := range partitions {
		records = append(records, &metadata.SetPartition{TopicID: id, Index: index, State: Alone(0)})
	}
	h.Commit(records...)
	return id
}

// BrokerEpoch is that of every broker that Register adds.
const BrokerEpoch = 7

// Register adds an active broker in each rack, with ids from 1 and an address
// made of "broker-", the id and ":9092".
func (h *Host) Register(racks ...string) {
	h.t.Helper()
	for i, rack := range racks {
		endpoint := metadata.Endpoint{Listener: "PLAINTEXT", Host: fmt.Sprint("broker-", i+1), Port: 9092}
		h.Commit(&metadata.Broker{ID: int32(i + 1), Epoch: BrokerEpoch, Rack: rack, Endpoints: []metadata.Endpoint{endpoint}})
	}
}

// Alone is the state of a partition whose only replica and leader is this broker.
func Alone(epoch int32) metadata.Partition {
	return metadata.Partition{Replicas: []int32{Self}, ISR: []int32{Self}, Leader: Self, LeaderEpoch: epoch}
}

// Get returns a hosted partition.
func (h *Host) Get(topic string, index int32) *partition.Partition {
	h.t.Helper()
	p, err := h.ByName(topic, index)
	h.must(err)
	return p
}

// Write appends one batch with a record of the given size.
func (h *Host) Write(topic string, index int32, valueBytes int) partition.Receipt {
	h.t.Helper()
	receipt, err := h.Get(topic, index).Append(partition.Write{Records: Batch(valueBytes)})
	h.must(err)
	return receipt
}

// Batch builds a batch with one record of the given size.
func Batch(valueBytes int) record.Batch {
	var builder record.Builder
	builder.Reset()
	builder.Add(1000, nil, make([]byte, valueBytes))
	return builder.Batch()
}

func (h *Host) newID() kafka.UUID {
	id, err := kafka.NewUUID(rand.Reader)
	h.must(err)
	return id
}

func (h *Host) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}
