package group

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// lastValues gives the keys of a log that are not deleted.
func lastValues(log []record.Record) map[string][]byte {
	values := map[string][]byte{}
	for _, r := range log {
		if values[string(r.Key)] = r.Value; r.Value == nil {
			delete(values, string(r.Key))
		}
	}
	return values
}

// compact drops any of the records that a later one replaces, and any of the
// tombstones that have nothing left to delete.
func compact(t *rapid.T, log []record.Record) []record.Record {
	last, kept := map[string]int{}, map[string]bool{}
	for i, r := range log {
		last[string(r.Key)] = i
	}
	thorough := rapid.Bool().Draw(t, "thorough")
	var compacted []record.Record
	for i, r := range log {
		key := string(r.Key)
		if needless := i < last[key] || r.Value == nil && !kept[key]; needless && (thorough || rapid.Bool().Draw(t, "drop")) {
			continue
		}
		compacted, kept[key] = append(compacted, r), true
	}
	return compacted
}

// replayedGroup is all that replay decides about the test group.
type replayedGroup struct {
	Stored  storedGroup
	Groups  int
	Offsets map[kafka.TopicPartition]Offset
	// Expired is the number of offsets that a check would delete after each further second.
	Expired     []int
	MemberBytes int64
}

func (h *harness) outcomeOf(log []record.Record) replayedGroup {
	s := h.replayedFrom(log)
	outcome := replayedGroup{Stored: storedPartOf(s), Groups: s.Len(), MemberBytes: s.memory.Used()}
	if g := s.groups[testGroup]; g != nil {
		outcome.Offsets = g.offsets
		for wait := time.Duration(0); wait <= h.settings.OffsetsRetention; wait += time.Second {
			outcome.Expired = append(outcome.Expired, len(s.expiredOffsets(h.now.Add(wait), g)))
		}
	}
	return outcome
}

func TestEveryCompactionOfTheLogReplaysToTheSameState(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &walk{harness: newHarness(t, func(s *Settings) {
			s.OffsetsRetention, s.RetentionCheckInterval = 8*time.Second, 3*time.Second
		})}
		actions := w.actions()
		actions["change type in Kafka"] = func(*rapid.T) {
			w.log = append(w.log, record.Record{Key: slices.Clone(w.encodeGroupKey(testGroup))})
			w.abandoned = w.lastTicket
			w.restart()
		}
		actions[""] = func(t *rapid.T) {
			w.check(t)
			w.wantEqual(w.outcomeOf(compact(t, w.log)), w.outcomeOf(w.log))
		}
		t.Repeat(actions)

		// Left alone, everything expires, and compaction can then empty the log.
		w.pass(5 * time.Minute)
		w.wantEqual([]int{w.Len(), len(lastValues(w.log))}, []int{0, 0})
	})
}
