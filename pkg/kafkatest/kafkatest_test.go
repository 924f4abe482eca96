package kafkatest_test

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-broker/tidemark/pkg/kafkatest"
)

func TestAStartThatIsRefusedSaysWhy(t *testing.T) {
	t.Parallel()
	for want, option := range map[string]kafkatest.Option{
		"1 to 32 brokers, not 0":                kafkatest.Brokers(0),
		"at least one partition":                kafkatest.Topic("a", 0),
		"not of the form key=value":             kafkatest.Topic("a", 1, "compact"),
		"retention.ms":                          kafkatest.Topic("a", 1, "retention.ms=long"),
		"INVALID_TOPIC":                         kafkatest.Topic("a b", 1),
		"num.partitions=":                       kafkatest.Settings("num.partitions=many"),
		"listeners cannot be set":               kafkatest.Settings("listeners=PLAINTEXT://:1"),
		"offsets.topic.replication.factor is 3": kafkatest.Settings("offsets.topic.replication.factor=3"),
		"absent.yaml":                           kafkatest.Seed("absent.yaml"),
	} {
		if _, err := kafkatest.New(t.Context(), option); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestTheLogTellsOfEventsAndNotOfTheDead(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	cluster, client := firstRecord(bounded(t), t, kafkatest.Log(&log))
	client.Close()
	must(t, cluster.Crash(t.Context(), 1))
	must(t, cluster.Close())
	if text := log.String(); !strings.Contains(text, "group rebalanced") || strings.Contains(text, "listening") || strings.Contains(text, "has crashed") {
		t.Errorf("the log is\n%s", text)
	}
}

// It is not parallel, so the process is its own. A port is held by a descriptor, and counted with them.
func TestFiftyClustersLeaveNothingBehind(t *testing.T) {
	ctx, temporary := bounded(t), t.TempDir()
	t.Setenv("TMPDIR", temporary)
	first, client := firstRecord(ctx, t) // the runtime opens its poller once
	client.Close()
	must(t, first.Close())
	// A finalizer would close a forgotten file.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	goroutines, descriptors := runtime.NumGoroutine(), count(t, "/dev/fd")

	for i := range 50 {
		brokers := 1
		if i%5 == 4 {
			brokers = 3
		}
		cluster, client := firstRecord(ctx, t, kafkatest.Brokers(brokers))
		client.Close()
		switch i % 25 {
		case 4:
			must(t, cluster.Crash(ctx, 3))
			must(t, cluster.Restart(ctx, 3))
		case 9:
			must(t, cluster.Hold(ctx, 1))
			must(t, cluster.Isolate(ctx, 2))
		case 10:
			must(t, cluster.Crash(ctx, 1))
		case 14:
			must(t, cluster.Reset(ctx))
		}
		must(t, cluster.Close())
	}

	if left := count(t, temporary); left > 0 {
		t.Errorf("%d temporary directories are left", left)
	}
	for runtime.NumGoroutine() > goroutines || count(t, "/dev/fd") > descriptors {
		select {
		case <-time.After(time.Millisecond): // the clients' goroutines end after their Close
		case <-ctx.Done():
			stacks := make([]byte, 1<<20)
			t.Fatalf("goroutines went from %d to %d, and open files from %d to %d\n%s",
				goroutines, runtime.NumGoroutine(), descriptors, count(t, "/dev/fd"), stacks[:runtime.Stack(stacks, true)])
		}
	}
}

func count(t *testing.T, dir string) int {
	opened, err := os.Open(dir)
	must(t, err)
	defer opened.Close()
	names, err := opened.Readdirnames(0)
	must(t, err)
	return len(names)
}

func BenchmarkStartToFirstRecord(b *testing.B) {
	for _, brokers := range []int{1, 3} {
		b.Run(fmt.Sprint("brokers=", brokers), func(b *testing.B) {
			for b.Loop() {
				cluster, client := firstRecord(b.Context(), b, kafkatest.Brokers(brokers))
				b.StopTimer()
				client.Close()
				must(b, cluster.Close())
				b.StartTimer()
			}
		})
	}
}
