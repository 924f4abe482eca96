package config

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
)

func loadContainer(environment string, files map[string]string) (*Node, []FirstTopic, error) {
	root := fstest.MapFS{}
	for name, content := range files {
		root[name[1:]] = &fstest.MapFile{Data: []byte(content)}
	}
	return LoadImage(Image{Environment: strings.Fields(environment), Root: root})
}

func TestImageDialects(t *testing.T) {
	const unset = "(unset)"
	for _, test := range []struct {
		name, environment string
		files, want       map[string]string
	}{
		{"nothing", "PATH=/bin", nil, map[string]string{"log.dirs": imageDataDir, "advertised.listeners": unset, clusterIDKey: apacheClusterID}},
		{"data keeps its id", "", map[string]string{imageDataDir + "/meta.properties": ""}, map[string]string{clusterIDKey: unset}},
		{
			"underscores", "CLUSTER_ID=abc KAFKA_LISTENER_NAME_A__B_SCRAM___SHA___256_SASL_JAAS_CONFIG=x", nil,
			map[string]string{"listener.name.a_b.scram-sha-256.sasl.jaas.config": "x", clusterIDKey: "abc"},
		},
		{
			"listeners follow the advertised", "KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://[::1]:1,B://kafka:2 KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=PLAINTEXT:PLAINTEXT,B:PLAINTEXT", nil,
			map[string]string{"listeners": "PLAINTEXT://0.0.0.0:1,B://0.0.0.0:2"},
		},
		{
			"empty variables", "KAFKA_LISTENERS= KAFKA_NUM_PARTITIONS= KAFKA_SSL_ENDPOINT_IDENTIFICATION_ALGORITHM=", nil,
			map[string]string{"listeners": unset, "num.partitions": unset, "ssl.endpoint.identification.algorithm": ""},
		},
		{
			"Kubernetes", "KAFKA_PORT=tcp://10.0.0.1:9092 KAFKA_SERVICE_HOST=10.0.0.1 KAFKA_PORT_9092_TCP_PORT=9092 KAFKA_UI_PORT=tcp://10.0.0.2:80", nil,
			map[string]string{"listeners": unset, "service.host": unset, "port.9092.tcp.port": unset, "ui.port": unset},
		},
		{
			"the environment wins over a mounted file", "KAFKA_NUM_PARTITIONS=3", map[string]string{mountedSettings: "num.partitions=2\nlog.dirs=/data"},
			map[string]string{"num.partitions": "3", "log.dirs": "/data"},
		},
		{
			"secrets", "KAFKA_SSL_KEYSTORE_FILENAME=a.jks KAFKA_SSL_KEY_CREDENTIALS=key", map[string]string{secretsDir + "/key": "secret\r\n"},
			map[string]string{"ssl.keystore.location": secretsDir + "/a.jks", "ssl.key.password": "secret"},
		},
		{
			"Bitnami", "KAFKA_CFG_NUM_PARTITIONS=3 KAFKA_NUM_PARTITIONS=2 KAFKA_CFG_LISTENER_NAME_SASL_SSL_SSL_CLIENT_AUTH=none", nil,
			map[string]string{"num.partitions": "3", "log.dirs": bitnamiDataDir, "listener.name.sasl_ssl.ssl.client.auth": "none", clusterIDKey: unset},
		},
		{
			"Bitnami's file wins", "KAFKA_CFG_NUM_PARTITIONS=3 KAFKA_CLUSTER_ID=a KAFKA_KRAFT_CLUSTER_ID=b", map[string]string{bitnamiSettings: "node.id=4"},
			map[string]string{"num.partitions": unset, "node.id": "4", clusterIDKey: "a"},
		},
		{
			"a file in place of Bitnami's own", "KAFKA_CFG_NUM_PARTITIONS=3", map[string]string{bitnamiBase: "num.partitions=2\nlog.retention.hours=-1"},
			map[string]string{"num.partitions": "3", "log.retention.hours": "-1"},
		},
		{
			"Bitnami's TLS and SASL",
			"KAFKA_CFG_LISTENERS=SASL_SSL://:1 KAFKA_CFG_SASL_ENABLED_MECHANISMS=PLAIN,SCRAM-SHA-256 KAFKA_TLS_TYPE=PEM KAFKA_CLIENT_USERS=a;b KAFKA_CLIENT_PASSWORDS_FILE=/p",
			map[string]string{"/p": `x,y"` + "\n", "/opt/bitnami/kafka/config/certs/kafka.keystore.pem": "chain", "/opt/bitnami/kafka/config/certs/kafka.keystore.key": "key"},
			map[string]string{
				"ssl.keystore.certificate.chain": "chain", "ssl.keystore.key": "key", "ssl.client.auth": "required",
				"listener.name.sasl_ssl.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required user_a="x" user_b="y\"";`,
				"tidemark.scram.users":                          `SCRAM-SHA-256=[name="a",password="x"],SCRAM-SHA-256=[name="b",password="y\""]`,
			},
		},
		{
			"wurstmeister", "KAFKA_ZOOKEEPER_CONNECT=zk:2181 KAFKA_BROKER_ID=-1 KAFKA_ADVERTISED_HOST_NAME=box KAFKA_ADVERTISED_PORT=32768", nil,
			map[string]string{"zookeeper.connect": unset, "listeners": "PLAINTEXT://:9092", "advertised.listeners": "PLAINTEXT://box:32768"},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			n, _, err := loadContainer(test.environment, test.files)
			if err != nil {
				t.Fatal(err)
			}
			got := map[string]string{}
			for key := range test.want {
				if got[key] = n.given[key].value; !n.isGiven(key) {
					got[key] = unset
				}
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Error(diff)
			}
			// Confluent's scripts pass the settings on as a file.
			if again, _, err := LoadImage(Image{File: []byte(n.Properties())}); err != nil || again.Properties() != n.Properties() {
				t.Errorf("the settings don't survive as a file: %v\n%s", err, n.Properties())
			}
		})
	}
}

func TestImageRefusals(t *testing.T) {
	for environment, want := range map[string]string{
		"KAFKA_NUM_PARTITIONS=many": "(from the environment)",
		"KAFKA_CFG_ZOOKEEPER_CONNECT=zk KAFKA_CFG_DEFAULT_REPLICATION_FACTOR=2":   "KAFKA_CFG_PROCESS_ROLES=",
		"KAFKA_SSL_KEY_CREDENTIALS=absent":                                        "/etc/kafka/secrets/absent",
		"KAFKA_CFG_NODE_ID=0 KAFKA_CLIENT_USERS=a,b KAFKA_CLIENT_PASSWORDS=first": "2 names",
		"KAFKA_CREATE_TOPICS=orders:3":                                            "name:partitions:replicas",
	} {
		if _, _, err := loadContainer(environment, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", environment, err, want)
		}
	}
}

func TestSeveralBrokersAroundZooKeeperStop(t *testing.T) {
	const zooKeeper = "KAFKA_ZOOKEEPER_CONNECT=zk1,zk2,zk3 "
	for environment, sign := range map[string]string{
		"KAFKA_BROKER_ID=2":                        "broker.id",
		"KAFKA_BROKER_ID=1002":                     "broker.id",
		"KAFKA_NODE_ID=2":                          "node.id",
		"BROKER_ID_COMMAND=hostname":               "BROKER_ID_COMMAND",
		"KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR=3": "offsets.topic.replication.factor",
		"KAFKA_MIN_INSYNC_REPLICAS=2":              "min.insync.replicas",
		"KAFKA_TRANSACTION_STATE_LOG_MIN_ISR=2":    "transaction.state.log.min.isr",
		"KAFKA_CREATE_TOPICS=a:4:1,b:1:3":          `"b", with 3 replicas`,
		"KAFKA_ADVERTISED_HOST_NAME=kafka2":        "kafka2",
		"KAFKA_BROKER_ID=1 KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://shop-broker-02.local:9092": "shop-broker-02",
	} {
		_, _, err := loadContainer(zooKeeper+environment, nil)
		if err == nil || !strings.Contains(err.Error(), sign) || !strings.Contains(err.Error(), "KAFKA_CONTROLLER_QUORUM_VOTERS=") {
			t.Errorf("%s: got %v, want the remedy and %q", environment, err, sign)
		}
		// The remedy for a broker that is alone after all.
		if _, _, err := loadContainer(zooKeeper+environment+" KAFKA_PROCESS_ROLES=broker,controller", nil); err != nil {
			t.Errorf("%s, with roles: %v", environment, err)
		}
	}
	for environment, notice := range map[string]string{
		"KAFKA_BROKER_ID=0 KAFKA_CREATE_TOPICS=a:3:1":            "KAFKA_CONTROLLER_QUORUM_VOTERS=",
		"KAFKA_BROKER_ID=1001 KAFKA_ADVERTISED_HOST_NAME=kafka1": "cluster of one",
		"KAFKA_ADVERTISED_HOST_NAME=10.0.0.2":                    "cluster of one",
		"HOSTNAME_COMMAND=hostname":                              "have no effect: HOSTNAME_COMMAND",
	} {
		if n, _, err := loadContainer(zooKeeper+environment, nil); err != nil {
			t.Errorf("%s: %v", environment, err)
		} else if !strings.Contains(strings.Join(n.Notices, "\n"), notice) {
			t.Errorf("%s: no %q in %q", environment, notice, n.Notices)
		}
	}
}

func TestFirstTopics(t *testing.T) {
	want := []FirstTopic{{"a", 3, 1, ""}, {"b", 1, 2, "compact,delete"}}
	for list, separator := range map[string]string{
		"a:3:1,b:1:2:compact,delete": ",", " a:3:1,\r\n b:1:2:compact,delete,\n": ",", "a:3:1\nb:1:2:compact,delete": `$'\n'`, //nolint:gocritic // the blanks are what is tested
	} {
		if got, err := parseFirstTopics(list, separator); err != nil || !cmp.Equal(want, got) {
			t.Errorf("%q gives %v, %v", list, got, err)
		}
	}
}

func TestLoadIgnoresTheEnvironment(t *testing.T) {
	t.Setenv("KAFKA_NUM_PARTITIONS", "7")
	if n, err := Load([]byte("log.dirs=/data"), nil); err != nil || n.NumPartitions != 1 {
		t.Errorf("got %v, %v", n, err)
	}
}
