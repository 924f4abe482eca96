//go:build clients

package compat

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

func TestClientJavaConsole(t *testing.T) {
	testClient(t, findKafkaTools(t), features{codecs: allCodecs(), idempotent: true, cooperative: true, static: true})
}

// kafkaTools runs the scripts of Kafka's distribution. As a client, it is the console producer and consumer.
type kafkaTools struct{ home string }

func findKafkaTools(t *testing.T) kafkaTools {
	t.Helper()
	home, err := cluster.KafkaHome()
	must(t, "finding Kafka's tools", err)
	// These settings halve the start of a short-lived JVM.
	t.Setenv("KAFKA_JVM_PERFORMANCE_OPTS", "-XX:+UseSerialGC -XX:TieredStopAtLevel=1")
	return kafkaTools{home}
}

func (k kafkaTools) run(ctx context.Context, input, tool string, arguments ...string) (string, error) {
	return execute(ctx, input, k.path(tool), arguments...)
}

func (k kafkaTools) path(tool string) string {
	return filepath.Join(k.home, "bin", "kafka-"+tool+".sh")
}

func (k kafkaTools) createTopic(ctx context.Context, job job) error {
	_, err := k.run(ctx, "", "topics", "--bootstrap-server", job.Broker,
		"--create", "--topic", job.Topic, "--partitions", fmt.Sprint(job.Partitions))
	return err
}

func (k kafkaTools) produce(ctx context.Context, job job, records []record) error {
	_, err := k.run(ctx, keyedLines(headerKey+":"+headerValue+"\t", records), "console-producer",
		"--bootstrap-server", job.Broker, "--topic", job.Topic, "--compression-codec", job.Codec,
		"--reader-property", "parse.key=true", "--reader-property", "parse.headers=true",
		"--command-property", "enable.idempotence=true")
	return err
}

func (k kafkaTools) consume(ctx context.Context, job job) ([]record, error) {
	arguments := []string{
		"--bootstrap-server", job.Broker, "--topic", job.Topic, "--group", job.Group,
		"--from-beginning", "--max-messages", strconv.Itoa(job.Count),
		"--command-property", "client.id=" + job.ClientID,
		"--command-property", fmt.Sprintf("heartbeat.interval.ms=%d", heartbeatInterval.Milliseconds()),
	}
	for _, field := range []string{"timestamp", "partition", "offset", "headers", "key"} {
		arguments = append(arguments, "--formatter-property", "print."+field+"=true")
	}
	if job.Cooperative {
		arguments = append(arguments, "--command-property",
			"partition.assignment.strategy=org.apache.kafka.clients.consumer.CooperativeStickyAssignor")
	}
	if job.Instance != "" {
		arguments = append(arguments, "--command-property", "group.instance.id="+job.Instance)
	}
	output, err := k.run(ctx, "", "console-consumer", arguments...)
	if err != nil {
		return nil, err
	}
	labels := strings.NewReplacer("CreateTime:", "", "Partition:", "", "Offset:", "", headerKey+":", headerKey+"=")
	return parseRecords(labels.Replace(output))
}
