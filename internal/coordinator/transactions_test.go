package coordinator

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/txn"
)

const tillID = "till"

// tillRig is a transaction coordinator with one shard and one producer. Markers take as long as the test likes.
type tillRig struct {
	*Transactions
	t        *testing.T
	log      *memoryLog
	producer txn.Producer
	lastID   atomic.Int64
	// offered gets the coordinator epoch of each marker, which is written once the test sends on written.
	offered chan int32
	written chan struct{}
}

func withOpenTransaction(t *testing.T, test func(*tillRig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &tillRig{t: t, log: &memoryLog{changed: make(chan struct{})}, offered: make(chan int32, 10), written: make(chan struct{})}
		r.Transactions = NewTransactions(Options{
			Config: &config.Node{Transactions: config.Transactions{MaxTimeout: time.Hour, IDExpiration: retention}},
			Codecs: record.NewCodecs(), Log: zap.NewNop(), Metrics: prometheus.NewRegistry(),
		}, r, r)
		defer r.Close()
		image, err := metadata.Empty().Apply(1, slices.Concat(newTopic("orders", 1), newTopic(kafka.TransactionStateTopic, 2))...)
		r.want(err, nil)
		r.ApplyImage(image)
		r.lead()
		r.producer, err = r.init()
		r.want(err, nil)
		r.want(r.add(), nil)
		test(r)
	})
}

func (r *tillRig) Next(context.Context) (int64, error) { return r.lastID.Add(1), nil }

func (r *tillRig) WriteMarkers(ctx context.Context, _ txn.Marker, coordinatorEpoch int32) error {
	r.offered <- coordinatorEpoch
	select {
	case <-r.written:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *tillRig) lead() {
	r.log.change(func() { r.log.epoch++ })
	r.Load(0, r.log, r.log.epoch)
}

func (r *tillRig) init() (txn.Producer, error) {
	return r.Init(r.t.Context(), txn.Init{ID: tillID, TimeoutMs: 60_000, Quoted: txn.NoProducer()})
}

func (r *tillRig) add() error {
	return r.Claim(r.t.Context(), []txn.Claim{{ID: tillID, Producer: r.producer, Partitions: []kafka.TopicPartition{{Topic: "orders"}}}})[0][0]
}

func (r *tillRig) commit() error {
	_, err := r.End(r.t.Context(), txn.End{ID: tillID, Producer: r.producer, Commit: true})
	return err
}

func (r *tillRig) want(got, want error) {
	r.t.Helper()
	if !errors.Is(got, want) {
		r.t.Fatalf("got error %v, want %v", got, want)
	}
}

func (r *tillRig) wantOffered(want ...int32) {
	r.t.Helper()
	synctest.Wait()
	var got []int32
	for len(r.offered) > 0 {
		got = append(got, <-r.offered)
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("markers were offered in the epochs %v, want %v", got, want)
	}
}

func (r *tillRig) wantPhase(want txn.Phase) {
	r.t.Helper()
	synctest.Wait()
	if got, errs := r.Describe(r.t.Context(), []string{tillID}); errs[0] != nil || got[0].Phase != want {
		r.t.Fatalf("the state is %+v (error %v), want %v", got[0], errs[0], want)
	}
}

func TestNoMarkerLeavesBeforeItsDecisionHasReplicated(t *testing.T) {
	withOpenTransaction(t, func(r *tillRig) {
		r.log.change(func() { r.log.lagging = true })
		r.want(r.commit(), kafka.CoordinatorNotAvailable)
		r.wantOffered()
		// Nor does one from a successor that has the decision only in its own log.
		r.lead()
		time.Sleep(time.Hour)
		r.wantOffered()
		r.log.change(func() { r.log.lagging = false })
		r.wantOffered(2)
		r.written <- struct{}{}
		r.wantPhase(txn.CompleteCommit)
	})
}

func TestASuccessorFinishesWhatWasPrepared(t *testing.T) {
	withOpenTransaction(t, func(r *tillRig) {
		r.want(r.commit(), nil)
		r.wantOffered(1)
		r.lead()
		r.wantOffered(2)
		r.wantPhase(txn.PrepareCommit)
		if ongoing, completing := r.count(); ongoing != 0 || completing != 1 {
			t.Errorf("%v are open and %v completing", ongoing, completing)
		}
		r.written <- struct{}{}
		r.wantPhase(txn.CompleteCommit)
		r.lead()
		r.wantOffered()
	})
}

func TestARequestWaitsForTheTransactionBeforeIt(t *testing.T) {
	const delay = 100 * time.Millisecond
	for name, test := range map[string]struct {
		meanwhile func(*tillRig)
		took      time.Duration
		want      error
	}{
		"the markers are written": {func(r *tillRig) { r.written <- struct{}{} }, delay, nil},
		"the coordinator moves":   {func(r *tillRig) { r.Drop(0) }, delay, kafka.NotCoordinator},
		"nothing happens":         {func(*tillRig) {}, maxTransactionWait, kafka.ConcurrentTransactions},
	} {
		withOpenTransaction(t, func(r *tillRig) {
			r.want(r.commit(), nil)
			began := time.Now()
			time.AfterFunc(delay, func() { test.meanwhile(r) })
			if err := r.add(); !errors.Is(err, test.want) || time.Since(began) != test.took {
				t.Errorf("%s: got %v after %v, want %v after %v", name, err, time.Since(began), test.want, test.took)
			}
		})
	}
}

func TestANewInstanceIsAnsweredOnceTheAbortIsWritten(t *testing.T) {
	withOpenTransaction(t, func(r *tillRig) {
		time.AfterFunc(time.Millisecond, func() { r.written <- struct{}{} })
		if got, err := r.init(); err != nil || got != (txn.Producer{ID: r.producer.ID, Epoch: 2}) {
			t.Errorf("got %+v and %v, want epoch 2", got, err)
		}
		r.wantOffered(1)
		r.want(r.add(), kafka.ProducerFenced)
	})
}

func TestATransactionTimesOutOnItsOwn(t *testing.T) {
	withOpenTransaction(t, func(r *tillRig) {
		time.Sleep(time.Minute - time.Millisecond)
		r.wantOffered()
		time.Sleep(time.Millisecond)
		r.wantOffered(1)
		r.want(r.commit(), kafka.ProducerFenced)
	})
}

func TestAFailedWriteOfADecisionDoesNotSoundFinal(t *testing.T) {
	for failure, want := range map[error]error{kafka.NotEnoughReplicas: kafka.CoordinatorNotAvailable, errors.New("disk"): kafka.NotCoordinator} {
		withOpenTransaction(t, func(r *tillRig) {
			r.log.change(func() { r.log.appendError = failure })
			r.want(r.commit(), want)
			r.wantOffered()
			r.log.change(func() { r.log.appendError = nil })
			r.want(r.commit(), nil)
			r.wantOffered(1)
		})
	}
}
