package conformance

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

const (
	alterConfigsVersion     = 2
	incrementalAlterVersion = 1
)

type (
	editedResource = kmsg.IncrementalAlterConfigsRequestResource
	settingValues  = map[string]string
)

// edits spells changes as "key=value", "key+=items", "key-=items", "-key" to
// delete, and a bare key to set it to null.
func edits(resource configResource, changes ...string) editedResource {
	edited := editedResource{ResourceType: resource.ResourceType, ResourceName: resource.ResourceName}
	for _, spelled := range changes {
		var change kmsg.IncrementalAlterConfigsRequestResourceConfig
		key, value, hasValue := strings.Cut(spelled, "=")
		if change.Name = strings.Trim(key, "+-"); hasValue {
			change.Value = &value
		}
		switch {
		case strings.HasPrefix(key, "-"):
			change.Op = kmsg.IncrementalAlterConfigOpDelete
		case strings.HasSuffix(key, "+"):
			change.Op = kmsg.IncrementalAlterConfigOpAppend
		case strings.HasSuffix(key, "-"):
			change.Op = kmsg.IncrementalAlterConfigOpSubtract
		}
		edited.Configs = append(edited.Configs, change)
	}
	return edited
}

func editRequest(resources ...editedResource) *kmsg.IncrementalAlterConfigsRequest {
	return &kmsg.IncrementalAlterConfigsRequest{Resources: resources}
}

func replaceRequest(resources ...editedResource) *kmsg.AlterConfigsRequest {
	r := new(kmsg.AlterConfigsRequest)
	for _, edited := range resources {
		resource := kmsg.AlterConfigsRequestResource{ResourceType: edited.ResourceType, ResourceName: edited.ResourceName}
		for _, change := range edited.Configs {
			resource.Configs = append(resource.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: change.Name, Value: change.Value})
		}
		r.Resources = append(r.Resources, resource)
	}
	return r
}

func (c *client) edit(resource configResource, changes ...string) {
	c.t.Helper()
	result := only(c.t, call(c, incrementalAlterVersion, editRequest(edits(resource, changes...))).Resources)
	wantCode(c.t, fmt.Sprint("alter ", changes), result.ErrorCode, none)
}

func (c *client) replace(resource configResource, settings ...string) code {
	c.t.Helper()
	return code(only(c.t, call(c, alterConfigsVersion, replaceRequest(edits(resource, settings...))).Resources).ErrorCode)
}

// wantVerdict checks that a trial and the real thing agree, and that a refusal says why.
func (c *client) wantVerdict(edited editedResource, want code) {
	c.t.Helper()
	for _, trial := range []bool{true, false} {
		r := editRequest(edited)
		r.ValidateOnly = trial
		result := only(c.t, call(c, incrementalAlterVersion, r).Resources)
		what := fmt.Sprintf("%s %.20q", edited.ResourceType, edited.ResourceName)
		for _, change := range edited.Configs {
			what += fmt.Sprint(" ", change.Op, " ", change.Name)
		}
		wantEqual(c.t, what, code(result.ErrorCode).String(), want.String())
		if want != unknownServerError {
			wantEqual(c.t, what+" has a message", result.ErrorMessage != nil, code(result.ErrorCode) != none)
		}
	}
}

// awaitOwnSettings waits because Kafka answers before its broker has heard.
func (c *client) awaitOwnSettings(resource configResource, want settingValues) {
	c.t.Helper()
	source := kmsg.ConfigSourceDynamicTopicConfig
	if resource.ResourceType == kmsg.ConfigResourceTypeBroker {
		if source = kmsg.ConfigSourceDynamicBrokerConfig; resource.ResourceName == "" {
			source = kmsg.ConfigSourceDynamicDefaultBrokerConfig
		}
	}
	eventually(c.t, fmt.Sprint("the settings ", want), func() error {
		got := settingValues{}
		for key, setting := range c.describeSettings(resource) {
			if setting.Source == source && setting.Value != nil {
				got[key] = *setting.Value
			}
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("got %v", got)
		}
		return nil
	})
}

func (c *client) awaitProduceVerdict(to topic, b batch.Batch, want code) {
	c.t.Helper()
	eventually(c.t, "the verdict "+want.String(), func() error {
		if got := code(c.tryProduce(to, b.Bytes()).ErrorCode); got != want {
			return fmt.Errorf("got %s", got)
		}
		return nil
	})
}

func TestAlterConfigsReplacesTheWholeSet(t *testing.T) {
	eachVersion(t, 0, alterConfigsVersion, func(t *testing.T, c *client, version int16) {
		log := topicResource(c.createTopic(1, "flush.ms=5", "segment.ms=600000").name)
		result := only(t, call(c, version, replaceRequest(edits(log, "segment.ms=700000", "max.message.bytes=1048588"))).Resources)
		wantEqual(t, "result", result, kmsg.AlterConfigsResponseResource{ResourceType: log.ResourceType, ResourceName: log.ResourceName})
		c.awaitOwnSettings(log, settingValues{"segment.ms": "700000", "max.message.bytes": "1048588"})
		wantEqual(t, "no settings", c.replace(log), none)
		c.awaitOwnSettings(log, nil)
	})
}

func TestIncrementalAlterConfigsTouchesOnlyTheKeysNamed(t *testing.T) {
	eachVersion(t, 0, incrementalAlterVersion, func(t *testing.T, c *client, version int16) {
		log := topicResource(c.createTopic(1, "flush.ms=5", "segment.ms=600000").name)
		r := editRequest(edits(log, "retention.ms= +07000", "-flush.ms=ignored", "-retention.bytes", "-unknown"))
		result := only(t, call(c, version, r).Resources)
		wantEqual(t, "result", result, kmsg.IncrementalAlterConfigsResponseResource{ResourceType: log.ResourceType, ResourceName: log.ResourceName})
		c.awaitOwnSettings(log, settingValues{"segment.ms": "600000", "retention.ms": "7000"})
	})
}

func TestIncrementalAlterConfigsEditsLists(t *testing.T) {
	c := connect(t)
	log := topicResource(c.createTopic(1).name)
	for _, step := range [][2]string{
		{"cleanup.policy+=compact", "delete,compact"},
		{"cleanup.policy-=delete,other", "compact"},
		{"cleanup.policy+=compact,delete,delete", "compact,delete"},
		{"cleanup.policy-=delete,compact", ""},
		{"cleanup.policy+=compact", "compact"},
	} {
		c.edit(log, step[0])
		c.awaitOwnSettings(log, settingValues{"cleanup.policy": step[1]})
	}
}

func TestATopicChangesWhollyOrNotAtAll(t *testing.T) {
	c := connect(t)
	log := topicResource(c.createTopic(1, "max.compaction.lag.ms=5000").name)
	for fault, want := range map[string]code{
		"unknown=1":                  invalidConfig,
		"=1":                         invalidConfig,
		"log.retention.ms=1":         invalidConfig,
		"segment.bytes=1048575":      invalidConfig,
		"retention.ms=":              invalidConfig,
		"min.insync.replicas=0":      invalidConfig,
		"min.compaction.lag.ms=5001": invalidConfig,
		"remote.storage.enable=true": invalidConfig,
		"retention.ms+=1":            invalidConfig,
		"retention.ms-=1":            invalidConfig,
		"cleanup.policy+=shred":      invalidConfig,
		"unknown+=1":                 invalidConfig,
		"retention.ms":               invalidRequest,
		"cleanup.policy+":            invalidRequest,
		"flush.ms=5":                 invalidRequest,
		"-flush.ms":                  invalidRequest,
	} {
		c.wantVerdict(edits(log, "flush.ms=5", fault), want)
	}
	for fault, want := range map[string]code{"unknown=1": invalidConfig, "retention.ms": invalidRequest, "flush.ms=5": invalidRequest} {
		wantEqual(t, "replacing with "+fault, c.replace(log, "flush.ms=5", fault), want)
	}
	unknownOperation := edits(log, "flush.ms=5")
	unknownOperation.Configs[0].Op = 4
	c.wantVerdict(unknownOperation, differs(t, difference[code]{
		kafka: unknownServerError, tidemark: invalidRequest, because: "An unknown operation on a setting is the client's fault.",
	}))

	trial, replacing := editRequest(edits(log, "flush.ms=5")), replaceRequest(edits(log, "flush.ms=5"))
	trial.ValidateOnly, replacing.ValidateOnly = true, true
	wantCode(t, "a trial", only(t, call(c, incrementalAlterVersion, trial).Resources).ErrorCode, none)
	wantCode(t, "a trial of replacing", only(t, call(c, alterConfigsVersion, replacing).Resources).ErrorCode, none)

	c.edit(log, "segment.ms=600000")
	c.awaitOwnSettings(log, settingValues{"max.compaction.lag.ms": "5000", "segment.ms": "600000"})
}

func TestAlteringRefusesEachResourceAlone(t *testing.T) {
	c := connect(t)
	good, twice, id := topicResource(c.createTopic(1).name), topicResource(c.createTopic(1).name), c.broker().NodeID
	var resources []editedResource
	var want, edited, replaced []code
	add := func(expected code, resource configResource, changes ...string) {
		resources, want = append(resources, edits(resource, changes...)), append(want, expected)
	}
	add(invalidRequest, twice, "flush.ms=5")
	add(invalidRequest, twice, "flush.ms=6")
	add(unknownTopicOrPartition, topicResource(uniqueName()), "flush.ms=5")
	add(invalidConfig, topicResource(uniqueName()), "unknown=5")
	add(invalidTopic, topicResource("no spaces"))
	add(unknownTopicOrPartition, topicResource("__cluster_metadata"))
	add(invalidRequest, topicResource(""))
	add(none, good, "flush.ms=5")
	for _, name := range []any{id + 1, -1, "one", " 1", int64(id) + 1<<32} {
		add(invalidRequest, brokerResource(name))
	}
	for _, unknown := range []kmsg.ConfigResourceType{0, 1, -1, 99} {
		add(invalidRequest, configResource{ResourceType: unknown, ResourceName: uniqueName()})
	}
	for _, result := range call(c, incrementalAlterVersion, editRequest(resources...)).Resources {
		edited = append(edited, code(result.ErrorCode))
	}
	// Kafka never answers an AlterConfigs that repeats a resource.
	for _, result := range call(c, alterConfigsVersion, replaceRequest(resources[2:]...)).Resources {
		replaced = append(replaced, code(result.ErrorCode))
	}
	wantEqual(t, "codes of editing", edited, want)
	wantEqual(t, "codes of replacing", replaced, want[2:])
	c.awaitOwnSettings(good, settingValues{"flush.ms": "5"})
	c.awaitOwnSettings(twice, nil)
	wantEqual(t, "results for no resources", len(call(c, incrementalAlterVersion, editRequest()).Resources), 0)
}

func TestATopicsChangeReachesItsOpenPartition(t *testing.T) {
	c := connect(t)
	log := c.createTopic(1)
	resource, large := topicResource(log.name), batchOfSize(t, 2000)
	c.produce(log, 0, large)
	first := c.fetchOne(fetchVersion, fetchRequest(from(log, 0, 0))).RecordBatches

	c.edit(resource, "max.message.bytes=1999")
	c.awaitProduceVerdict(log, large, messageTooLarge)
	c.edit(resource, "-max.message.bytes", "compression.type=gzip", "message.timestamp.type=LogAppendTime")
	c.awaitProduceVerdict(log, large, none)
	if stamp := c.tryProduce(log, large.Bytes()).LogAppendTime; stamp <= 0 {
		t.Errorf("the append time is %d", stamp)
	}
	wantSameBytes(t, "the stored batch", c.fetchOne(fetchVersion, fetchRequest(upTo(1, from(log, 0, 0)))).RecordBatches, first)

	c.edit(resource, "cleanup.policy=compact")
	c.awaitProduceVerdict(log, batchOf("no key"), invalidRecord)
}
