package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap/zapcore"
)

// maxFailures keeps one cause from burying the history under its effects.
const maxFailures = 8

// promise names a check. A failure starts with the promise that was broken.
type promise string

const (
	writesSurvive   promise = "acknowledged writes survive"
	onceAndInOrder  promise = "writes are stored once and in order"
	commitsSurvive  promise = "acknowledged commits survive"
	topicsSurvive   promise = "topics stay created or deleted"
	readsAreFinal   promise = "what a consumer saw never changes"
	replicasAgree   promise = "replicas agree below the high watermark"
	latestSurvives  promise = "compaction keeps each key's latest value and changes no record"
	keysStayDeleted promise = "a deleted key never returns"
	policyIsKept    promise = "nothing goes that retention keeps"
	startHolds      promise = "an acknowledged log start holds"
	oneLeader       promise = "an epoch has one leader"
	makesProgress   promise = "the cluster makes progress"
	nodesStayWell   promise = "no node fails or logs an error"
	clientsStayWell promise = "no client gets an unexpected error"
	nothingLeaks    promise = "no goroutine outlives its node"
	seedIsWorthIt   promise = "a seed has enough faults, writes and cleanup"
)

// history is what happened in one run, in order. A seed fixes the faults but not
// the scheduling, so a failure may not come again, and this must explain it.
type history struct {
	mu       sync.Mutex
	began    time.Time
	lines    []string
	failures []string
}

// notef adds a line, under the name of whoever did or saw the thing.
func (h *history) notef(who, format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.add(who, fmt.Sprintf(format, args...))
}

func (h *history) add(who, text string) string {
	line := fmt.Sprintf("%8.3f %-9s %s", time.Since(h.began).Seconds(), who, text)
	h.lines = append(h.lines, line)
	return line
}

// failf may be called from any goroutine. The run ends at its next wait.
func (h *history) failf(broken promise, format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.failures) < maxFailures {
		h.failures = append(h.failures, h.add("BROKEN", fmt.Sprintf("%s: %s", broken, fmt.Sprintf(format, args...))))
	}
}

func (h *history) failed() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.failures) > 0
}

// String gives the failures last, where a terminal shows them.
func (h *history) String() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.failures) == 0 {
		return strings.Join(h.lines, "\n")
	}
	return strings.Join(h.lines, "\n") + "\n\nBroken promises:\n" + strings.Join(h.failures, "\n")
}

// nodeLog is a zap core that puts a process's log into the history, and judges it.
type nodeLog struct {
	zapcore.LevelEnabler
	process *process
	fields  []zapcore.Field
}

func (l nodeLog) With(fields []zapcore.Field) zapcore.Core {
	l.fields = slices.Concat(l.fields, fields)
	return l
}

func (l nodeLog) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if l.Enabled(entry.Level) && !l.process.dead.Load() {
		return checked.AddCore(entry, l)
	}
	return checked
}

func (l nodeLog) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	values := zapcore.NewMapObjectEncoder()
	for _, field := range slices.Concat(l.fields, fields) {
		field.AddTo(values)
	}
	text := entry.Message
	for _, key := range slices.Sorted(maps.Keys(values.Fields)) {
		text += fmt.Sprintf(" %s=%v", key, values.Fields[key])
	}
	m := l.process.machine
	m.cluster.notef(m.name, "%s %s", entry.Level.CapitalString(), text)
	switch {
	case m.mayBeFull.Load() && strings.Contains(text, syscall.ENOSPC.Error()):
	case entry.Level >= zapcore.ErrorLevel:
		m.cluster.failf(nodesStayWell, "%s: %s", m.name, text)
	case admitsLoss(entry.Message) && !m.cluster.mayLoseRecords:
		m.cluster.failf(writesSurvive, "%s: %s", m.name, text)
	}
	return nil
}

func (nodeLog) Sync() error { return nil }

func admitsLoss(message string) bool {
	return strings.HasPrefix(message, "dropped committed records") || strings.HasPrefix(message, "elected a leader uncleanly")
}

// mentions counts the lines that hold text.
func (h *history) mentions(text string) (count int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, line := range h.lines {
		if strings.Contains(line, text) {
			count++
		}
	}
	return count
}
