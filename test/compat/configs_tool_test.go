//go:build clients

package compat

import (
	"strings"
	"testing"
)

func TestToolConfigsAltersAndDescribes(t *testing.T) {
	tools, b := findKafkaTools(t), startBroker(t, nil)
	b.createTopic("orders", 1, map[string]string{"flush.ms": "5"})
	configs := func(arguments string) string {
		t.Helper()
		output, err := tools.run(bounded(t), "", "configs", append([]string{"--bootstrap-server", b.Addr}, strings.Fields(arguments)...)...)
		must(t, "running with "+arguments, err)
		return output
	}

	expectTable(t, configs("--entity-type brokers --entity-default --alter --add-config log.retention.ms=7200000"),
		"Completed updating default config for brokers in the cluster.")
	expectTable(t, configs("--broker 1 --alter --add-config log.retention.ms=3600000"),
		"Completed updating config for broker 1.")
	expectTable(t, configs("--topic orders --alter --add-config retention.ms=60000,cleanup.policy=[compact,delete] --delete-config flush.ms"),
		"Completed updating config for topic orders.")

	const clusters, brokers = "DYNAMIC_DEFAULT_BROKER_CONFIG:log.retention.ms=7200000", "DYNAMIC_BROKER_CONFIG:log.retention.ms=3600000"
	expectTable(t, configs("--entity-type brokers --entity-default --describe"),
		"Default configs for brokers in the cluster are:",
		"log.retention.ms=7200000 sensitive=false synonyms={"+clusters+"}",
		"min.insync.replicas=1 sensitive=false synonyms={DYNAMIC_DEFAULT_BROKER_CONFIG:min.insync.replicas=1}")
	expectTable(t, configs("--broker 1 --describe"),
		"Dynamic configs for broker 1 are:",
		"log.retention.ms=3600000 sensitive=false synonyms={"+brokers+", "+clusters+", DEFAULT_CONFIG:log.retention.hours=168}")
	expectTable(t, configs("--topic orders --describe"),
		"Dynamic configs for topic orders are:",
		"cleanup.policy=compact,delete sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:cleanup.policy=compact,delete, DEFAULT_CONFIG:log.cleanup.policy=delete}",
		"retention.ms=60000 sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:retention.ms=60000, "+brokers+", "+clusters+", DEFAULT_CONFIG:log.retention.hours=168}")
}
