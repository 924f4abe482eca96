package controller

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

const (
	onTopic  = kmsg.ConfigResourceTypeTopic
	onBroker = kmsg.ConfigResourceTypeBroker
)

// edit sets each "key=value", and deletes each bare key.
func edit(kind kmsg.ConfigResourceType, name string, settings ...string) kmsg.IncrementalAlterConfigsRequestResource {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for _, setting := range settings {
		key, value, isSet := strings.Cut(setting, "=")
		change := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Value: &value}
		if !isSet {
			change.Op = kmsg.IncrementalAlterConfigOpDelete
		}
		resource.Configs = append(resource.Configs, change)
	}
	return resource
}

// alter gives the verdict on the last resource.
func (c *cluster) alter(resources ...kmsg.IncrementalAlterConfigsRequestResource) kafka.ErrorCode {
	response := c.handle(&kmsg.IncrementalAlterConfigsRequest{Resources: resources}).(*kmsg.IncrementalAlterConfigsResponse)
	return kafka.ErrorCode(response.Resources[len(resources)-1].ErrorCode)
}

func TestANewMinimumEndsTheELRInTheSameEntry(t *testing.T) {
	for kind, name := range map[kmsg.ConfigResourceType]string{onTopic: subject, onBroker: ""} {
		for minimum, want := range map[string]string{
			"1": "1@0 of[1 2 3] isr[1]",
			"2": "1@0 of[1 2 3] isr[1] elr[2 3]",
			"3": "1@1 of[1 2 3] isr[1] last[2 3]",
		} {
			c := newCluster(t, 3).assign(ids{1, 2, 3})
			c.setISR(1)
			index := c.image.Index()
			c.must(c.alter(edit(kind, name, "min.insync.replicas="+minimum)))
			c.want(want)
			wantSame(t, "the index", c.image.Index(), index+1)
		}
	}
}

func TestAnOperatorsMinimumOutlastsTheControllersFile(t *testing.T) {
	c := newCluster(t, 3).assign(ids{1, 2, 3})
	c.must(c.alter(edit(onBroker, "", "min.insync.replicas=2")))
	c.settings.MinInsyncReplicas = 1
	c.failOver()
	wantSame(t, "the minimum", c.image.MinISR(c.image.Topic(subject), 0), 2)
}

func TestAllowingUncleanElectionsActsAtOnce(t *testing.T) {
	for kind, name := range map[kmsg.ConfigResourceType]string{onTopic: subject, onBroker: ""} {
		c := newCluster(t, 3).assign(ids{1, 2, 3})
		c.setISR(1, 2)
		c.lose(2, 1)
		allow := edit(kind, name, metadata.UncleanElectionsKey+"=TRUE")
		c.handle(&kmsg.IncrementalAlterConfigsRequest{ValidateOnly: true, Resources: []kmsg.IncrementalAlterConfigsRequestResource{allow}})
		wantSame(t, "the leader after a trial", c.state().Leader, kafka.NoNode)
		c.must(c.alter(allow))
		wantSame(t, "the leader", c.state().Leader, 3)
		wantSame(t, "unclean elections", c.count(UncleanElection), 1)
	}
}

func TestAChangeToTheSameValueWritesNothing(t *testing.T) {
	c := newCluster(t, 1).assign(ids{1}, "flush.ms=5")
	index := c.image.Index()
	c.must(c.alter(edit(onTopic, subject, "flush.ms=05", "segment.ms"), edit(onBroker, "1")))
	wantSame(t, "the index", c.image.Index(), index)
}

func TestOneBrokerUnderTwoSpellingsIsARepeat(t *testing.T) {
	c := newCluster(t, 1)
	wantSame(t, "the code", c.alter(edit(onBroker, "1", "message.max.bytes=1"), edit(onBroker, "01", "message.max.bytes=2")), kafka.InvalidRequest)
	wantSame(t, "settings", len(c.image.BrokerConfigs(1)), 0)
}

func TestABrokersOwnMinimumFromKafkaCanBeDeleted(t *testing.T) {
	c := newCluster(t, 1)
	d := newDraft(c.image)
	d.add(&metadata.SetConfig{Scope: metadata.BrokerScope, BrokerID: 1, Key: metadata.MinISRKey, Value: "2"})
	c.commit(c.controller.adopt(d))
	c.must(c.alter(edit(onBroker, "1", "message.max.bytes=1")))
	c.must(c.alter(edit(onBroker, "1", metadata.MinISRKey)))
	wantSame(t, "settings", fmt.Sprint(c.image.BrokerConfigs(1)), "map[message.max.bytes:1]")
}

func TestAlterationsAreBounded(t *testing.T) {
	c := newCluster(t, 1)
	many := make([]kmsg.IncrementalAlterConfigsRequestResource, maxPerRequest+1)
	wantSame(t, "too many resources", c.alter(many...), kafka.PolicyViolation)

	const key = "leader.replication.throttled.replicas"
	long := strings.Repeat("1", 32_000) + ":1"
	var appends []kmsg.IncrementalAlterConfigsRequestResource
	for i := range maxAlteredBytes/len(long) + 1 {
		name := fmt.Sprint("t", i)
		c.must(c.create(kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: 1}))
		c.must(c.alter(edit(onTopic, name, key+"="+long)))
		appends = append(appends, edit(onTopic, name, key+"=0:1"))
		appends[i].Configs[0].Op = kmsg.IncrementalAlterConfigOpAppend
	}
	wantSame(t, "small edits to many long lists", c.alter(appends...), kafka.PolicyViolation)
	c.must(c.alter(appends[:len(appends)/2]...))
}
