package group

import (
	"bytes"
	"errors"
	"iter"
	"maps"
	"math/rand/v2"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/record"
)

const (
	testGroup        = "billing"
	sessionTimeout   = 10 * time.Second
	rebalanceTimeout = 30 * time.Second
)

// failer is what *testing.T and *rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

type catalog map[string]*metadata.Topic

func (c catalog) Topic(name string) *metadata.Topic { return c[name] }

func (c catalog) TopicByID(id kafka.UUID) *metadata.Topic {
	for _, topic := range c {
		if topic.ID == id {
			return topic
		}
	}
	return nil
}

func (c catalog) Topics() iter.Seq[*metadata.Topic] { return maps.Values(c) }

// Version relies on ids that only rise, and on topics that only grow.
func (c catalog) Version() (version uint64) {
	for _, topic := range c {
		version += uint64(topic.ID[0])<<40 + 1<<24 + uint64(len(topic.Partitions))
	}
	return version
}

// harness is a State with its clock, its topics and its Sink.
type harness struct {
	*State
	t           failer
	now         time.Time
	settings    Settings
	timing      Timing
	memoryLimit int64
	catalog     catalog
	lastID      byte
	codecs      *record.Codecs
	log         []record.Record
	batches     int
	batchLimit  int
	// refusal makes Append fail.
	refusal    error
	lastTicket uint64
	replies    map[uint64]Reply
	rebalances []Rebalance
	expiries   []Expiry
}

func newHarness(t failer, adjust ...func(*Settings)) *harness {
	h := &harness{
		t: t, now: time.UnixMilli(1_700_000_000_000), catalog: catalog{}, codecs: record.NewCodecs(),
		batchLimit: 1 << 20, memoryLimit: 64 << 20, replies: map[uint64]Reply{},
		settings: Settings{MinSessionTimeout: time.Second, MaxSessionTimeout: time.Hour, MaxMembers: 100, MaxOffsetMetadataChars: 8},
		timing:   Timing{SessionTimeout: sessionTimeout, HeartbeatInterval: time.Second},
	}
	h.settings.Consumer = ConsumerSettings{
		MaxMembers: 100, Assignors: []string{"uniform", "range"}, RegexRefreshInterval: time.Minute, Upgrade: true, Downgrade: true,
	}
	for _, change := range adjust {
		change(&h.settings)
	}
	h.createTopic("orders", 3)
	h.createTopic("refunds", 3)
	h.restart()
	return h
}

func (h *harness) createTopic(name string, partitions int) {
	h.lastID++
	h.catalog[name] = &metadata.Topic{Name: name, ID: kafka.UUID{h.lastID}, Partitions: make([]metadata.Partition, partitions)}
}

func (h *harness) Append(batch record.Batch) error {
	if h.refusal != nil {
		return h.refusal
	}
	if len(batch) > h.batchLimit {
		return kafka.MessageTooLarge
	}
	h.batches++
	return h.codecs.Each(bytes.Clone(batch), func(r record.Record) bool {
		h.log = append(h.log, record.Record{Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)})
		return true
	})
}

func (h *harness) BatchLimits() (safe, most int) { return h.batchLimit, h.batchLimit }

func (h *harness) Answer(ticket uint64, reply Reply) {
	if _, twice := h.replies[ticket]; twice || ticket == 0 {
		h.t.Fatalf("ticket %d was answered when it should not be: %+v", ticket, reply)
	}
	h.replies[ticket] = reply
}

// replayed gives a State built from the log, and not started.
func (h *harness) replayed() *State { return h.replayedFrom(h.log) }

func (h *harness) replayedFrom(log []record.Record) *State {
	s := NewState(Options{
		Settings: h.settings, Topics: h.catalog, Sink: h, Memory: NewMemory(h.memoryLimit),
		Random:     rand.NewChaCha8([32]byte{byte(h.lastTicket), byte(h.lastTicket >> 8)}),
		Timing:     func(string) Timing { return h.timing },
		Rebalanced: func(r Rebalance) { h.rebalances = append(h.rebalances, r) },
		Expired:    func(e Expiry) { h.expiries = append(h.expiries, e) },
	})
	for _, r := range log {
		key, value := bytes.Clone(r.Key), bytes.Clone(r.Value)
		if understood, err := s.Replay(key, value); !understood || err != nil {
			h.t.Fatalf("Replay(%x, %x) = %v, %v", r.Key, r.Value, understood, err)
		}
		clear(key)
		clear(value)
	}
	return s
}

func (h *harness) restart() {
	h.State = h.replayed()
	h.Start(h.now)
}

// pass moves the clock, stopping at each deadline as a timer would.
func (h *harness) pass(d time.Duration) {
	until := h.now.Add(d)
	for due := h.NextDeadline(); reached(due, until); due = h.NextDeadline() {
		if due.After(h.now) {
			h.now = due
		}
		h.Expire(h.now)
	}
	h.now = until
}

type joinOption func(*Join)

func static(instance string) joinOption { return func(j *Join) { j.InstanceID = &instance } }

func takingIDFirst(j *Join) { j.CanTakeIDFirst = true }

func offering(names ...string) joinOption {
	return func(j *Join) {
		j.Protocols = nil
		for _, name := range names {
			j.Protocols = append(j.Protocols, Protocol{Name: name, Metadata: []byte("for " + name)})
		}
	}
}

func subscribing(topic string) joinOption {
	return func(j *Join) {
		j.Protocols = []Protocol{{Name: "range", Metadata: append([]byte{0, 1, 0, 0, 0, 1, 0, byte(len(topic))}, topic...)}}
	}
}

func (h *harness) join(memberID string, options ...joinOption) (ticket uint64) {
	j := &Join{
		Group: testGroup, Identity: Identity{MemberID: memberID}, ClientID: "app", ClientHost: "/127.0.0.1",
		SessionTimeout: sessionTimeout, RebalanceTimeout: rebalanceTimeout, ProtocolType: "consumer",
	}
	offering("range")(j)
	for _, option := range options {
		option(j)
	}
	h.lastTicket++
	h.Join(h.now, h.lastTicket, j)
	return h.lastTicket
}

func (h *harness) sync(memberID string, generation int32, assignments map[string][]byte) (ticket uint64) {
	h.lastTicket++
	h.Sync(h.now, h.lastTicket, &Sync{Group: testGroup, Identity: Identity{MemberID: memberID}, Generation: generation, Assignments: assignments})
	return h.lastTicket
}

func (h *harness) heartbeat(memberID string, generation int32) error {
	return h.Heartbeat(h.now, testGroup, Identity{MemberID: memberID}, generation)
}

func (h *harness) leave(who Identity) kafka.ErrorCode {
	leavers := []Leaver{{Identity: who}}
	h.Leave(h.now, testGroup, leavers)
	return leavers[0].Code
}

func offsetAt(topic string, partition int32, offset int64) PartitionOffset {
	return PartitionOffset{
		TopicPartition: kafka.TopicPartition{Topic: topic, Partition: partition},
		Offset:         Offset{Offset: offset, LeaderEpoch: kafka.NoEpoch, CommitTimeMs: kafka.NoTimestamp},
	}
}

func (h *harness) commit(memberID string, generation int32, offsets ...PartitionOffset) error {
	return h.Commit(h.now, &Commit{Group: testGroup, Identity: Identity{MemberID: memberID}, Generation: generation, RetentionMs: -1, Offsets: offsets})
}

// committed gives all of the test group's offsets, by partition name.
func (h *harness) committed() map[string]int64 {
	fetch := Fetch{Group: testGroup, All: true}
	h.wantError(h.Fetch(&fetch), nil)
	offsets := map[string]int64{}
	for _, o := range fetch.Offsets {
		offsets[o.String()] = o.Offset.Offset
	}
	return offsets
}

// stablePair forms generation 2 of two members, each assigned its role's name.
func (h *harness) stablePair(forLeader, forFollower []joinOption) (leader, follower string) {
	h.t.Helper()
	leader = h.reply(h.join("", forLeader...), nil).MemberID
	second := h.join("", forFollower...)
	h.reply(h.join(leader, forLeader...), nil)
	follower = h.reply(second, nil).MemberID
	h.reply(h.sync(leader, 2, map[string][]byte{leader: []byte("leader"), follower: []byte("follower")}), nil)
	h.reply(h.sync(follower, 2, nil), nil)
	return leader, follower
}

// reply gives a ticket's answer, which must be there and have the wanted error.
func (h *harness) reply(ticket uint64, want error) Reply {
	h.t.Helper()
	reply, answered := h.replies[ticket]
	if !answered {
		h.t.Fatalf("ticket %d is still held", ticket)
	}
	h.wantError(reply.Err, want)
	return reply
}

func (h *harness) wantHeld(ticket uint64) {
	h.t.Helper()
	if reply, answered := h.replies[ticket]; answered {
		h.t.Fatalf("ticket %d is not held, but got %+v", ticket, reply)
	}
}

func (h *harness) wantError(got, want error) {
	h.t.Helper()
	if !errors.Is(got, want) {
		h.t.Fatalf("got error %v, want %v", got, want)
	}
}

func (h *harness) wantGroup(phase Phase, members int) {
	h.t.Helper()
	if g := h.Describe(testGroup); g.Phase != phase || len(g.Members) != members {
		h.t.Fatalf("the group is %s with %d members, want %s with %d", g.Phase, len(g.Members), phase, members)
	}
}

func (h *harness) wantEqual(got, want any) {
	h.t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		h.t.Fatalf("mismatch (-want +got):\n%s", diff)
	}
}
