//go:build clients

package compat

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

func TestClientConfluentKafka(t *testing.T) {
	testClient(t, python(t, "python-current", "drive_confluent.py"),
		features{codecs: allCodecs(), idempotent: true, cooperative: true, static: true})
}

func TestClientKafkaPython3(t *testing.T) {
	testClient(t, python(t, "python-current", "drive_kafka_python.py"),
		features{codecs: allCodecs(), idempotent: true, cooperative: true, static: true})
}

func TestClientKafkaPython2(t *testing.T) {
	testClient(t, python(t, "python-legacy", "drive_kafka_python.py"), features{codecs: allCodecs()})
}

func TestClientAiokafka(t *testing.T) {
	testClient(t, python(t, "python-current", "drive_aiokafka.py"),
		features{codecs: allCodecs(), idempotent: true, static: true})
}

func TestClientKafkaJS(t *testing.T) {
	t.Setenv("NODE_PATH", installed(t, "node", "node_modules"))
	// The other codecs are plug-ins from other authors.
	testClient(t, script{"node", "drive_kafkajs.js"}, features{codecs: []string{"gzip"}, idempotent: true})
}

// A script is a driver in clients/. Its arguments are an action and the job as JSON. It takes
// records on standard input in the form of keyedLines, and prints them in the form of parseRecords.
type script struct {
	interpreter string
	file        string
}

func python(t *testing.T, environment, file string) script {
	t.Setenv("PYTHONUTF8", "1")
	t.Setenv("PYTHONDONTWRITEBYTECODE", "1")
	return script{installed(t, environment, "bin", "python"), file}
}

// installed returns a path within what clients/install has made.
func installed(t *testing.T, elements ...string) string {
	t.Helper()
	cache := os.Getenv("XDG_CACHE_HOME")
	if cache == "" {
		cache = filepath.Join(os.Getenv("HOME"), ".cache")
	}
	path := filepath.Join(cache, "tidemark", "clients", filepath.Join(elements...))
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("the client is missing; test/compat/clients/install installs it: %v", err)
	}
	return path
}

func (s script) createTopic(ctx context.Context, job job) error {
	_, err := s.run(ctx, "create", job, "")
	return err
}

func (s script) produce(ctx context.Context, job job, records []record) error {
	_, err := s.run(ctx, "produce", job, keyedLines("", records))
	return err
}

func (s script) consume(ctx context.Context, job job) ([]record, error) {
	output, err := s.run(ctx, "consume", job, "")
	if err != nil {
		return nil, err
	}
	return parseRecords(output)
}

func (s script) run(ctx context.Context, action string, job job, input string) (string, error) {
	encoded, err := json.Marshal(job)
	if err != nil {
		return "", err
	}
	return execute(ctx, input, s.interpreter, filepath.Join("clients", s.file), action, string(encoded))
}
