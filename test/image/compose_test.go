//go:build clients

package image

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestCompose(t *testing.T) {
	one, three := []string{"kafka"}, []string{"kafka1", "kafka2", "kafka3"}
	for _, test := range []struct {
		file             string
		brokers          []string
		inside, hostPort string
		logged           string
	}{
		{"../../configs/compose.yaml", one, "kafka:9092", "9092", ""},
		{"../../configs/compose-cluster.yaml", three, "kafka1:19092", "9092", ""},
		{"testdata/apache.yaml", one, "kafka:19092", "9092", "KAFKA_HEAP_OPTS"},
		{"testdata/confluent.yaml", three, "kafka2:9092", "19092", "MkU3OEVBNTcwNTJENDM2Qk"},
		{"testdata/bitnami.yaml", one, "kafka:9092", "9094", "/bitnami/kafka/data"},
		{"testdata/zookeeper.yaml", one, "kafka:9092", "29092", "ZooKeeper is not used"},
	} {
		t.Run(strings.TrimSuffix(filepath.Base(test.file), ".yaml"), func(t *testing.T) {
			t.Parallel()
			e := newEngine(t)
			services := e.composeUp(test.file)
			if slices.Contains(services, e.container("init")) {
				if status := e.podman("wait", e.container("init")); status != "0" {
					t.Fatalf("the init container ended with status %s", status)
				}
			}
			for _, broker := range test.brokers {
				e.awaitHealth(e.container(broker))
			}
			if logs := e.logs(e.container(test.brokers[0])); !strings.Contains(logs, test.logged) {
				t.Errorf("the log lacks %q", test.logged)
			}
			e.produceAndConsumeFromContainer(test.inside)
			e.produceAndConsumeFromHost(test.hostPort)
		})
	}
}

func (e *engine) container(service string) string { return e.name + "_" + service + "_1" }

// composeUp changes only the file's images and the host's side of its ports, and gives the containers.
func (e *engine) composeUp(path string) []string {
	t := e.t
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	text := regexp.MustCompile(`image: .*`).ReplaceAllString(string(content), "image: "+image)
	ports := regexp.MustCompile(`- "(?:127.0.0.1:)?(\d+):(\d+)"`)
	text = ports.ReplaceAllStringFunc(text, func(line string) string {
		pair := ports.FindStringSubmatch(line)
		return `- "` + e.publish(pair[1]) + ":" + pair[2] + `"`
	})
	file := filepath.Join(t.TempDir(), "compose.yaml")
	must(t, os.WriteFile(file, []byte(text), 0o644))

	containers := func() []string {
		return strings.Fields(e.podman("ps", "--all", "--format", "{{.Names}}", "--filter", "name="+e.name))
	}
	t.Cleanup(func() {
		for _, container := range containers() {
			e.remove(container)
		}
		for volume := range strings.FieldsSeq(e.podman("volume", "ls", "--quiet")) {
			if strings.HasPrefix(volume, e.name) {
				e.podman("volume", "rm", volume)
			}
		}
		e.podman("network", "rm", e.name+"_default")
	})
	_, err = e.try("podman-compose", "--project-name", e.name, "--file", file, "up", "--detach")
	must(t, err)
	return containers()
}

// produceAndConsumeFromContainer uses the topic that each file creates in its own way.
func (e *engine) produceAndConsumeFromContainer(address string) {
	e.t.Helper()
	const script = `
		kafka-topics --bootstrap-server $0 --describe --topic greetings | grep -o 'PartitionCount: [0-9]*'
		echo hello | kafka-console-producer --bootstrap-server $0 --topic greetings --sync
		kafka-console-consumer --bootstrap-server $0 --topic greetings --group readers --from-beginning --max-messages 1
		kafka-consumer-groups --bootstrap-server $0 --describe --group readers | awk '$1 == "readers" { sum += $4 } END { print sum }'`
	e.t.Cleanup(func() { e.remove(e.name + "-client") })
	output := e.podman("run", "--name", e.name+"-client", "--network", e.name+"_default", image, "sh", "-ec", script, address)
	if want := "PartitionCount: 3\nhello\n1"; output != want {
		e.t.Errorf("another container got %q, want %q", output, want)
	}
}
