package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

const (
	// journalTopic has each transfer's debit in partition 0, and its credit in partition 1.
	journalTopic = "journal"
	// balancesTopic is compacted.
	balancesTopic = "balances"

	accountsPerTeller = 3
)

// outcome is what a teller knows of an attempt at a transfer.
type outcome int

const (
	notCommitted outcome = iota // it asked for no commit while it had the right to
	inDoubt
	committed
)

// transfers has two tellers move money in transactions, one in each protocol.
// Each works through numbered orders, and keeps its place as a group's offset in
// the same transaction. They abort, leave transactions to time out, and are
// replaced halfway by a successor, beside whom they go on as zombies.
type transfers struct {
	*run
	crew, readers *crew
	journal       []kafka.TopicPartition
	balances      kafka.TopicPartition
	tellers       []*teller
	auditor       *reader
}

// teller is one transactional id, through all its instances.
type teller struct {
	*transfers
	name    string
	version int16
	host    host
	rng     *rand.Rand

	mu sync.Mutex
	// attempts is by label, which is the key of both entries in the journal.
	attempts map[string]outcome
	// The orders below done were committed, and those below mayBeDone may have been.
	done, mayBeDone int64
	lastCommit      time.Time
}

func (w *transfers) start(r *run) {
	w.run, w.crew, w.readers = r, r.newCrew(), r.newCrew()
	rng := random(r.seed, "transfers")
	r.ledger.allowCompaction(balancesTopic)
	w.journal = r.create(r.newTopic(journalTopic, 2))
	w.balances = r.create(r.newTopic(balancesTopic, 1, "cleanup.policy", "compact", "segment.ms", "2000",
		"delete.retention.ms", oneOf(rng, "0", "1000"), "min.cleanable.dirty.ratio", "0.2"))[0]
	r.createTransactionState()

	w.auditor = newReader(r, "auditor")
	client := r.client("auditor", kgo.ConsumeTopics(journalTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.Rack(oneOf(rng, "", rackOf(oneOf(rng, r.brokerNodes()...).id))), kgo.RecheckPreferredReplicaInterval(3*time.Second))
	r.mustAlter(client, kafka.TransactionStateTopic, "segment.ms", "3000", "min.cleanable.dirty.ratio", "0.3")
	w.readers.add(func(ctx context.Context) {
		for pause(ctx, 300*time.Millisecond) {
			w.auditor.take(client.PollFetches(ctx))
		}
	})
	for _, version := range []int16{1, 2} {
		name := fmt.Sprint("teller", version)
		t := &teller{transfers: w, name: name, version: version, host: r.host(name), rng: random(r.seed, name), attempts: map[string]outcome{}}
		r.clientHosts = append(r.clientHosts, t.host)
		w.tellers = append(w.tellers, t)
		w.crew.add(t.work)
	}
	r.partitions = append(r.partitions, w.journal[0], transactionState())
}

func (t *teller) work(ctx context.Context) {
	var zombie func(context.Context)
	for ctx.Err() == nil {
		instance := t.newTransactor(t.host, t.name, t.version)
		order, err := t.takeOver(ctx, instance)
		if err == nil && zombie != nil {
			t.crew.add(zombie)
			zombie = nil
		}
		for err == nil && pause(ctx, between(t.rng, 0, time.Second)) {
			order, err = t.attempt(ctx, instance, order)
		}
		if left, abandoned := errors.AsType[*abandonment](err); abandoned {
			zombie = func(ctx context.Context) { t.haunt(ctx, instance, left) }
		} else if err != nil {
			t.judge(instance, err)
		}
		instance.hangUp()
	}
}

// takeOver fences the earlier instances, and finds the next order.
func (t *teller) takeOver(ctx context.Context, instance *transactor) (order int64, err error) {
	if err = instance.init(ctx); err == nil {
		order, err = instance.position(ctx, journalTopic)
	}
	if err != nil {
		return 0, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.notef(t.name, "is producer %d in epoch %d, at order %d", instance.producerID, instance.epoch, order)
	if order < t.done || order > t.mayBeDone {
		t.failf(transactionsAreAtomic, "%s's offset is %d, where it has committed %d orders and tried to commit %d", t.name, order, t.done, t.mayBeDone)
	}
	t.done, t.mayBeDone = order, order
	return order, nil
}

// judge allows the errors with which a time-out or a stray InitProducerId ends a transaction.
func (t *teller) judge(instance *transactor, err error) {
	t.notef(t.name, "gives up epoch %d: %v", instance.epoch, err)
	if !slices.Contains([]error{errGaveUp, kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidTxnState, kerr.TransactionAbortable}, err) {
		t.failf(clientsStayWell, "%s in epoch %d: %v", t.name, instance.epoch, err)
	}
}

// abandonment is the rest of a transaction that its instance has walked away from.
type abandonment struct {
	label string
	order int64
}

func (*abandonment) Error() string { return "abandoned" }

func (t *teller) note(label string, o outcome, order int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.attempts[label] = o; o == inDoubt {
		t.mayBeDone = order + 1
	} else if o == committed {
		t.done, t.lastCommit = order+1, time.Now()
	}
}

// attempt runs one transaction, and returns the order to go on with.
func (t *teller) attempt(ctx context.Context, instance *transactor, order int64) (next int64, err error) {
	label := fmt.Sprint(t.name, "/", len(t.attempts))
	t.note(label, notCommitted, order)
	entry := batch.Record{Key: []byte(label), Value: strconv.AppendInt(nil, order, 10)}
	steps := []func() error{
		func() error { return instance.write(ctx, t.journal[0], entry) },
		func() error { return instance.write(ctx, t.journal[1], entry) },
		func() error { return instance.write(ctx, t.balances, t.balancesAfter(order, label)...) },
		func() error { return instance.stage(ctx, t.journal[0], order+1) },
	}
	t.rng.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
	plan := t.rng.IntN(30)
	commit := plan >= 9
	if !commit {
		steps = steps[:1+t.rng.IntN(len(steps))]
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return order, err
		}
	}
	if plan == 0 {
		pause(ctx, transactionTimeout)
	}
	if plan < 4 {
		return order, &abandonment{label, order}
	}
	// Faults then find transactions that are open, and ready to end.
	pause(ctx, between(t.rng, 0, 500*time.Millisecond))
	if commit {
		t.note(label, inDoubt, order)
	}
	if err := instance.end(ctx, commit); err != nil {
		return order, err
	}
	if commit {
		t.note(label, committed, order)
		order++
	}
	if instance.strays && t.version == 1 {
		// This protocol cannot tell a late request from one of the next transaction.
		return order, instance.init(ctx)
	}
	return order, nil
}

// haunt has a fenced instance try to finish its transaction.
func (t *teller) haunt(ctx context.Context, dead *transactor, left *abandonment) {
	zombie := *dead
	zombie.courier = t.newCourier(t.host)
	defer zombie.hangUp()
	entry := batch.Record{Key: []byte(left.label), Value: strconv.AppendInt(nil, left.order, 10)}
	for what, err := range map[string]error{
		"write":  zombie.produce(ctx, t.journal[left.order%2], entry),
		"offset": zombie.stage(ctx, t.journal[0], left.order+1000),
		"commit": zombie.end(ctx, true),
	} {
		if err == nil {
			t.failf(zombiesAreFenced, "the %s of %s in epoch %d succeeded", what, t.name, dead.epoch)
		} else {
			t.judge(dead, err)
		}
	}
}

// books gives the teller's part of the balances once so many orders are done.
// Each order also leaves a receipt, which the next one deletes.
func (t *teller) books(orders int64) map[string]string {
	var balances [accountsPerTeller]int64
	for order := range orders {
		balances[order%accountsPerTeller] -= order + 1
		balances[(order+1)%accountsPerTeller] += order + 1
	}
	books := map[string]string{}
	for account := range min(orders+1, accountsPerTeller) {
		books[fmt.Sprint(t.name, "/account", account)] = fmt.Sprint(balances[account])
	}
	books[fmt.Sprint(t.name, "/receipt", orders)] = ""
	if orders == 0 {
		clear(books)
	}
	return books
}

// balancesAfter gives the changes that an order makes. Only their header tells one attempt from another.
func (t *teller) balancesAfter(order int64, label string) (changes []batch.Record) {
	before, after := t.books(order), t.books(order+1)
	for _, key := range slices.Sorted(maps.Keys(after)) {
		if old, exists := before[key]; !exists || old != after[key] {
			changes = append(changes, batch.Record{Key: []byte(key), Value: []byte(after[key]), Headers: []batch.Header{{Key: label}}})
		}
	}
	return append(changes, batch.Record{Key: fmt.Append(nil, t.name, "/receipt", order)})
}

// finish demands that both tellers get on, and that every transaction ends.
func (w *transfers) finish() {
	for _, t := range w.tellers {
		w.await(t.name+" has committed again", func() bool {
			t.mu.Lock()
			defer t.mu.Unlock()
			return t.lastCommit.After(w.healed)
		})
	}
	w.crew.dismiss()
	awaitStable := func() {
		w.await("no transaction is open", func() bool {
			w.sleep(describeInterval)
			return w.unstable() == nil
		})
	}
	// Time-outs are slow, so most seeds leave the transactions that were cut off to a successor.
	if w.seed%8 == 0 {
		awaitStable()
	}
	for _, t := range w.tellers {
		w.settle(t)
	}
	awaitStable()
}

// settle ends whatever the teller has left, and learns how many orders it has done.
func (w *transfers) settle(t *teller) {
	w.await(t.name+" has a successor", func() bool {
		instance := w.newTransactor(t.host, t.name, t.version)
		defer instance.hangUp()
		_, err := t.takeOver(w.ctx, instance)
		return err == nil
	})
}

func (w *transfers) check(final logs) {
	if err := w.unstable(); err != nil {
		w.failf(makesProgress, "%v", err)
	}
	debits, credits := committedOf(final[w.journal[0]]), committedOf(final[w.journal[1]])
	books := map[string]string{}
	for _, t := range w.tellers {
		t.checkJournal(debits, credits)
		maps.Copy(books, t.books(t.done))
	}
	balances := map[string]string{}
	for key, e := range tableOf(final[w.balances]) {
		balances[key] = e.value
	}
	if !maps.Equal(balances, books) {
		w.failf(transactionsAreAtomic, "the balances are %v, and the committed orders give %v", balances, books)
	}
	for _, tp := range append(w.journal, w.balances) {
		for _, m := range w.nodesOf(w.state(tp).replicas) {
			m.checkCommittedReads(tp, final[tp])
		}
	}
	w.checkAuditor(logs{w.journal[0]: debits, w.journal[1]: credits})
}

// checkJournal demands both entries of each order, once and in order, from an attempt that may have committed.
func (t *teller) checkJournal(debits, credits []batch.Batch) {
	var sides [2][]string
	for side, batches := range [][]batch.Batch{debits, credits} {
		eachRecord(batches, func(offset int64, r batch.Record) {
			o, isOwn := t.attempts[string(r.Key)]
			if !isOwn {
				return
			}
			if at := (offsetOf{t.journal[side], offset}); o == notCommitted {
				t.failf(abortsStayHidden, "%s was never to commit, and is committed at %v", r.Key, at)
			} else if string(r.Value) != strconv.Itoa(len(sides[side])) {
				t.failf(transactionsAreAtomic, "%s did order %s at %v, where order %d comes next", r.Key, r.Value, at, len(sides[side]))
			}
			sides[side] = append(sides[side], string(r.Key))
		})
	}
	if !slices.Equal(sides[0], sides[1]) || int64(len(sides[0])) != t.done {
		t.failf(transactionsAreAtomic, "%s's offset is %d, its debits are %v, and its credits %v", t.name, t.done, sides[0], sides[1])
	}
	for label, o := range t.attempts {
		if o == committed && !slices.Contains(sides[0], label) {
			t.failf(transactionsAreAtomic, "the commit of %s was acknowledged, and it is not committed", label)
		}
	}
}

func (w *transfers) checkAuditor(journal logs) {
	wanted := map[offsetOf]string{}
	for tp := range journal {
		journal.each(tp, func(offset int64, r batch.Record) { wanted[offsetOf{tp, offset}] = contentOf(r.Key, r.Value) })
	}
	for at := range wanted {
		w.await(fmt.Sprintf("the auditor has read %v", at), func() bool { return w.auditor.hasSeen(at) })
	}
	w.readers.dismiss()
	for at, content := range w.auditor.seen {
		if wanted[at] != content {
			w.failf(abortsStayHidden, "the auditor read %q at %v, where %q is committed", content, at, wanted[at])
		}
	}
}
