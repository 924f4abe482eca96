//go:build clients

package image

import (
	"crypto/x509/pkix"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tidemark-broker/tidemark/test/internal/pki"
)

func TestImageIsSmallAndNotRoot(t *testing.T) {
	size, user, _ := strings.Cut(newEngine(t).podman("image", "inspect", "--format", "{{.Size}} {{.User}}", image), " ")
	if bytes, err := strconv.Atoi(size); err != nil || bytes >= 40e6 || user != "1000" {
		t.Errorf("the image has %s bytes and runs as %q", size, user)
	}
}

func TestNoSettingsAndARestart(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	e.startAlone("--read-only")
	e.podman("exec", e.name, "sh", "-c", "echo kept | kafka-console-producer --bootstrap-server localhost:9092 --topic a --sync")
	e.podman("stop", e.name)
	if status := e.podman("inspect", "--format", "{{.State.ExitCode}}", e.name); status != "0" {
		t.Errorf("the container stopped with status %s", status)
	}
	e.podman("start", e.name)
	read := e.podman("exec", e.name, "kafka-console-consumer", "--bootstrap-server", "localhost:9092", "--topic", "a", "--from-beginning", "--max-messages", "1")
	if read != "kept" {
		t.Errorf("read %q after the restart", read)
	}
}

func TestSecretsDirectory(t *testing.T) {
	t.Parallel()
	e, secrets, authority := newEngine(t), t.TempDir(), pki.NewAuthority("authority")
	const module = "org.apache.kafka.common.security.plain.PlainLoginModule required"
	for name, content := range map[string]string{
		"node.pem":      string(authority.Issue(pkix.Name{CommonName: "node"}).KeyStorePEM()),
		"authority.pem": string(authority.CertificatePEM()),
		"jaas.conf":     "KafkaServer { " + module + ` user_ann="secret"; };`,
		"client": "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nssl.truststore.type=PEM\nssl.truststore.location=/etc/kafka/secrets/authority.pem\n" +
			"sasl.jaas.config=" + module + ` username="ann" password="secret";`,
	} {
		must(t, os.WriteFile(filepath.Join(secrets, name), []byte(content), 0o644))
	}
	must(t, os.Chmod(secrets, 0o755))
	e.startAlone("--volume", secrets+":/etc/kafka/secrets:ro", "--env", "KAFKA_ADVERTISED_LISTENERS=SASL_SSL://localhost:9093",
		"--env", "KAFKA_SSL_KEYSTORE_FILENAME=node.pem", "--env", "KAFKA_SSL_KEYSTORE_TYPE=PEM", "--env", "KAFKA_SASL_ENABLED_MECHANISMS=PLAIN",
		"--env", "KAFKA_OPTS=-Djava.security.auth.login.config=/etc/kafka/secrets/jaas.conf", "--env", "KAFKA_CREATE_TOPICS=locked:1:1")
	if topics := e.podman("exec", e.name, "kafka-topics", "--bootstrap-server", "localhost:9093", "--command-config", "/etc/kafka/secrets/client", "--list"); topics != "locked" {
		t.Errorf("the topics are %q", topics)
	}
}

func TestSeveralBrokersAroundZooKeeperStop(t *testing.T) {
	t.Parallel()
	_, err := newEngine(t).try("podman", "run", "--rm", "--network", "none", "--env", "KAFKA_ZOOKEEPER_CONNECT=zookeeper:2181", "--env", "KAFKA_BROKER_ID=2", image)
	if err == nil || !strings.Contains(err.Error(), "KAFKA_CONTROLLER_QUORUM_VOTERS") {
		t.Errorf("got %v, want a stop that says what to set", err)
	}
}

// startAlone runs a container with only loopback, and waits for the image's own health check.
func (e *engine) startAlone(options ...string) {
	e.t.Helper()
	e.t.Cleanup(func() { e.remove(e.name) })
	e.podman(append(append([]string{"run", "--detach", "--name", e.name, "--network", "none"}, options...), image)...)
	e.awaitHealth(e.name)
}

func (e *engine) awaitHealth(container string) {
	e.t.Helper()
	eventually(e.t, func() error {
		_, err := e.try("podman", "healthcheck", "run", container)
		return err
	})
}
