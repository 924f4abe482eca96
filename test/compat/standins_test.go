//go:build clients

package compat

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

// standInScript has a call on each line: the tool, its arguments, and after " < " its input.
// Each side has its own word for @, so that both can make the same change. A line that
// starts with ~ has output in the order of a Java hash table, which is not compared.
const standInScript = `
topics --create --topic @-a --partitions 2 --replication-factor 1 --config retention.ms=1000000 --config cleanup.policy=compact,delete
topics --create --topic @-a
topics --create --topic @-a --if-not-exists
topics --create --topic @_b.x --replica-assignment 1,1
topics --create --topic @-c --replication-factor 3
topics --create --topic @-c --partitions 0
topics -create -topic=@-c
topics --list
topics --list --exclude-internal --topic java-a,gogo-.*
topics --list --topic none
topics --describe --topic @.*
topics --describe --exclude-internal --topics-with-overrides --topic @-a
topics --describe --topic gogo-a --at-min-isr-partitions
topics --describe --under-replicated-partitions
topics --describe --unavailable-partitions
topics --describe --topic none
topics --describe --topic none --if-exists
topics --alter --topic @-c --partitions 3
topics --alter --topic @-c --partitions 2
topics --delete --topic none
topics --delete --topic @_b.x
topics --describe --topic @.*
topics --bogus
topics --list --create
topics --version
console-producer --topic @-a --reader-property parse.key=true --reader-property key.separator=: < k:a\nk:b:c\r\nk:
console-producer --topic @-a --sync --compression-codec zstd --reader-property parse.key=true --reader-property parse.headers=true --reader-property null.marker=N < h:1,i:N\tk\tN\nN\tk\té\n
console-producer --topic @-a --reader-property parse.key=true < no key\n
console-producer --topic @-a --request-required-acks 1 < compacted topics refuse this\n
console-producer --topic @-a --sync < and this\n
console-producer --topic @-auto < 1234\n\nlast
console-consumer --topic @-auto --from-beginning --max-messages 3
console-consumer --topic @-auto --partition 0 --offset 0 --max-messages 1 --value-deserializer org.apache.kafka.common.serialization.IntegerDeserializer
console-consumer --include @-au.* --from-beginning --max-messages 1 --value-deserializer org.apache.kafka.common.serialization.FloatDeserializer
console-consumer --topic gogo-a --partition 0 --offset 2 --max-messages 3 --formatter-property print.timestamp=true --formatter-property print.partition=true --formatter-property print.offset=true --formatter-property print.headers=true --formatter-property print.key=true
console-consumer --topic @-a --from-beginning --max-messages 5 --formatter-property print.key=true --formatter-property print.headers=true --formatter-property key.separator=| --formatter-property null.literal=nil
console-consumer --topic @-c --partition 0 --timeout-ms 300
console-consumer --topic @-a --offset 1
console-consumer --topic @-a --group @-g --from-beginning --max-messages 2
consumer-groups --describe --group @-g
consumer-groups --describe --group @-g --state
consumer-groups --describe --group @-g --members
console-consumer --topic @-a --group @-g --max-messages 1 --command-property group.protocol=consumer
consumer-groups --describe --group gogo-g --verbose
consumer-groups --describe --group gogo-g --state --verbose
consumer-groups --describe --group billing
consumer-groups --describe --group billing --state --verbose
consumer-groups --describe --group billing --members
consumer-groups --describe --group billing --members --verbose
consumer-groups --describe --group modern --offsets
consumer-groups --describe --group modern --state --verbose
consumer-groups --describe --group modern --members --verbose
consumer-groups --describe --group none
~consumer-groups --list --state stable --type
consumer-groups --list --state bogus
~consumer-groups --reset-offsets --group @-g --topic @-a --to-earliest
consumer-groups --reset-offsets --group @-g --topic @-a:0 --shift-by -100 --execute
consumer-groups --describe --group @-g
~consumer-groups --reset-offsets --group @-g --all-topics --to-offset 100 --dry-run --export
~consumer-groups --reset-offsets --group @-g --group @-h --topic @-a --to-datetime 2020-01-01T00:00:00.000 --dry-run --export
consumer-groups --reset-offsets --group @-g --topic @-a:0 --by-duration P1DT1H --dry-run
consumer-groups --reset-offsets --group @-h --topic @-a:0 --to-current --execute
consumer-groups --reset-offsets --group @-g --from-file DIR/plan.csv --execute
consumer-groups --reset-offsets --group billing --topic orders --to-latest --execute
consumer-groups --reset-offsets --group @-g --topic @-a --dry-run
consumer-groups --delete-offsets --group @-g --topic @-a
consumer-groups --delete-offsets --group none --topic @-a
consumer-groups --delete --group @-h
consumer-groups --delete --group billing
consumer-groups --delete --group @-g --group none
configs --alter --entity-type topics --entity-name @-a --add-config retention.ms=5000000,cleanup.policy=[delete,compact] --delete-config segment.ms
configs --alter --topic @-a --add-config nope=1
configs --alter --topic none --add-config retention.ms=1
configs --describe --topic @-a
configs --describe --topic @-a --all
configs --describe --topic none
configs --alter --entity-type brokers --entity-default --add-config log.retention.ms=999999999
configs --alter --broker 1 --add-config log.segment.bytes=99999999
configs --describe --entity-type brokers
configs --describe --broker-defaults
configs --describe --broker 1 --all
configs --describe --broker 77
configs --alter --group @-g --add-config consumer.session.timeout.ms=50000
configs --describe --group @-g
configs --alter --user @ --add-config SCRAM-SHA-512=[iterations=8192,password=secret]
configs --alter --user @ --add-config producer_byte_rate=102400000,consumer_byte_rate=50
configs --alter --entity-type users --entity-name @ --entity-type clients --entity-default --add-config consumer_byte_rate=1024
configs --alter --client @ --add-config consumer_byte_rate=1024
configs --describe --user @
configs --describe --user @ --client-defaults
~configs --describe --entity-type clients
configs --alter --user @ --delete-config SCRAM-SHA-512
configs --alter --client @ --delete-config producer_byte_rate
~configs --describe --entity-type users
broker-api-versions
cluster cluster-id
cluster list-endpoints
storage format -t 5L6g3nShT-eMCtK--X86sw -c DIR/@.properties
storage format -t 5L6g3nShT-eMCtK--X86sw -c DIR/@.properties
storage format -t 5L6g3nShT-eMCtK--X86sw -c DIR/@.properties --ignore-formatted
`

// An outcome is what a script sees of a tool.
type outcome struct {
	Status int
	Output []string
}

func TestStandInsMatchKafkasTools(t *testing.T) {
	kafkas, b, dir := startToolDriver(t), startBroker(t, map[string]string{"group.initial.rebalance.delay.ms": "0"}), t.TempDir()
	startLaggingGroup(b)
	modern := b.client(kgo.ConsumerGroup("modern"), kgo.ConsumeTopics("orders"), kgo.ServerSideBalancer(), kgo.DisableAutoCommit())
	must(t, "joining", modern.PollFetches(bounded(t)).Err())
	must(t, "writing a plan", os.WriteFile(filepath.Join(dir, "plan.csv"), []byte("orders,0,7\n"), 0o644))
	for _, side := range []string{"java", "gogo"} {
		must(t, "writing settings", os.WriteFile(filepath.Join(dir, side+".properties"), []byte("node.id=1\nprocess.roles=broker,controller\n"+
			"listeners=PLAINTEXT://localhost:1,CONTROLLER://localhost:2\ncontroller.listener.names=CONTROLLER\n"+
			"controller.quorum.voters=1@localhost:2\nlog.dirs="+filepath.Join(dir, side)), 0o644))
	}

	for line := range strings.SplitSeq(strings.TrimSpace(standInScript), "\n") {
		command, input, _ := strings.Cut(strings.TrimPrefix(line, "~"), " < ")
		input = strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t").Replace(input)
		call := func(side string, run func(tool, input string, arguments []string) (int, string, string)) (outcome, string) {
			words := strings.Fields(strings.NewReplacer("@", side, "DIR", dir).Replace(command))
			if words[0] != "storage" {
				words = append(words, "--bootstrap-server", b.Addr)
			}
			status, output, complaints := run(words[0], input, words[1:])
			if strings.Contains(command, "@") {
				output = strings.ReplaceAll(output, side, "@")
			}
			return outcome{status, comparableLines(output, line[0] == '~')}, complaints
		}
		want, theirs := call("java", kafkas.run)
		got, ours := call("gogo", standIns{t}.run)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("kafka-%s (-Kafka +stand-in):\n%s\nKafka's complaints: %.300s\nours: %s", line, diff, theirs, ours)
		}
	}
}

// comparableLines takes out what must differ: the ids of topics, the order within a list of
// settings, and what kafka-storage says of Kafka's own metadata.
func comparableLines(output string, anyOrder bool) []string {
	output = regexp.MustCompile(`TopicId: \S{22}|(?m)^Bootstrap metadata: .*\n| with (metadata.version|cluster id) .*`).ReplaceAllString(output, "")
	lines := strings.Split(output, "\n")
	settings := regexp.MustCompile(`^(.*\tConfigs: |Quota .* are )(.*)`)
	for i, line := range lines {
		if parts := settings.FindStringSubmatch(line); parts != nil {
			items := regexp.MustCompile(`, ?`).Split(parts[2], -1)
			slices.Sort(items)
			lines[i] = parts[1] + strings.Join(items, ",")
		}
	}
	if anyOrder {
		slices.Sort(lines)
	}
	return lines
}

// standIns runs the binary under the names of Kafka's tools.
type standIns struct{ t *testing.T }

func (s standIns) run(tool, input string, arguments []string) (status int, output, complaints string) {
	binary, err := cluster.BuildTidemark()
	must(s.t, "building", err)
	command := exec.CommandContext(bounded(s.t), binary, arguments...)
	var stdout, stderr strings.Builder
	command.Args[0], command.Stdin, command.Stdout, command.Stderr = "kafka-"+tool+".sh", strings.NewReader(input), &stdout, &stderr
	if err := command.Run(); !errors.As(err, new(*exec.ExitError)) {
		must(s.t, "running the stand-in", err)
	}
	return command.ProcessState.ExitCode(), stdout.String(), stderr.String()
}

// A toolDriver is one JVM that runs any of Kafka's tools.
type toolDriver struct {
	t        *testing.T
	requests io.Writer
	answers  *bufio.Reader
}

func startToolDriver(t *testing.T) toolDriver {
	t.Helper()
	command := exec.CommandContext(t.Context(), findKafkaTools(t).path("run-class"), filepath.Join("clients", "ToolDriver.java"))
	command.Stderr = os.Stderr
	requests, err := command.StdinPipe()
	must(t, "making a pipe", err)
	answers, err := command.StdoutPipe()
	must(t, "making a pipe", err)
	process, err := cluster.Spawn(command)
	must(t, "starting the JVM", err)
	t.Cleanup(func() { _ = process.Wait() }) // the end of the test's context kills it
	return toolDriver{t, requests, bufio.NewReader(answers)}
}

func (d toolDriver) run(tool, input string, arguments []string) (status int, output, complaints string) {
	const tools = "org.apache.kafka.tools."
	class := map[string]string{
		"topics": tools + "TopicCommand", "console-producer": tools + "ConsoleProducer", "console-consumer": tools + "consumer.ConsoleConsumer",
		"consumer-groups": tools + "consumer.group.ConsumerGroupCommand", "configs": tools + "ConfigCommand",
		"broker-api-versions": tools + "BrokerApiVersionsCommand", "cluster": tools + "ClusterTool", "storage": "kafka.tools.StorageTool",
	}[tool]
	words := append([]string{class, input}, arguments...)
	for i, word := range words {
		words[i] = base64.StdEncoding.EncodeToString([]byte(word))
	}
	_, err := fmt.Fprintln(d.requests, strings.Join(words, " "))
	must(d.t, "asking the JVM", err)
	answer, err := d.answers.ReadString('\n')
	must(d.t, fmt.Sprint("running ", tool, arguments), err)
	words = strings.Split(strings.TrimSuffix(answer, "\n"), " ")
	status, badStatus := strconv.Atoi(words[0])
	stdout, badOutput := base64.StdEncoding.DecodeString(words[1])
	stderr, badComplaints := base64.StdEncoding.DecodeString(words[2])
	must(d.t, "reading the answer", errors.Join(badStatus, badOutput, badComplaints))
	return status, string(stdout), string(stderr)
}
