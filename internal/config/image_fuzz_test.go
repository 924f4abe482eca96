package config

import (
	"strings"
	"testing"
	"testing/fstest"
)

// A container's variables give an error of one line, or settings that a file can hold.
func FuzzImageEnvironment(f *testing.F) {
	f.Add("KAFKA_NODE_ID=1 KAFKA_LISTENERS=PLAINTEXT://:9092 KAFKA_LOG_RETENTION_HOURS=1 KAFKA_CREATE_TOPICS=a:1:1:compact,b:2:1")
	f.Add("KAFKA_CFG_NODE_ID=0 KAFKA_CFG_PROCESS_ROLES=controller,broker KAFKA_CLIENT_USERS=a,b KAFKA_CLIENT_PASSWORDS=c,d")
	f.Add("KAFKA_ZOOKEEPER_CONNECT=zk:2181 KAFKA_ADVERTISED_HOST_NAME=kafka KAFKA_BROKER_ID=1 KAFKA_OPTS=-Da=b KAFKA_A__B___C=1")
	f.Fuzz(func(t *testing.T, environment string) {
		n, topics, err := LoadImage(Image{Environment: strings.Split(environment, " "), Root: fstest.MapFS{}})
		if err != nil {
			if strings.ContainsAny(err.Error(), "\r\n") {
				t.Errorf("more than one line: %q", err)
			}
			return
		}
		if _, err := parseProperties([]byte(n.Properties())); err != nil || len(n.Listeners) == 0 {
			t.Errorf("unusable settings (%v): %s", err, n.Properties())
		}
		for _, topic := range topics {
			if topic.Name == "" {
				t.Errorf("a topic without a name among %+v", topics)
			}
		}
	})
}
