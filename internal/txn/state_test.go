package txn

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

const (
	testID     = "till"
	timeoutMs  = 1000
	expiration = time.Hour
	batchLimit = 4096
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

type storedRecord struct{ key, value []byte }

// world is a State with a log in memory, a clock, and the markers that it has asked for.
type world struct {
	*State
	t        failer
	now      time.Time
	log      []storedRecord
	refusing bool
	owed     map[string]Marker
	lastID   int64
	timeouts int
}

func newWorld(t failer) *world {
	w := &world{t: t, now: time.UnixMilli(1 << 40), lastID: 100}
	w.failOver()
	return w
}

func (w *world) Append(batch record.Batch) error {
	if w.refusing {
		return kafka.CoordinatorNotAvailable
	}
	if len(batch) > batchLimit {
		return kafka.MessageTooLarge
	}
	return record.NewCodecs().Each(batch, func(r record.Record) bool {
		w.log = append(w.log, storedRecord{bytes.Clone(r.Key), bytes.Clone(r.Value)})
		return true
	})
}

func (w *world) BatchLimits() (safe, most int) { return batchLimit, batchLimit }
func (w *world) Completed(string, bool)        {}
func (w *world) TimedOut(string, Transaction)  { w.timeouts++ }

func (w *world) Prepared(id string, marker Marker) {
	if _, twice := w.owed[id]; twice {
		w.t.Fatalf("%s was prepared while its markers were owed", id)
	}
	w.owed[id] = marker
}

func (w *world) replayed() *State {
	state := NewState(w, expiration)
	for _, r := range w.log {
		if understood, err := state.Replay(r.key, r.value); !understood || err != nil {
			w.t.Fatalf("replay: understood %t, error %v", understood, err)
		}
	}
	return state
}

// failOver forgets all that is not in the log.
func (w *world) failOver() {
	w.State, w.owed = w.replayed(), map[string]Marker{}
	w.Start(w.now)
}

// seed stores an idle id at an epoch.
func (w *world) seed(id string, epoch int16) Producer {
	w.lastID++
	t := &Transaction{
		Producer: Producer{w.lastID, epoch}, TimeoutMs: timeoutMs,
		previousID: kafka.NoProducerID, nextID: kafka.NoProducerID, retryEpoch: kafka.NoProducerEpoch,
	}
	w.want(w.store(w.now, id, t), nil)
	return t.Producer
}

func (w *world) withProducerID(operation func(unusedID int64) (Producer, error)) (Producer, error) {
	p, err := operation(kafka.NoProducerID)
	if errors.Is(err, ErrNeedsProducerID) {
		w.lastID++
		return operation(w.lastID)
	}
	return p, err
}

func (w *world) init(id string, quoted Producer) (Producer, error) {
	return w.withProducerID(func(unusedID int64) (Producer, error) {
		return w.Init(w.now, Init{ID: id, TimeoutMs: timeoutMs, Quoted: quoted}, unusedID)
	})
}

func (w *world) end(request End) (Producer, error) {
	return w.withProducerID(func(unusedID int64) (Producer, error) { return w.End(w.now, request, unusedID) })
}

func (w *world) add(id string, p Producer, partition int32) error {
	_, err := w.Claim(w.now, Claim{ID: id, Producer: p, Partitions: []kafka.TopicPartition{{Topic: "orders", Partition: partition}}})
	return err
}

func (w *world) mark(id string) {
	if _, owed := w.owed[id]; owed {
		delete(w.owed, id)
		w.Marked(w.now, id)
	}
}

// pass moves the clock, and calls Expire only when NextDeadline asks for it.
func (w *world) pass(span time.Duration) {
	w.now = w.now.Add(span)
	for due := w.NextDeadline(); !due.IsZero() && !due.After(w.now); due = w.NextDeadline() {
		w.Expire(w.now)
	}
}

func (w *world) want(got, want error) {
	w.t.Helper()
	if !errors.Is(got, want) {
		w.t.Fatalf("got error %v, want %v", got, want)
	}
}

func (w *world) wantPhase(want Phase) {
	w.t.Helper()
	if got, err := w.Describe(testID); err != nil || got.Phase != want {
		w.t.Fatalf("the state is %+v (error %v), want %v", got, err, want)
	}
}

func contents(s *State) map[string]Transaction { return maps.Collect(s.All) }

func TestTheTimeoutRunsFromTheFirstPartition(t *testing.T) {
	w := newWorld(t)
	p := w.seed(testID, 0)
	w.pass(time.Minute)
	w.want(w.add(testID, p, 0), nil)
	w.pass((timeoutMs - 1) * time.Millisecond)
	w.want(w.add(testID, p, 1), nil)
	w.failOver()
	w.pass(time.Millisecond)
	want := Marker{Producer: Producer{p.ID, 1}, Protocol: Version2, Partitions: []kafka.TopicPartition{{Topic: "orders"}, {Topic: "orders", Partition: 1}}}
	if got := w.owed[testID]; !reflect.DeepEqual(got, want) || w.timeouts != 1 {
		t.Fatalf("after %d time-outs the marker is %+v, want %+v", w.timeouts, got, want)
	}
}

func TestAProducerGoesOnAfterTimingOutInItsLastEpoch(t *testing.T) {
	for name, resume := range map[string]func(*world, Producer) (Producer, error){
		"InitProducerId": func(w *world, p Producer) (Producer, error) { return w.init(testID, p) },
		"EndTxn": func(w *world, p Producer) (Producer, error) {
			return w.end(End{ID: testID, Producer: p, Protocol: Version2})
		},
	} {
		w := newWorld(t)
		old := w.seed(testID, lastEpoch)
		w.want(w.add(testID, old, 0), nil)
		w.pass(time.Minute)
		_, err := resume(w, old)
		w.want(err, kafka.ConcurrentTransactions)
		w.mark(testID)
		w.want(w.add(testID, Producer{old.ID, lastEpoch + 1}, 0), kafka.ProducerFenced)
		for range 2 {
			w.failOver()
			if got, err := resume(w, old); err != nil || got != (Producer{ID: old.ID + 1}) {
				t.Errorf("%s gave %+v and %v, want the first epoch of the next id", name, got, err)
			}
		}
	}
}

func TestAFencedProducerCannotTakeTheEpochOfItsAbort(t *testing.T) {
	w := newWorld(t)
	zombie := w.seed(testID, 0)
	w.want(w.add(testID, zombie, 0), nil)
	_, err := w.init(testID, NoProducer())
	w.want(err, kafka.ConcurrentTransactions)
	w.mark(testID)
	w.failOver()
	_, err = w.init(testID, zombie)
	w.want(err, kafka.ProducerFenced)
	_, err = w.end(End{ID: testID, Producer: zombie, Protocol: Version2})
	w.want(err, kafka.ProducerFenced)
}

func TestATransactionThatCouldBeginHasRoomToEnd(t *testing.T) {
	w := newWorld(t)
	p := w.seed(testID, lastEpoch)
	var partitions int32
	for w.add(testID, p, partitions) == nil {
		partitions++
	}
	if err := w.add(testID, p, partitions); !strings.Contains(err.Error(), "max.message.bytes") {
		t.Errorf("the refusal does not name its cause: %v", err)
	}
	_, err := w.end(End{ID: testID, Producer: p, Commit: true, Protocol: Version2})
	w.want(err, nil)
	if got := len(w.owed[testID].Partitions); got != int(partitions) {
		t.Errorf("%d partitions get a marker, want %d", got, partitions)
	}
}

func TestRefusedRecordsAreWrittenLater(t *testing.T) {
	w := newWorld(t)
	w.want(w.add(testID, w.seed(testID, 0), 0), nil)
	for _, step := range []struct {
		cause         func()
		before, after Phase
	}{
		{func() { w.pass(time.Minute) }, Ongoing, PrepareAbort},
		{func() { w.mark(testID) }, PrepareAbort, CompleteAbort},
	} {
		w.refusing = true
		step.cause()
		w.wantPhase(step.before)
		w.refusing = false
		w.pass(retryDelay)
		w.wantPhase(step.after)
	}
}

func TestIdleIDsExpireInSteps(t *testing.T) {
	w := newWorld(t)
	for i := range maxExpiredAtOnce + 1 {
		w.seed(fmt.Sprint(i), 0)
	}
	w.pass(expiration - time.Millisecond)
	w.Expire(w.now.Add(time.Millisecond))
	if left := len(w.entries); left != 1 {
		t.Fatalf("one step left %d ids, want 1", left)
	}
	w.pass(time.Millisecond)
	if live, stored := len(w.entries), len(w.replayed().entries); live+stored > 0 {
		t.Errorf("%d ids are live and %d stored", live, stored)
	}
}

func TestIDsThatCannotBeStoredAreRefused(t *testing.T) {
	w := newWorld(t)
	for _, id := range []string{"", strings.Repeat("x", 1<<15)} {
		_, err := w.init(id, NoProducer())
		w.want(err, kafka.InvalidRequest)
	}
}

func TestAZombieIsRefusedWithoutWaitingForMarkers(t *testing.T) {
	for _, epoch := range []int16{0, lastEpoch - 1} {
		w := newWorld(t)
		zombie := w.seed(testID, epoch)
		heir, err := w.init(testID, NoProducer())
		w.want(err, nil)
		w.want(w.add(testID, heir, 0), nil)
		next, err := w.end(End{ID: testID, Producer: heir, Commit: true, Protocol: Version2})
		w.want(err, nil)
		w.wantPhase(PrepareCommit)

		w.want(w.add(testID, heir, 0), kafka.ProducerFenced)
		for p, want := range map[Producer]error{
			zombie: kafka.ProducerFenced, {ID: 1}: kafka.InvalidProducerIDMapping, next: kafka.ConcurrentTransactions,
		} {
			w.want(w.add(testID, p, 0), want)
			_, err = w.end(End{ID: testID, Producer: p, Protocol: Version2})
			w.want(err, want)
		}
	}
}
