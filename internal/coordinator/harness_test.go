package coordinator

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/record"
)

const (
	testGroup      = "billing"
	commitTimeout  = 2 * time.Second
	sessionTimeout = 10 * time.Second
	batchLimit     = 16 << 10
	retention      = 24 * time.Hour
	checkInterval  = 10 * time.Minute
)

// memoryLog is a partition whose replication and faults a test controls.
type memoryLog struct {
	mu            sync.Mutex
	batches       []record.Batch
	end, safe     int64
	epoch         int32
	lagging       bool
	forgetful     bool
	replayBlocked bool
	replayError   error
	replays       int
	appendError   error
	// changed is closed and replaced by change.
	changed chan struct{}
}

func (l *memoryLog) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
	if !l.lagging {
		l.safe = l.end
	}
	close(l.changed)
	l.changed = make(chan struct{})
}

// await waits until done, which runs under the lock, holds.
func (l *memoryLog) await(ctx context.Context, done func() bool) error {
	for {
		l.mu.Lock()
		finished, changed := done(), l.changed
		l.mu.Unlock()
		if finished {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return kafka.RequestTimedOut
		}
	}
}

func (l *memoryLog) Name() kafka.TopicPartition {
	return kafka.TopicPartition{Topic: kafka.OffsetsTopic}
}
func (l *memoryLog) MaxBatchBytes() int { return batchLimit }

func (l *memoryLog) AppendInternal(batch record.Batch, epoch int32) (int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case epoch != l.epoch:
		return 0, kafka.NotLeaderOrFollower
	case l.appendError != nil:
		return 0, l.appendError
	case !l.forgetful:
		l.batches = append(l.batches, bytes.Clone(batch))
	}
	if l.end += int64(batch.Count()); !l.lagging {
		l.safe = l.end
	}
	return l.end, nil
}

func (l *memoryLog) Replicated(end int64, epoch int32) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if epoch != l.epoch {
		return false, kafka.NotLeaderOrFollower
	}
	return l.safe >= end, nil
}

func (l *memoryLog) AwaitReplicated(ctx context.Context, end int64, epoch int32) error {
	if err := l.await(ctx, func() bool { return l.safe >= end || l.epoch != epoch }); err != nil {
		return err
	}
	_, err := l.Replicated(end, epoch)
	return err
}

func (l *memoryLog) Replay(ctx context.Context, visit func(record.Batch) error) (int64, error) {
	if err := l.await(ctx, func() bool { return !l.replayBlocked }); err != nil {
		return 0, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.replays++
	for _, batch := range l.batches {
		if err := visit(batch); err != nil {
			return 0, err
		}
	}
	return l.end, l.replayError
}

// harness is a coordinator whose offsets topic has one partition.
type harness struct {
	*Groups
	t       testing.TB
	log     *memoryLog
	image   *metadata.Image
	lines   *observer.ObservedLogs
	metrics *prometheus.Registry
}

// newHarness leaves it to the test to call lead.
func newHarness(t testing.TB, codec kafka.Codec) *harness {
	core, lines := observer.New(zap.InfoLevel)
	h := &harness{t: t, log: &memoryLog{changed: make(chan struct{})}, image: metadata.Empty(), lines: lines, metrics: prometheus.NewRegistry()}
	h.Groups = NewGroups(Options{
		Config: &config.Node{
			GroupMaxSessionTimeout: time.Hour, GroupMaxSize: 10, GroupMembersMaxBytes: 1 << 20, OffsetMetadataMaxBytes: 4096,
			OffsetsCommitTimeout: commitTimeout, OffsetsTopicCodec: codec,
			ConsumerGroups:   config.ConsumerGroups{MaxMembers: 10, Assignors: []string{"uniform"}},
			OffsetsRetention: retention, OffsetsRetentionCheckInterval: checkInterval,
		},
		Codecs: record.NewCodecs(), Log: zap.New(core), Metrics: h.metrics,
	})
	t.Cleanup(h.Close)
	h.apply(newTopic("orders", 2)...)
	return h
}

func newTopic(name string, id byte) []metadata.Record {
	return []metadata.Record{&metadata.CreateTopic{ID: kafka.UUID{id}, Name: name}, &metadata.SetPartition{TopicID: kafka.UUID{id}}}
}

func (h *harness) apply(records ...metadata.Record) {
	h.t.Helper()
	next, err := h.image.Apply(h.image.Index()+1, records...)
	h.want(err, nil)
	h.ApplyImage(h.image, next)
	h.image = next
}

// lead makes the coordinator the log's leader in a new epoch, in an image with these changes.
func (h *harness) lead(records ...metadata.Record) {
	h.log.change(func() { h.log.epoch++ })
	h.Drop(0)
	h.Load(0, h.log, h.log.epoch)
	if h.image.Topic(kafka.OffsetsTopic) == nil {
		records = append(records, newTopic(kafka.OffsetsTopic, 1)...)
	}
	h.apply(records...)
}

func (h *harness) want(got, want error) {
	h.t.Helper()
	if !errors.Is(got, want) {
		h.t.Fatalf("got error %v, want %v", got, want)
	}
}

func commitOf(topic string, offset int64) *group.Commit {
	return &group.Commit{Group: testGroup, Generation: -1, RetentionMs: -1, Offsets: []group.PartitionOffset{
		{TopicPartition: kafka.TopicPartition{Topic: topic}, Offset: group.Offset{Offset: offset}},
	}}
}

func (h *harness) commit(offset int64) error {
	return h.Commit(h.t.Context(), commitOf("orders", offset))
}

func (h *harness) fetch(topic string) (int64, error) {
	fetches := []group.Fetch{{Group: testGroup, Offsets: commitOf(topic, 0).Offsets}}
	err := h.Fetch(h.t.Context(), fetches)[0]
	return fetches[0].Offsets[0].Offset.Offset, err
}

func (h *harness) wantOffset(topic string, want int64) {
	h.t.Helper()
	if got, err := h.fetch(topic); got != want || err != nil {
		h.t.Fatalf("the offset is %d (error %v), want %d", got, err, want)
	}
}

func (h *harness) join(ctx context.Context, memberID string) group.Reply {
	return h.Join(ctx, &group.Join{
		Group: testGroup, Identity: group.Identity{MemberID: memberID}, SessionTimeout: sessionTimeout, RebalanceTimeout: time.Minute,
		ProtocolType: "consumer", Protocols: []group.Protocol{{Name: "range"}},
	})
}

func (h *harness) assign(joined group.Reply, assignment []byte) group.Reply {
	return h.Sync(h.t.Context(), &group.Sync{
		Group: testGroup, Identity: group.Identity{MemberID: joined.MemberID}, Generation: joined.Generation,
		Assignments: map[string][]byte{joined.MemberID: assignment},
	})
}

func (h *harness) wantPhase(want group.Phase) {
	h.t.Helper()
	if got, errs := h.Describe(h.t.Context(), []string{testGroup}); errs[0] != nil || got[0].Phase != want {
		h.t.Fatalf("the group is %+v (error %v), want %s", got[0], errs[0], want)
	}
}

func (h *harness) metricValues() map[string]float64 {
	families, err := h.metrics.Gather()
	h.want(err, nil)
	values := map[string]float64{}
	for _, family := range families {
		values[family.GetName()] = family.Metric[0].GetCounter().GetValue() + family.Metric[0].GetGauge().GetValue()
	}
	return values
}
