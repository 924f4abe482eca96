package cleaner

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// running is a started cleaner, and what it has reported.
type running struct {
	*Cleaner
	t        *testing.T
	registry *prometheus.Registry
	logged   *observer.ObservedLogs

	mu       sync.Mutex
	settings config.Cleaner
}

func startCompacting(t *testing.T, settings config.Cleaner, partitions ...*compacted) *running {
	core, logged := observer.New(zap.InfoLevel)
	r := &running{t: t, registry: prometheus.NewRegistry(), logged: logged, settings: settings}
	var logs []Log
	for _, p := range partitions {
		logs = append(logs, p.Log)
	}
	r.Cleaner = Start(Options{
		Logs: func() []Log { return logs }, Codecs: record.NewCodecs(), Log: zap.New(core), Metrics: r.registry,
		Settings: func() Settings {
			r.mu.Lock()
			defer r.mu.Unlock()
			return Settings{
				Compaction: r.settings, RetentionCheckInterval: time.Hour,
				ProducerExpiration: time.Hour, ProducerExpirationCheckInterval: time.Hour,
			}
		},
	})
	t.Cleanup(r.Close)
	synctest.Wait()
	return r
}

func (r *running) change(edit func(*config.Cleaner)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit(&r.settings)
}

func (r *running) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// metric gives a counter's or a gauge's value, or a histogram's sum.
func (r *running) metric(name string) float64 {
	r.t.Helper()
	families, err := r.registry.Gather()
	succeed(r.t, err)
	for _, family := range families {
		if m := family.GetMetric()[0]; family.GetName() == "tidemark_compaction_"+name {
			return m.GetCounter().GetValue() + m.GetGauge().GetValue() + m.GetHistogram().GetSampleSum()
		}
	}
	r.t.Fatalf("there is no metric %s", name)
	return 0
}

func dirtyTable(t *testing.T, topic string) *compacted {
	p := newCompacted(t, topic, record.NewCodecs())
	p.writeSegment("a=1", "a=2")
	p.writeSegment("x=1")
	synctest.Wait()
	return p
}

func TestAnIdleCleanerLooksAgainAfterItsBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, other, plain := dirtyTable(t, "table"), dirtyTable(t, "other"), dirtyTable(t, "plain")
		plain.Policy.Compact = false
		r := startCompacting(t, defaultCompaction(), p, other, plain)
		other.wantTexts("a=2", "x=1")
		plain.wantTexts("a=1", "a=2", "x=1")

		p.write("a=3")
		p.writeSegment("y=1")
		r.pass(15*time.Second - 1)
		p.wantTexts("a=2", "x=1", "a=3", "y=1")
		r.pass(1)
		p.wantTexts("x=1", "a=3", "y=1")
		same(t, "rounds, due partitions and key map bytes",
			[]float64{r.metric("rounds_total"), r.metric("due_partitions"), r.metric("key_map_bytes")}, []float64{5, 0, 0})
	})
}

func TestAFailingPartitionIsReportedAndRetriedWhileOthersGoOn(t *testing.T) {
	for name, test := range map[string]struct {
		fault func() error
		cause string
	}{
		"error": {func() error { return errors.New("bad sector") }, "bad sector"},
		"panic": {func() error { panic("a bug") }, "a bug"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				bad, good := dirtyTable(t, "bad"), dirtyTable(t, "good")
				bad.disk.SetFault(func(op vfs.Op, path string) error {
					if op == vfs.OpRead && strings.HasSuffix(path, ".log") {
						return test.fault()
					}
					return nil
				})
				settings := defaultCompaction()
				settings.Backoff = 100 * time.Millisecond
				r := startCompacting(t, settings, bad, good)
				good.wantTexts("a=2", "x=1")
				r.wantFailure("bad-0", test.cause)

				r.pass(8 * time.Second) // retries come after 1, 3 and 7 s
				same(t, "failures and failing partitions", []float64{r.metric("failures_total"), r.metric("failing_partitions")}, []float64{4, 1})
				bad.disk.SetFault(nil)
				r.pass(7 * time.Second)
				bad.wantTexts("a=2", "x=1")
				same(t, "failing partitions", r.metric("failing_partitions"), 0)
			})
		})
	}
}

func (r *running) wantFailure(partition string, mentions ...string) {
	r.t.Helper()
	reports := r.logged.FilterMessage("cannot compact a partition").All()
	same(r.t, "the number of reports", len(reports), 1)
	fields := reports[0].ContextMap()
	same(r.t, "the partition", fields["partition"], any(partition))
	for _, mention := range mentions {
		if cause, _ := fields["error"].(string); !strings.Contains(cause, mention) {
			r.t.Errorf("the report %q does not mention %q", cause, mention)
		}
	}
}

func TestDamageIsReportedWithItsFileAndPositionAndIsLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const path = "/data/bad-0/00000000000000000000.log"
		p := dirtyTable(t, "bad")
		data, err := vfs.ReadFile(p.disk, path)
		succeed(t, err)
		data[len(data)-2] ^= 1
		succeed(t, vfs.WriteFile(p.disk, path, data))
		startCompacting(t, defaultCompaction(), p).wantFailure("bad-0", path, " 70")
		after, err := vfs.ReadFile(p.disk, path)
		succeed(t, err)
		same(t, "the segment", after, data)
	})
}

func TestThreadsShareTheThrottle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := defaultCompaction()
		settings.Threads, settings.MaxBytesPerSecond = 2, 10
		r := startCompacting(t, settings, dirtyTable(t, "a"), dirtyTable(t, "b"), dirtyTable(t, "c"))
		same(t, "bytes read by two threads, of a batch each", r.metric("read_bytes_total"), 2*70)
		same(t, "due partitions", r.metric("due_partitions"), 3)

		started := time.Now()
		for r.metric("due_partitions") > 0 {
			r.pass(time.Second)
		}
		moved := r.metric("read_bytes_total") + r.metric("written_bytes_total")
		same(t, "seconds", time.Since(started).Seconds(), moved/10)
	})
}

func TestSettingsChangeWhileTheCleanerRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, settings := dirtyTable(t, "table"), defaultCompaction()
		settings.Threads, settings.Backoff, settings.MaxBytesPerSecond = 0, 24*time.Hour, 1
		r := startCompacting(t, settings, p)
		same(t, "bytes read without a thread", r.metric("read_bytes_total"), 0)
		r.change(func(s *config.Cleaner) { s.Threads, s.Backoff = 1, time.Second })
		r.pass(longestSleep)
		same(t, "due partitions", r.metric("due_partitions"), 1)
		r.change(func(s *config.Cleaner) { s.MaxBytesPerSecond = 1e9 })
		r.pass(longestSleep)
		p.wantTexts("a=2", "x=1")
	})
}

func TestNeitherAStopNorAClosedLogIsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		closed, slow, settings := dirtyTable(t, "closed"), dirtyTable(t, "slow"), defaultCompaction()
		settings.Threads, settings.MaxBytesPerSecond = 2, 1
		r := startCompacting(t, settings, closed, slow)
		closed.Log.Log.Discard()
		r.pass(5 * time.Minute)
		stopped := time.Now()
		r.Close()
		same(t, "the time that Close took", time.Since(stopped), 0)
		same(t, "failures and key map bytes", []float64{r.metric("failures_total"), r.metric("key_map_bytes")}, []float64{0, 0})
		slow.check()
	})
}
