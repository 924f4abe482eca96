// Package conformance tests a broker's answers on the wire. Every test passes
// on Tidemark and on Apache Kafka; where Tidemark answers otherwise on purpose,
// the test says so through differs.
//
// The environment chooses the broker:
//
//	(nothing)                   build and start Tidemark
//	CONFORMANCE_BROKER=kafka    start Kafka, from KAFKA_HOME or else from Maven
//	CONFORMANCE_ADDR=host:port  use a running broker of the kind named by CONFORMANCE_BROKER
//
// Tests share one broker with default settings, so each uses names of its own.
// The few that need other settings or a restart start their own.
package conformance

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

// target is the shared broker. It is set before the first test.
var target struct {
	kind cluster.Kind
	addr string
	// borrowed is true of a broker that outlives the tests, which then clean up after themselves.
	borrowed bool
}

func TestMain(m *testing.M) {
	if err := runAgainstBroker(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runAgainstBroker(m *testing.M) error {
	switch name := os.Getenv("CONFORMANCE_BROKER"); name {
	case "", cluster.Tidemark.String():
		target.kind = cluster.Tidemark
	case cluster.Kafka.String():
		target.kind = cluster.Kafka
	default:
		return fmt.Errorf("CONFORMANCE_BROKER is %q; set it to tidemark or kafka", name)
	}
	if target.addr = os.Getenv("CONFORMANCE_ADDR"); target.addr != "" {
		target.borrowed = true
		m.Run()
		return nil
	}

	node, err := cluster.Start(nodeOptions(target.kind, nil))
	if err != nil {
		return err
	}
	target.addr = node.Addr
	if m.Run() != 0 {
		fmt.Fprintf(os.Stderr, "The shared broker printed:\n%s", lastOutput(node))
	}
	// Stop also reports a broker that crashed under the tests.
	return errors.Join(node.Stop(), node.Close())
}

// startNode runs a broker of the kind under test for one test and its subtests.
// Kafka takes many seconds to start, so put what can share a node under one test.
func startNode(t *testing.T, settings map[string]string) *cluster.Node {
	t.Helper()
	return startNodeOf(t, target.kind, settings)
}

func startNodeOf(t *testing.T, kind cluster.Kind, settings map[string]string) *cluster.Node {
	t.Helper()
	node, err := cluster.Start(nodeOptions(kind, settings))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("The test's own broker printed:\n%s", lastOutput(node))
		}
		if err := errors.Join(node.Stop(), node.Close()); err != nil {
			t.Error(err)
		}
	})
	return node
}

func nodeOptions(kind cluster.Kind, settings map[string]string) cluster.Options {
	// A short-lived JVM starts much sooner without its optimising compiler.
	return cluster.Options{Kind: kind, Settings: settings, Env: []string{
		"KAFKA_HEAP_OPTS=-Xmx768M",
		"KAFKA_JVM_PERFORMANCE_OPTS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
	}}
}

func lastOutput(node *cluster.Node) string {
	output := node.Output()
	return output[max(0, len(output)-4096):]
}

// difference is a place where Tidemark departs from Kafka on purpose. Its reason
// is printed in docs/compatibility.md, so it is a sentence that stands without the test.
type difference[T any] struct {
	kafka, tidemark T
	because         string
}

// differs returns the answer that the broker under test must give. It is the
// only way in which a test may tell the two apart.
func differs[T any](t *testing.T, d difference[T]) T {
	t.Helper()
	if d.because == "" {
		t.Fatal("a difference from Kafka needs a reason")
	}
	if target.kind == cluster.Kafka {
		return d.kafka
	}
	return d.tidemark
}
