package sim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

const (
	eventsTopic       = "events"
	eventSegmentBytes = 1000
)

// retention writes to a topic that is shortened by age, by size and by
// DeleteRecords, and keeps changing its limits. The ledger judges each log start.
type retention struct {
	*scribe
	crew *crew
	rng  *rand.Rand
}

// retentionSettings gives limits as a topic's keys and values in turn.
func retentionSettings(l limits) []string {
	text := func(limit int64) string {
		if limit == unlimited {
			return "-1"
		}
		return strconv.FormatInt(limit, 10)
	}
	return []string{"retention.ms", text(l.ms), "retention.bytes", text(l.bytes)}
}

func (e *retention) start(r *run) {
	e.crew, e.rng = r.newCrew(), random(r.seed, "retention")
	rng := random(r.seed, "retention settings")
	// Most seeds keep to one kind of limit, so that the other cannot excuse a deletion.
	kinds := oneOf(rng, []limits{{ms: 4000, bytes: unlimited}, {ms: 2000, bytes: unlimited}},
		[]limits{{ms: unlimited, bytes: 3000}, {ms: unlimited, bytes: 1500}},
		[]limits{{ms: 4000, bytes: 3000}, {ms: 2000, bytes: unlimited}, {ms: unlimited, bytes: 1500}})
	tp := kafka.TopicPartition{Topic: eventsTopic}
	r.ledger.allowDeletion(tp, kinds[0])
	r.create(r.newTopic(eventsTopic, 1, append(retentionSettings(kinds[0]), segmentBytes, strconv.Itoa(eventSegmentBytes))...))
	e.scribe = newScribe(r, tp)
	e.crew.add(func(ctx context.Context) {
		// A long silence lets the whole log expire.
		for pause(ctx, between(e.rng, 0, 400*time.Millisecond)) && (e.rng.IntN(60) > 0 || pause(ctx, 5*time.Second)) {
			e.write(ctx, e.events(1+e.rng.IntN(5))...)
		}
	})
	e.crew.add(func(ctx context.Context) {
		for pause(ctx, between(rng, time.Second, 6*time.Second)) {
			if rng.IntN(2) == 0 {
				e.trim(ctx, max(e.end()-oneOf(rng, 0, rng.Int64N(60), rng.Int64N(60)), 0))
				continue
			}
			next := oneOf(rng, kinds...)
			r.ledger.allowDeletion(tp, next)
			r.alter(ctx, e.client, eventsTopic, retentionSettings(next)...)
		}
	})
}

func (e *retention) events(count int) (records []*kgo.Record) {
	for i := range count {
		records = append(records, &kgo.Record{Value: fmt.Appendf(nil, "%d %*s", e.sent+i, 20+e.rng.IntN(60), "")})
	}
	return records
}

func (e *retention) trim(ctx context.Context, offset int64) (succeeded bool) {
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: eventsTopic, At: offset})
	e.ledger.allowDeletion(e.partition, below(offset))
	request := func(ctx context.Context) error {
		results, err := kadm.NewClient(e.client).DeleteRecords(ctx, offsets)
		result, answered := results.Lookup(eventsTopic, 0)
		if err = errors.Join(err, result.Err); err != nil || !answered {
			return errors.Join(errors.New("no new start"), err)
		}
		if e.ledger.trimmed(e.partition, result.LowWatermark); result.LowWatermark < offset {
			e.failf(startHolds, "asked to start %v at %d, and was told %d", e.partition, offset, result.LowWatermark)
		}
		return nil
	}
	// A new leader's high watermark may be behind.
	return e.attempt(ctx, fmt.Sprint("delete the records below ", offsetOf{e.partition, offset}), request, kerr.OffsetOutOfRange)
}

// finish demands that a new limit frees every replica's disk, and ends with a log start inside a batch.
func (e *retention) finish() {
	e.crew.dismiss()
	e.mustWrite()
	tight, most := limits{ms: unlimited, bytes: 1}, eventSegmentBytes
	if e.rng.IntN(2) == 0 {
		tight, most = limits{ms: 1, bytes: unlimited}, 0
	}
	e.ledger.allowDeletion(e.partition, tight)
	e.mustAlterLast(e.client, eventsTopic, retentionSettings(tight)...)
	e.await(fmt.Sprintf("no replica of %s has more than %d bytes", eventsTopic, most), func() bool {
		e.sleep(cleanupInterval / 4)
		return !slices.ContainsFunc(e.replicas(), func(m *machine) bool {
			stored, _ := m.storedLog(e.partition)
			return len(stored) > most
		})
	})

	e.mustAlter(e.client, eventsTopic, retentionSettings(below(0))...)
	for range 5 {
		e.mustWrite(e.events(4)...)
	}
	e.await("records are deleted", func() bool { return e.trim(e.ctx, e.end()-keptEvents) })
}

// keptEvents is how many records the last DeleteRecords leaves.
const keptEvents = 14

func (e *retention) check(logs) {
	start := e.end() - keptEvents
	for _, m := range e.replicas() {
		e.checkHeld(m.name, m.storedBatches(e.partition), start)
		if got := m.logStart(e.partition); got != start {
			e.failf(startHolds, "%v starts %v at %d, after %d was acknowledged", m, e.partition, got, start)
		}
	}
}
