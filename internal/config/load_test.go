package config

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// kraftFile sets what Kafka's stock file for one combined node sets.
const kraftFile = `process.roles=broker,controller
node.id=1
controller.quorum.bootstrap.servers=localhost:9093
listeners=PLAINTEXT://:9092,CONTROLLER://:9093
inter.broker.listener.name=PLAINTEXT
advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
num.network.threads=3
num.io.threads=8
socket.send.buffer.bytes=102400
socket.receive.buffer.bytes=102400
socket.request.max.bytes=104857600
log.dirs=/tmp/kraft-combined-logs
num.partitions=1
num.recovery.threads.per.data.dir=2
offsets.topic.replication.factor=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.retention.hours=168
log.segment.bytes=1073741824
log.retention.check.interval.ms=300000
`

func load(t testing.TB, file string, overrides ...string) *Node {
	t.Helper()
	n, err := Load([]byte(file), overrides)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Node{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantParts(t *testing.T, message string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(message, part) {
			t.Errorf("%q lacks %q", message, part)
		}
	}
}

func TestNoFile(t *testing.T) {
	got, err := Load(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	local := []Listener{{"PLAINTEXT", "localhost", 9092}}
	wantEqual(t, "node", got, &Node{
		IsBroker: true, IsController: true, ElectionTimeout: time.Second, ControlledShutdown: true, PreferredLeaderInterval: 5 * time.Minute,
		Cleaner: load(t, "").Cleaner, Limits: load(t, "").Limits,
		ID: 1, Listeners: local, Advertised: local, InterBrokerListener: "PLAINTEXT",
		LogDirs: []string{"data"}, MetadataDir: "data",
		HTTPAddress: "127.0.0.1:9080", LogLevel: "info", LogFormat: "console", MetricsMaxSeries: 60_000,
		MetadataBytesBetweenSnapshots: 20 << 20, BrokerSessionTimeout: 2 * time.Second, BrokerHeartbeatInterval: time.Second / 2,
		AutoCreateTopics: true, DeleteTopics: true, NumPartitions: 1, DefaultReplicationFactor: 1, MinInsyncReplicas: 1, MaxBrokerPartitions: 50_000,
		MaxRequestBytes: 100 << 20, ConnectionsMaxIdle: 10 * time.Minute,
		FetchMaxBytes: 55 << 20, FetchSessionSlots: 1000, MaxRequestPartitions: 2000, MaxInflatedBatchBytes: 256 << 20,
		ReplicaLagTime: 30 * time.Second, ReplicaFetchers: 1, ReplicaFetchWait: 500 * time.Millisecond, ReplicaFetchBackoff: time.Second,
		ReplicaSocketTimeout: 30 * time.Second, ReplicaFetchMinBytes: 1, ReplicaFetchMaxBytes: 1 << 20, ReplicaFetchResponseMaxBytes: 10 << 20,
		RecoveryPointCheckpointInterval: time.Minute, LogStartCheckpointInterval: time.Minute, HighWatermarkCheckpointInterval: 5 * time.Second,
		RetentionCheckInterval: 5 * time.Minute, ProducerExpiration: 24 * time.Hour, ProducerExpirationCheckInterval: 10 * time.Minute,
		GroupMinSessionTimeout: 6 * time.Second, GroupMaxSessionTimeout: 30 * time.Minute, GroupMaxSize: 1<<31 - 1, GroupMembersMaxBytes: 128 << 20,
		ConsumerProtocol: true, ConsumerGroups: ConsumerGroups{
			MaxMembers: 1<<31 - 1, Assignors: []string{"uniform", "range"}, RegexRefreshInterval: 10 * time.Minute, Upgrade: true, Downgrade: true,
		},
		OffsetMetadataMaxBytes: 4096, OffsetsCommitTimeout: 5 * time.Second, OffsetsRetention: 7 * 24 * time.Hour, OffsetsRetentionCheckInterval: 10 * time.Minute,
		OffsetsTopicPartitions: 50, OffsetsTopicReplicationFactor: 1, OffsetsTopicSegmentBytes: 100 << 20,
		Transactions: Transactions{
			MaxTimeout: 15 * time.Minute, IDExpiration: 7 * 24 * time.Hour, VerifyPartitions: true,
			TopicPartitions: 50, TopicReplicationFactor: 1, TopicMinISR: 1, TopicSegmentBytes: 100 << 20,
		},
	})
}

func TestEmptyFileHasKafkasDefaults(t *testing.T) {
	n := load(t, "")
	wantEqual(t, "listeners", n.Listeners, []Listener{{"PLAINTEXT", "", 9092}})
	wantEqual(t, "directories", n.LogDirs, []string{"/tmp/kafka-logs"})
	wantEqual(t, "HTTP address", n.HTTPAddress, "")
	wantEqual(t, "rebalance delay", n.GroupInitialRebalanceDelay, 3*time.Second)
	wantParts(t, fmt.Sprint(n.Warnings), "/tmp/kafka-logs", "set log.dirs")
}

func TestKafkasStockSettings(t *testing.T) {
	n := load(t, kraftFile)
	wantEqual(t, "listeners", n.Listeners, []Listener{{"PLAINTEXT", "", 9092}})
	wantEqual(t, "controller listeners", n.ControllerListeners, []Listener{{"CONTROLLER", "", 9093}})
	wantEqual(t, "advertised", n.Advertised, []Listener{{"PLAINTEXT", "localhost", 9092}})
	wantEqual(t, "send buffer", n.SendBufferBytes, 102400)
	wantEqual(t, "warnings", n.Warnings, nil)
	if len(n.Notices) != 2 {
		t.Fatalf("notices: %q", n.Notices)
	}
	wantParts(t, n.Notices[0], "not built", "share.coordinator.state.topic.min.isr")
	wantParts(t, n.Notices[1], "without effect", "num.io.threads")
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(kraftFile) }
	for name, file := range map[string]string{
		"CRLF":              replace("\n", "\r\n"),
		"byte order mark":   "\uFEFF" + kraftFile,
		"trailing blanks":   replace("\n", " \t\n"),
		"colons":            replace("=", ": "),
		"spaces":            replace("=", " = ", ",", " , ", "\n", "\n  "),
		"continued":         replace(",", ",\\\n    "),
		"lower case":        strings.ToLower(kraftFile),
		"no final newline":  strings.TrimSpace(kraftFile),
		"UTF-16LE":          inUTF16("\uFEFF"+kraftFile, binary.LittleEndian),
		"UTF-16BE":          inUTF16("\uFEFF"+kraftFile, binary.BigEndian),
		"Latin-1 comment":   "# caf\xe9\n" + kraftFile,
		"all of it at once": "\uFEFF" + strings.ToLower(replace("=", " : ", ",", ", \\ \r\n\t", "\n", "  \r\n")),
	} {
		wantEqual(t, name, load(t, file), load(t, kraftFile))
	}
}

func TestOverridesWin(t *testing.T) {
	n := load(t, "num.partitions=junk\nlog.dirs=/a", "num.partitions=2", " num.partitions = 3 ", `log.dirs=b\c/,d,./d`)
	wantEqual(t, "partitions", n.NumPartitions, 3)
	wantEqual(t, "directories", n.LogDirs, []string{`b\c`, "d"})
	wantEqual(t, "metadata directory", n.MetadataDir, `b\c`)
	wantEqual(t, "warnings", n.Warnings, nil)

	for override, want := range map[string]string{"node.id": "node.id=VALUE", "=1": "key=value", "hunter2": "number 1"} {
		_, err := Load(nil, []string{override})
		wantParts(t, fmt.Sprint(err), want)
	}
}

func TestListeners(t *testing.T) {
	n := load(t, `listeners=in://0.0.0.0:0,tc-0://[::1]:0,Out://:3,ctl://:4,
advertised.listeners=OUT://my_host.example:30
listener.security.protocol.map=in:plaintext,TC-0:PLAINTEXT,out : PLAINTEXT,ctl:PLAINTEXT,unused:SSL
controller.listener.names=Ctl`)
	wantEqual(t, "advertised", n.Advertised, []Listener{{"IN", "", 0}, {"TC-0", "::1", 0}, {"OUT", "my_host.example", 30}})
	wantEqual(t, "bound", n.Listeners[0].Address()+" "+n.Listeners[1].Address(), "0.0.0.0:0 [::1]:0")
	wantEqual(t, "controller listeners", n.ControllerListeners, []Listener{{"CTL", "", 4}})
	wantEqual(t, "inter-broker listener", n.InterBrokerListener, "IN")
}

func TestNodeID(t *testing.T) {
	for file, want := range map[string]int32{"node.id=0": 0, "broker.id=7": 7, "broker.id=-1": 1, "node.id=4\nbroker.id=4": 4, "node.id=4\nbroker.id=-1": 4} {
		wantEqual(t, file, load(t, file).ID, want)
	}
}

func TestFourHeartbeatsFitInASession(t *testing.T) {
	for file, want := range map[string]string{
		"broker.heartbeat.interval.ms=2000":                               "2s 8s",
		"broker.session.timeout.ms=400":                                   "100ms 400ms",
		"broker.session.timeout.ms=9000":                                  "500ms 9s",
		"broker.session.timeout.ms=900\nbroker.heartbeat.interval.ms=400": "400ms 900ms",
	} {
		n := load(t, file)
		wantEqual(t, file, fmt.Sprint(n.BrokerHeartbeatInterval, n.BrokerSessionTimeout), want)
	}
}

func TestLongestTimeDoesNotOverflow(t *testing.T) {
	if idle := load(t, "connections.max.idle.ms="+maxLong).ConnectionsMaxIdle; 2*idle < 100*365*24*time.Hour {
		t.Errorf("got %v", idle)
	}
	wantEqual(t, "no limit", load(t, "connections.max.idle.ms=-1").ConnectionsMaxIdle, 0)
}

// Each refusal names the key and the value on the file's first line, and a remedy.
func TestRefusals(t *testing.T) {
	for file, remedy := range map[string]string{
		"num.partitions=0":                 "at least 1",
		"num.partitions=":                  "integer",
		"num.partitions=3 # three":         "no special meaning",
		"node.id=2147483648":               "32-bit",
		"log.segment.bytes=1GB":            "at least 1048576",
		"log.retention.hours=0":            "other than 0",
		"auto.create.topics.enable=yes":    "true or false",
		"compression.type=none":            "uncompressed",
		"log.cleanup.policy=delete,remove": "compact, delete",
		"tidemark.http.address=9080":       "host:port",
		"tidemark.cluster.id=a b":          "letters",
		"broker.id=2\nnode.id=1":           "node.id=1",
		"log.dirs=":                        "at least one",
		`log.dirs=C:\temp`:                 "write /",

		// Kafka 4.4 refuses both too.
		"ssl.client.auth=REQUIRED":                   "one of required",
		"listener.name.ssl.ssl.client.auth=REQUIRED": "one of required",

		"group.min.session.timeout.ms=9999999":                          "group.max.session.timeout.ms",
		"group.max.session.timeout.ms=1":                                "group.min.session.timeout.ms",
		"broker.heartbeat.interval.ms=9\nbroker.session.timeout.ms=9":   "quarter",
		"listeners=localhost:9092":                                      "NAME://host:port",
		"listeners=PLAINTEXT://:65536":                                  "65535",
		"listeners=PLAINTEXT://::1:1":                                   "brackets",
		"listeners=PLAINTEXT://:1,plaintext://:2":                       "own name",
		"listeners=PLAINTEXT://a:1,C://:1\ncontroller.listener.names=C": "share port 1",
		"listeners=C://:1\ncontroller.listener.names=C":                 "listener for clients",
		"listeners=INSIDE://:1":                                         "INSIDE:PLAINTEXT",
		"listeners=PLAINTEXT://:1,CONTROLLER://:2":                      "controller.listener.names=CONTROLLER",
		"listener.security.protocol.map=A:TLS":                          "NAME:PROTOCOL",
		"listener.security.protocol.map=A:SSL,a:PLAINTEXT":              "keep one",
		"advertised.listeners=OTHER://a:1":                              "no listener is named OTHER",
		"advertised.listeners=PLAINTEXT://0.0.0.0:1":                    "cannot connect",
		"inter.broker.listener.name=OTHER":                              "such as PLAINTEXT",

		"security.inter.broker.protocol=SSL":                           "no listener named SSL",
		"authorizer.class.name=a.StandardAuthorizer":                   "cannot load Java classes",
		"create.topic.policy.class.name=a.Policy":                      "plug-in",
		"listener.name.a.plain.sasl.server.callback.handler.class=a.B": "plug-in",
		"remote.log.storage.system.enable=true":                        "tiered storage",
		"process.roles=broker":                                         "broker,controller",
		"controller.quorum.voters=1@a:1,1@b:1":                         "its own id and address",
		"controller.quorum.voters=1@a:1,2@b:0":                         "id@host:port",
		"controller.quorum.voters=2@a:1":                               "node.id is 1",
		"controller.quorum.voters=a:1":                                 "id@host:port",
		"controller.quorum.bootstrap.servers=a:1,a:01":                 "its own id and address",
		"controller.quorum.bootstrap.servers=a":                        "host:port",
	} {
		properties, _ := parseProperties([]byte(file))
		_, err := Load([]byte(file), nil)
		wantParts(t, fmt.Sprint(err), fmt.Sprintf("%s=%q (line 1): ", properties[0].key, properties[0].value), remedy)
	}
}

func TestUnsupportedSettingsMayBeEmptyOrDefault(t *testing.T) {
	n := load(t, "", "log.dirs=d", "authorizer.class.name=", "metric.reporters=", "remote.log.storage.system.enable=FALSE",
		"listener.name.a.principal.builder.class="+brokerTable["principal.builder.class"].fallback)
	wantEqual(t, "warnings", n.Warnings, nil)
}

func TestWarnings(t *testing.T) {
	for lines, want := range map[string]string{
		"num.partition=3":                          `"num.partition" (line 2) is not a broker setting and is ignored; the nearest is num.partitions`,
		"listners=x":                               "the nearest is listeners", //nolint:misspell // the typo is the input
		"KAFKA_NUM_PARTITIONS=3":                   "the nearest is num.partitions",
		"max.message.bytes=3":                      "the nearest is message.max.bytes",
		"listener.name.a.num.partitions=3":         "is not a broker setting",
		"zookeeper.connect=a:2181":                 "ZooKeeper",
		"node.id=1\nnode.id=2":                     "node.id is set on lines 2 and 3",
		"log.dir=e":                                "log.dirs is set",
		`broker.rack="a"`:                          "taken literally",
		"metadata.log.dir=~/m":                     "taken literally",
		"metadata.log.dir=m # fast disk":           "taken literally",
		"offsets.topic.replication.factor=3":       "consumer groups will not work",
		"default.replication.factor=3":             "cannot be created",
		"controller.quorum.bootstrap.servers=b:93": "cluster of its own",
	} {
		warnings := load(t, "log.dirs=d\n"+lines).Warnings
		if len(warnings) != 1 || !strings.Contains(warnings[0], want) {
			t.Errorf("%q: got %q, want %q", lines, warnings, want)
		}
	}

	var wrongFile strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&wrongFile, "other.key%d=1\n", i)
	}
	wantEqual(t, "number of warnings", len(load(t, wrongFile.String()).Warnings), maxWarnings+1)
}

func TestSecretsStaySecret(t *testing.T) {
	for _, file := range []string{
		"ssl.key.password=hunter2\nssl.key.password=hunter2",
		"ssl.key.pasword=hunter2",
		"listener.name.a.plain.sasl.jaas.config=hunter2",
		"sasl.jaas.config=module required\n  password=\"hunter2\";",
		"ssl.keystore.key=-----BEGIN\nMIIhunter2+/AB\nhunter2",
		"num.partitions=1\\\nssl.key.password=hunter2",
		"listeners=PLAINTEXT://:1,\\\nssl.key.password=hunter2",
		"listeners=PLAINTEXT://:1,\\\nsasl.jaas.config=a,hunter2",
		`ssl.key.password=hunter2\u`,
	} {
		n, err := Load([]byte(file), nil)
		shown := fmt.Sprint(err)
		if err == nil {
			shown = fmt.Sprint(n.Warnings, n.Notices)
			for _, entry := range n.DescribeBroker(Layers{}) {
				shown += entry.Key + summary(entry)
			}
		}
		if strings.Contains(strings.ToLower(shown), "hunter2") {
			t.Errorf("%q shows its secret", file)
		}
	}
}

func BenchmarkLoad(b *testing.B) {
	for b.Loop() {
		load(b, kraftFile)
	}
}
