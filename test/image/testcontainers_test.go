//go:build clients

package image

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// TestTestcontainers goes through the steps of its Kafka modules: start a shell that waits for a
// script, copy the script in once the port is known, and wait for a line in the log.
func TestTestcontainers(t *testing.T) {
	const advertise = "export KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://localhost:%s,BROKER://$(hostname):%s\n"
	for _, test := range []struct{ name, path, clientPort, brokerPort, script string }{
		{"java-apache", "/tmp/testcontainers_start.sh", "9092", "9093", advertise + "/etc/kafka/docker/run\n"},
		{"java-confluent", "/tmp/testcontainers_start.sh", "9092", "9093", advertise + "/etc/confluent/docker/run\n"},
		{"go", "/usr/sbin/testcontainers_start.sh", "9093", "9092", "source /etc/confluent/docker/bash-config\n" + advertise + `
			sed -i '/KAFKA_ZOOKEEPER_CONNECT/d' /etc/confluent/docker/configure
			echo 'kafka-storage format --ignore-formatted -t "$(kafka-storage random-uuid)" -c /etc/kafka/kafka.properties' >> /etc/confluent/docker/configure
			echo '' > /etc/confluent/docker/ensure
			/etc/confluent/docker/configure
			/etc/confluent/docker/launch`},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			e := newEngine(t)
			e.podman("network", "create", e.name)
			t.Cleanup(func() {
				e.remove(e.name)
				e.podman("network", "rm", e.name)
			})
			// The module advertises the mapped port, which is never the one inside.
			const mappedPort = "32768"
			run := []string{"run", "--detach", "--name", e.name, "--network", e.name, "--publish", e.publish(mappedPort) + ":" + test.clientPort}
			for _, variable := range []string{
				"CLUSTER_ID=4L6g3nShT-eMCtK--X86sw", "KAFKA_NODE_ID=1", "KAFKA_BROKER_ID=1", "KAFKA_PROCESS_ROLES=broker,controller",
				"KAFKA_LISTENERS=PLAINTEXT://0.0.0.0:" + test.clientPort + ",BROKER://0.0.0.0:" + test.brokerPort + ",CONTROLLER://0.0.0.0:9094",
				"KAFKA_REST_BOOTSTRAP_SERVERS=PLAINTEXT://0.0.0.0:" + test.clientPort,
				"KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=BROKER:PLAINTEXT,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
				"KAFKA_INTER_BROKER_LISTENER_NAME=BROKER", "KAFKA_CONTROLLER_LISTENER_NAMES=CONTROLLER", "KAFKA_CONTROLLER_QUORUM_VOTERS=1@localhost:9094",
				"KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR=1", "KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS=1",
				"KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR=1", "KAFKA_TRANSACTION_STATE_LOG_MIN_ISR=1",
				"KAFKA_LOG_FLUSH_INTERVAL_MESSAGES=9223372036854775807", "KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS=0",
			} {
				run = append(run, "--env", variable)
			}
			e.podman(append(run, image, "sh", "-c", fmt.Sprintf("while [ ! -f %s ]; do sleep 0.1; done; %[1]s", test.path))...)

			script := filepath.Join(t.TempDir(), "script")
			must(t, os.WriteFile(script, fmt.Appendf(nil, "#!/bin/bash\n"+test.script, mappedPort, test.brokerPort), 0o755))
			e.podman("cp", script, e.name+":"+test.path)
			eventually(t, func() error {
				if !strings.Contains(e.logs(e.name), "Transitioning from RECOVERY to RUNNING") {
					return errors.New("the log line does not come")
				}
				return nil
			})
			e.produceAndConsumeFromHost(mappedPort)
		})
	}
}
