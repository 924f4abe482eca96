package conformance

import (
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The newest version of each request, which helpers use unless a test names another.
const (
	apiVersionsVersion      = 5
	metadataVersion         = 13
	produceVersion          = 13
	fetchVersion            = 18
	listOffsetsVersion      = 11
	epochEndVersion         = 4
	initProducerIDVersion   = 5
	createTopicsVersion     = 7
	deleteTopicsVersion     = 6
	createPartitionsVersion = 3
	describeConfigsVersion  = 4
	describeClusterVersion  = 2
)

// patienceMs is the timeout for requests that must not time out.
const patienceMs = 50_000

// topic has both a name and an id, so that one request serves every version.
type topic struct {
	name string
	id   [16]byte
}

// missingTopic returns a name and an id that the broker does not know.
func missingTopic() topic {
	missing := topic{name: uniqueName()}
	rand.Read(missing.id[:])
	return missing
}

// createTopic makes a topic under a new name and waits until it can be used. A config is "key=value".
func (c *client) createTopic(partitions int32, configs ...string) topic {
	c.t.Helper()
	return c.createNamedTopic(uniqueName(), partitions, configs...)
}

func (c *client) createNamedTopic(name string, partitions int32, configs ...string) topic {
	c.t.Helper()
	created := only(c.t, call(c, createTopicsVersion, createTopicsRequest(newTopic(name, partitions, configs...))).Topics)
	wantCode(c.t, "create topic "+name, created.ErrorCode, none)
	c.tidyUp(name)
	return c.awaitTopic(name, partitions)
}

func newTopic(name string, partitions int32, configs ...string) kmsg.CreateTopicsRequestTopic {
	t := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 1}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	return t
}

func createTopicsRequest(topics ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Topics: topics, TimeoutMillis: patienceMs}
}

// awaitTopic waits until the broker leads all of a topic's partitions. Kafka answers admin requests before it does.
func (c *client) awaitTopic(name string, partitions int32) topic {
	c.t.Helper()
	found := topic{name: name}
	eventually(c.t, "topic "+name, func() error {
		described := c.describeTopic(name)
		if len(described.Partitions) != int(partitions) {
			return fmt.Errorf("%s with %d partitions", code(described.ErrorCode), len(described.Partitions))
		}
		found.id = described.TopicID
		for partition := range partitions {
			if latest := c.listOffset(listOffsetsVersion, found, partition, latestTimestamp); latest.Code != none {
				return fmt.Errorf("partition %d: %s", partition, latest.Code)
			}
		}
		return nil
	})
	return found
}

// deleteTopic deletes a topic and waits until the broker no longer lists it.
func (c *client) deleteTopic(name string) {
	c.t.Helper()
	deleted := only(c.t, call(c, deleteTopicsVersion, deleteTopicsRequest(name)).Topics)
	wantCode(c.t, "delete topic "+name, deleted.ErrorCode, none)
	c.awaitNoTopic(name)
}

func (c *client) awaitNoTopic(name string) {
	c.t.Helper()
	eventually(c.t, "the end of topic "+name, func() error {
		if got := code(c.describeTopic(name).ErrorCode); got != unknownTopicOrPartition {
			return fmt.Errorf("metadata says %s", got)
		}
		return nil
	})
}

func deleteTopicsRequest(names ...string) *kmsg.DeleteTopicsRequest {
	r := &kmsg.DeleteTopicsRequest{TopicNames: names, TimeoutMillis: patienceMs}
	for _, name := range names {
		r.Topics = append(r.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	return r
}

// tidyUp has topics deleted, if they exist, from a borrowed broker when the test ends.
func (c *client) tidyUp(names ...string) {
	if target.borrowed && c.addr == target.addr {
		c.t.Cleanup(func() { call(c.another(), deleteTopicsVersion, deleteTopicsRequest(names...)) })
	}
}

// metadataRequest asks for the named topics, without creating them where the version can say so.
func metadataRequest(names ...string) *kmsg.MetadataRequest {
	r := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
	for _, name := range names {
		r.Topics = append(r.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return r
}

func (c *client) describeTopic(name string) kmsg.MetadataResponseTopic {
	c.t.Helper()
	return only(c.t, call(c, metadataVersion, metadataRequest(name)).Topics)
}

// broker returns the one broker of the cluster.
func (c *client) broker() kmsg.MetadataResponseBroker {
	c.t.Helper()
	return only(c.t, call(c, metadataVersion, metadataRequest()).Brokers)
}

// offsetsTopic returns the groups' internal topic, which it has the broker create if need be.
func (c *client) offsetsTopic() topic {
	c.t.Helper()
	const name, defaultPartitions = "__consumer_offsets", 50
	create := metadataRequest(name)
	create.AllowAutoTopicCreation = true
	call(c, metadataVersion, create)
	return c.awaitTopic(name, defaultPartitions)
}
