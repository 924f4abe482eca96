//go:build clients

package image

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	image    = "localhost/tidemark"
	patience = 2 * time.Minute
)

// An engine runs podman for one test, on networks of the test's own.
type engine struct {
	t    *testing.T
	name string // unique, for what the test creates
	env  []string
	// published maps the address that a broker advertises to the host onto the free port that leads there.
	published map[string]string
}

func newEngine(t *testing.T) *engine {
	t.Helper()
	var files syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files))
	// Podman's default limits may be above those that it may set.
	settings := filepath.Join(t.TempDir(), "containers.conf")
	must(t, os.WriteFile(settings, fmt.Appendf(nil, "[containers]\ndefault_ulimits = [\"nofile=%d:%[1]d\", \"nproc=4096:4096\"]\n", files.Max), 0o644))
	return &engine{t, "tidemark" + strings.ToLower(rand.Text()[:8]), append(os.Environ(), "CONTAINERS_CONF="+settings), map[string]string{}}
}

// try outlasts the test's context, as cleaning up needs it too.
func (e *engine) try(program string, arguments ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(e.t.Context()), patience)
	defer cancel()
	command := exec.CommandContext(ctx, program, arguments...)
	var complaints strings.Builder
	command.Env, command.Stderr, command.WaitDelay = e.env, &complaints, time.Second
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", command, err, output, &complaints)
	}
	return strings.TrimSpace(string(output)), nil
}

func (e *engine) podman(arguments ...string) string {
	e.t.Helper()
	output, err := e.try("podman", arguments...)
	must(e.t, err)
	return output
}

func (e *engine) logs(container string) string {
	output, err := e.try("sh", "-c", `podman logs "$0" 2>&1`, container)
	if err != nil {
		return err.Error()
	}
	return output
}

// remove shows a container's log if the test has failed.
func (e *engine) remove(container string) {
	if e.t.Failed() {
		e.t.Logf("the log of %s:\n%s", container, e.logs(container))
	}
	if _, err := e.try("podman", "rm", "--force", "--ignore", "--volumes", "--time", "0", container); err != nil {
		e.t.Error(err)
	}
}

// publish gives a free address on the host for clients that are sent to localhost:port.
func (e *engine) publish(port string) string {
	e.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(e.t, err)
	defer listener.Close()
	e.published["localhost:"+port] = listener.Addr().String()
	return listener.Addr().String()
}

// produceAndConsumeFromHost reaches the brokers only by the published ports that they advertise.
func (e *engine) produceAndConsumeFromHost(port string) {
	t := e.t
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers("localhost:"+port), kgo.AllowAutoTopicCreation(), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.DefaultProduceTopic("host"), kgo.UnknownTopicRetries(-1),
		kgo.ConsumeTopics("host"), kgo.ConsumerGroup("host"),
		kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			if e.published[address] == "" {
				t.Errorf("a client on the host was sent to %s", address)
				return nil, net.ErrClosed
			}
			return new(net.Dialer).DialContext(ctx, network, e.published[address])
		}))
	must(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	must(t, client.ProduceSync(ctx, kgo.StringRecord("a"), kgo.StringRecord("b"), kgo.StringRecord("c")).FirstErr())
	var values []string
	for len(values) < 3 {
		fetches := client.PollFetches(ctx)
		must(t, fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) { values = append(values, string(record.Value)) })
	}
	must(t, client.CommitUncommittedOffsets(ctx))
	if slices.Sort(values); !slices.Equal(values, []string{"a", "b", "c"}) {
		t.Errorf("the group read %q", values)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls until check returns nil.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	deadline, poll := time.Now().Add(patience), time.NewTicker(300*time.Millisecond)
	defer poll.Stop()
	for err := check(); err != nil; err = check() {
		if (<-poll.C).After(deadline) {
			t.Fatal(err)
		}
	}
}
