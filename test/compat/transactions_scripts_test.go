//go:build clients

package compat

import (
	"context"
	"testing"
)

func TestTransactionsOfConfluentKafka(t *testing.T) {
	testTransformer(t, python(t, "python-current", "transform_confluent.py").transform)
}

func TestTransactionsOfKafkaJS(t *testing.T) {
	t.Setenv("NODE_PATH", installed(t, "node", "node_modules"))
	testTransformer(t, script{"node", "transform_kafkajs.js"}.transform)
}

func (s script) transform(ctx context.Context, job job) error {
	_, err := s.run(ctx, "transform", job, "")
	return err
}
