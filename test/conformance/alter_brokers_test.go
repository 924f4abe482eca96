package conformance

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAlteringBrokers(t *testing.T) {
	node := startNode(t, map[string]string{"message.max.bytes": "5000"})
	self, all := brokerResource(node.ID), brokerResource("")

	t.Run("refusals", func(t *testing.T) { testBrokerRefusals(t, connectTo(t, node.Addr), self, all) })
	t.Run("layers", func(t *testing.T) { testDynamicLayers(t, connectTo(t, node.Addr), self, all) })
	t.Run("replacing", func(t *testing.T) {
		c := connectTo(t, node.Addr)
		c.edit(self, "log.roll.ms=600000", "log.cleanup.policy+=compact")
		c.awaitOwnSettings(self, settingValues{"log.roll.ms": "600000", "log.cleanup.policy": "delete,compact"})
		wantEqual(t, "a broker's", c.replace(self, "max.connections=5000"), none)
		c.awaitOwnSettings(self, settingValues{"max.connections": "5000"})

		wantEqual(t, "the defaults, without a minimum ISR", c.replace(all, "message.max.bytes=1000"), invalidConfig)
		wantEqual(t, "the defaults", c.replace(all, "message.max.bytes=1000", "min.insync.replicas=2"), none)
		c.awaitOwnSettings(all, settingValues{"message.max.bytes": "1000", "min.insync.replicas": "2"})
	})
	t.Run("a restart keeps them", func(t *testing.T) {
		c := connectTo(t, node.Addr)
		log := c.createTopic(1, "flush.ms=5")
		c.edit(self, "message.max.bytes=900", "leader.replication.throttled.rate=1000")
		c.edit(topicResource(log.name), "-flush.ms", "segment.ms=700000")
		if err := node.Stop(); err != nil {
			t.Fatal(err)
		}
		if err := node.Restart(); err != nil {
			t.Fatal(err)
		}
		c = connectTo(t, node.Addr)
		c.awaitTopic(log.name, 1)
		c.awaitOwnSettings(topicResource(log.name), settingValues{"segment.ms": "700000"})
		c.awaitProduceVerdict(log, batchOfSize(t, 901), messageTooLarge)
		c.awaitProduceVerdict(log, batchOfSize(t, 900), none)
	})
}

func testBrokerRefusals(t *testing.T, c *client, self, all configResource) {
	for _, resource := range []configResource{self, all} {
		for fault, want := range map[string]code{
			"num.partitions=2":             invalidRequest,
			"log.retention.hours=2":        invalidRequest,
			"message.max.bytes=many":       invalidRequest,
			"num.replica.fetchers=0":       invalidRequest,
			"log.cleanup.policy+=shred":    invalidRequest,
			"ssl.keystore.password=secret": invalidRequest,
			"ssl.keystore.type=PEM":        invalidRequest,
			"metric.reporters=no.Such":     invalidRequest,
			"message.max.bytes":            invalidRequest,
			"message.max.bytes+=1":         invalidConfig,
		} {
			c.wantVerdict(edits(resource, "log.roll.ms=600000", fault), want)
		}
		c.wantVerdict(edits(resource, "-num.partitions", "-unknown"), none)
		c.wantVerdict(edits(resource, "-min.insync.replicas"), invalidConfig)
	}
	c.wantVerdict(edits(all, "listeners=PLAINTEXT://127.0.0.1:0"), invalidRequest)
	c.wantVerdict(edits(self, "min.insync.replicas=2"), invalidConfig)

	for _, test := range []struct {
		edited  editedResource
		refusal code
	}{
		{edits(self, "misspelt.key=1"), invalidRequest},
		{edits(self, "unclean.leader.election.enable=true"), invalidConfig},
		{edits(configResource{ResourceType: kmsg.ConfigResourceTypeClientMetrics, ResourceName: "m"}, "interval.ms=1000"), invalidRequest},
	} {
		c.wantVerdict(test.edited, differs(t, difference[code]{
			kafka: none, tidemark: test.refusal, because: "An unknown broker key, unclean elections for one broker, and client metrics are refused, as they would have no effect. Kafka stores them.",
		}))
	}
	c.edit(self, "-misspelt.key", "-unclean.leader.election.enable")
	c.awaitOwnSettings(self, nil)
	c.awaitOwnSettings(all, settingValues{"min.insync.replicas": "1"})
}

func testDynamicLayers(t *testing.T, c *client, self, all configResource) {
	plain, special := c.createTopic(1), c.createTopic(1, "max.message.bytes=2000")
	wantLimit := func(log topic, limit int) {
		t.Helper()
		c.awaitProduceVerdict(log, batchOfSize(t, limit+1), messageTooLarge)
		c.awaitProduceVerdict(log, batchOfSize(t, limit), none)
	}
	c.edit(all, "message.max.bytes=4000")
	wantLimit(plain, 4000)
	c.edit(self, "message.max.bytes=3000")
	wantLimit(plain, 3000)
	wantLimit(special, 2000)

	layers := []string{
		"message.max.bytes=3000 DYNAMIC_BROKER_CONFIG", "message.max.bytes=4000 DYNAMIC_DEFAULT_BROKER_CONFIG",
		"message.max.bytes=5000 STATIC_BROKER_CONFIG", "message.max.bytes=1048588 DEFAULT_CONFIG",
	}
	const own = "max.message.bytes=2000 DYNAMIC_TOPIC_CONFIG"
	for _, test := range []struct {
		resource configResource
		want     []string
	}{
		{topicResource(special.name, "max.message.bytes"), append([]string{own, own}, layers...)},
		{topicResource(plain.name, "max.message.bytes"), append([]string{"max.message.bytes=3000 DYNAMIC_BROKER_CONFIG"}, layers...)},
		{brokerResource(self.ResourceName, "message.max.bytes"), append([]string{layers[0]}, layers...)},
	} {
		wantEqual(t, fmt.Sprint(test.resource), settingLayers(c.describeSettings(test.resource)[test.resource.ConfigNames[0]]), test.want)
	}
	wantEqual(t, "the default", settingLayers(c.describeSettings(all)["message.max.bytes"])[0], layers[1])

	c.edit(self, "-message.max.bytes")
	wantLimit(plain, 4000)
	c.edit(all, "-message.max.bytes")
	wantLimit(plain, 5000)
}
