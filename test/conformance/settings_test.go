package conformance

import (
	"errors"
	"fmt"
	"net"
	"os"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

// The second listener's advertised address, which nothing dials.
const outsideHost, outsidePort = "broker.invalid", 443

// startNodeWithOutsideListener is startNode with a second listener for clients, whose address it returns too.
func startNodeWithOutsideListener(t *testing.T, settings map[string]string) (node *cluster.Node, outside string) {
	t.Helper()
	outside, release, err := cluster.ReservePort()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(release)
	if node, err = cluster.Prepare(nodeOptions(target.kind, settings)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(node.Stop(), node.Close()); err != nil {
			t.Error(err)
		}
	})
	// The ports are known only once the file is written. Of two lines with one key, the later counts.
	properties, err := os.ReadFile(node.PropertiesFile)
	if err != nil {
		t.Fatal(err)
	}
	properties = fmt.Appendf(properties, `
listeners=PLAINTEXT://%[1]s,outside://%[2]s,CONTROLLER://%[3]s
advertised.listeners=OUTSIDE://%[4]s:%[5]d,PLAINTEXT://%[1]s
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
`, node.Addr, outside, node.ControllerAddr, outsideHost, outsidePort)
	if err := errors.Join(os.WriteFile(node.PropertiesFile, properties, 0o600), node.Restart()); err != nil {
		t.Fatal(err)
	}
	return node, outside
}

func TestNodeWithItsOwnAddressesAndDefaults(t *testing.T) {
	node, outside := startNodeWithOutsideListener(t, map[string]string{
		"node.id":                          "0",
		"broker.rack":                      "east-1",
		"num.partitions":                   "3",
		"offsets.topic.num.partitions":     "4",
		"max.request.partition.size.limit": "2",
		"message.max.bytes":                "5000",
		"log.retention.hours":              "100",
		"log.roll.hours":                   "2",
		"log.roll.ms":                      "60000",
		"min.insync.replicas":              "2",
		"ssl.key.password":                 "secret",
		"misspelt.password":                "secret",
	})
	t.Run("each listener advertises its own address", func(t *testing.T) {
		for addr, want := range map[string]string{node.Addr: node.Addr, outside: fmt.Sprint(outsideHost, ":", outsidePort)} {
			c := connectTo(t, addr)
			broker := c.broker()
			wantEqual(t, "address", net.JoinHostPort(broker.Host, fmt.Sprint(broker.Port)), want)
			wantEqual(t, "id", broker.NodeID, 0)
			wantEqual(t, "rack", broker.Rack, new("east-1"))
			c.wantClusterAsInMetadata(describeClusterVersion)
			c.produce(c.createTopic(1), 0, batchOf("through this listener"))
		}
	})
	t.Run("the controller's listener serves no clients", func(t *testing.T) {
		c := connectTo(t, node.ControllerAddr)
		_, listed := listedRanges(call(c, 3, apiVersionsRequest()))[kmsg.Produce]
		wantEqual(t, "Produce is listed", listed, false)
		send(c, metadataVersion, metadataRequest())
		c.wantClosed()
	})
	t.Run("new topics get the default partitions", func(t *testing.T) {
		c, automatic, explicit := connectTo(t, node.Addr), uniqueName(), uniqueName()
		call(c, metadataVersion, autoCreateRequest(automatic, "__consumer_offsets"))
		c.awaitTopic(automatic, 3)
		c.awaitTopic("__consumer_offsets", 4)
		wantEqual(t, "partitions for -1", c.tryCreate(createTopicsVersion, createTopicsRequest(newTopic(explicit, -1)))[explicit].NumPartitions, 3)
	})
	t.Run("the broker limits a page", func(t *testing.T) {
		c := connectTo(t, node.Addr)
		name := c.createTopic(3).name
		wantEqual(t, "page", spellPage(c.describePage(100, nil, name), name), ":01, next :2")
	})
	t.Run("a topic inherits from the file", func(t *testing.T) { wantTopicLayersFromFile(connectTo(t, node.Addr)) })
	t.Run("the broker describes its file", func(t *testing.T) { wantBrokerLayersFromFile(connectTo(t, node.Addr)) })
}

func wantTopicLayersFromFile(c *client) {
	settings := c.describeSettings(topicResource(c.createTopic(1, "max.message.bytes=6000").name))
	for key, want := range map[string][]string{
		"max.message.bytes": {
			"max.message.bytes=6000 DYNAMIC_TOPIC_CONFIG", "max.message.bytes=6000 DYNAMIC_TOPIC_CONFIG",
			"message.max.bytes=5000 STATIC_BROKER_CONFIG", "message.max.bytes=1048588 DEFAULT_CONFIG",
		},
		"retention.ms": {"retention.ms=360000000 DEFAULT_CONFIG"},
		"segment.ms": {
			"segment.ms=60000 STATIC_BROKER_CONFIG", "log.roll.ms=60000 STATIC_BROKER_CONFIG",
			"log.roll.hours=2 STATIC_BROKER_CONFIG", "log.roll.hours=168 DEFAULT_CONFIG",
		},
	} {
		wantEqual(c.t, key, settingLayers(settings[key]), want)
	}
	wantEqual(c.t, "min.insync.replicas", *settings["min.insync.replicas"].Value, "2")

	inheriting := c.createTopic(1)
	c.produce(inheriting, 0, batchOfSize(c.t, 5000))
	wantCode(c.t, "a batch above the file's limit", c.tryProduce(inheriting, batchOfSize(c.t, 5001).Bytes()).ErrorCode, messageTooLarge)
}

func wantBrokerLayersFromFile(c *client) {
	settings := c.describeSettings(brokerResource(0))
	for key, want := range map[string][]string{
		"log.retention.ms": {"log.retention.ms=null DEFAULT_CONFIG"},
		"log.retention.hours": {
			"log.retention.hours=100 STATIC_BROKER_CONFIG", "log.retention.hours=100 STATIC_BROKER_CONFIG", "log.retention.hours=168 DEFAULT_CONFIG",
		},
		"ssl.key.password":  {"ssl.key.password=null STATIC_BROKER_CONFIG", "ssl.key.password=null STATIC_BROKER_CONFIG"},
		"misspelt.password": {"misspelt.password=null STATIC_BROKER_CONFIG", "misspelt.password=null STATIC_BROKER_CONFIG"},
	} {
		wantEqual(c.t, key, settingLayers(settings[key]), want)
	}
	wantEqual(c.t, "a password is sensitive", settings["ssl.key.password"].IsSensitive, true)
	wantEqual(c.t, "an unknown key is sensitive", settings["misspelt.password"].IsSensitive, true)
}

func TestNodeThatIsLockedDown(t *testing.T) {
	const maxRequestBytes = 20_000
	node := startNode(t, map[string]string{
		"auto.create.topics.enable": "false",
		"delete.topic.enable":       "false",
		"socket.request.max.bytes":  fmt.Sprint(maxRequestBytes),
	})
	t.Run("Metadata creates nothing", func(t *testing.T) {
		c, name := connectTo(t, node.Addr), uniqueName()
		for _, version := range []int16{0, 3, 4, metadataVersion} {
			got := topicCodes(t, call(c, version, autoCreateRequest(name, "__consumer_offsets")))
			wantEqual(t, "topics", got, map[string]code{name: unknownTopicOrPartition, "__consumer_offsets": unknownTopicOrPartition})
		}
		c.wantNoTopics(name, "__consumer_offsets")
	})
	t.Run("DeleteTopics deletes nothing", func(t *testing.T) {
		c := connectTo(t, node.Addr)
		kept := c.createTopic(1)
		for version := oldestServed(t, 1); version <= deleteTopicsVersion; version++ {
			for _, name := range []string{kept.name, uniqueName()} {
				got := only(t, call(c, version, deleteTopicsRequest(name)).Topics)
				wantCode(t, fmt.Sprint("v", version), got.ErrorCode, since(3, version, topicDeletionDisabled, invalidRequest))
				wantEqual(t, "name", got.Topic, &name)
			}
		}
		wantEqual(t, "by id", c.tryDelete(kmsg.DeleteTopicsRequestTopic{TopicID: kept.id}), []deletion{{ID: kept.id, Code: topicDeletionDisabled}})
		c.produce(kept, 0, batchOf("still here"))
	})
	t.Run("a request may be as large as the limit", func(t *testing.T) {
		c, r := connectTo(t, node.Addr), metadataRequest()
		body := bodyAt(metadataVersion, r)
		const sizeBytes = 4
		spare := maxRequestBytes + sizeBytes - len(rawclient.Frame(c.conn.Header(r), body))
		only(t, sendBody(c, metadataVersion, r, append(body, make([]byte, spare)...), nil).await().Brokers)
		c.write(frameSizeOnly(maxRequestBytes + 1))
		c.wantClosed()
	})
}
