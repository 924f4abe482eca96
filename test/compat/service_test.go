//go:build clients

package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

// A service is a program that runs beside a test's brokers, and whose last output explains a failure.
type service struct {
	*cluster.Process
	t *testing.T
}

func startService(t *testing.T, command *exec.Cmd) service {
	t.Helper()
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	must(t, "creating a file for the output", err)
	command.Stdout, command.Stderr = output, output
	process, err := cluster.Spawn(command)
	must(t, "starting "+command.Path, err)
	t.Cleanup(func() {
		must(t, "killing "+command.Path, process.Kill())
		must(t, "closing the output", output.Close())
		if printed, err := os.ReadFile(output.Name()); err == nil && t.Failed() {
			const tailBytes = 8 << 10
			t.Logf("the output of process %d:\n%s", process.PID(), printed[max(0, len(printed)-tailBytes):])
		}
	})
	return service{process, t}
}

// eventually gives up as soon as the service has ended.
func (s service) eventually(what string, check func() error) {
	s.t.Helper()
	eventually(s.t, what, func() error {
		select {
		case <-s.Exited():
			s.t.Fatalf("the service ended before %s: %v", what, s.Wait())
		default:
		}
		return check()
	})
}

// fullKafkaHome returns the Kafka that test/kafka/install lays out. Unlike any other, it is sure to have Streams and the connectors.
func fullKafkaHome(t *testing.T) string {
	t.Helper()
	home, err := cluster.InstallKafka("")
	must(t, "installing Kafka", err)
	t.Setenv("KAFKA_JVM_PERFORMANCE_OPTS", "-XX:+UseSerialGC -XX:TieredStopAtLevel=1")
	return home
}
