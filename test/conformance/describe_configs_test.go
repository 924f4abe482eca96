package conformance

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	configResource    = kmsg.DescribeConfigsRequestResource
	describedSetting  = kmsg.DescribeConfigsResponseResourceConfig
	describedSettings = map[string]describedSetting
)

func topicResource(name string, keys ...string) configResource {
	return configResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name, ConfigNames: keys}
}

func brokerResource(name any, keys ...string) configResource {
	return configResource{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: fmt.Sprint(name), ConfigNames: keys}
}

func describeConfigsRequest(resources ...configResource) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Resources: resources}
}

// describeSettings returns a resource's settings by key, with their synonyms.
func (c *client) describeSettings(resource configResource) describedSettings {
	c.t.Helper()
	r := describeConfigsRequest(resource)
	r.IncludeSynonyms = true
	return c.describeSettingsAt(describeConfigsVersion, r)
}

func (c *client) describeSettingsAt(version int16, r *kmsg.DescribeConfigsRequest) describedSettings {
	c.t.Helper()
	result := only(c.t, call(c, version, r).Resources)
	wantCode(c.t, "describe the settings of "+result.ResourceName, result.ErrorCode, none)
	settings := describedSettings{}
	for _, setting := range result.Configs {
		settings[setting.Name] = setting
	}
	wantEqual(c.t, "distinct keys", len(settings), len(result.Configs))
	return settings
}

// ownSettings gives the values that are set on a topic itself.
func ownSettings(all describedSettings) map[string]string {
	own := map[string]string{}
	for key, setting := range all {
		if setting.Source == kmsg.ConfigSourceDynamicTopicConfig {
			own[key] = *setting.Value
		}
	}
	return own
}

// settingLayers spells a setting and then each of its synonyms.
func settingLayers(setting describedSetting) []string {
	spell := func(key string, value *string, source kmsg.ConfigSource) string {
		if value == nil {
			value = new("null")
		}
		return fmt.Sprintf("%s=%s %s", key, *value, source)
	}
	layers := []string{spell(setting.Name, setting.Value, setting.Source)}
	for _, synonym := range setting.ConfigSynonyms {
		layers = append(layers, spell(synonym.Name, synonym.Value, synonym.Source))
	}
	return layers
}

func TestDescribeConfigsListsEveryTopicSetting(t *testing.T) {
	const never = "9223372036854775807"
	want := map[string]string{
		"cleanup.policy":                          "LIST delete",
		"compression.gzip.level":                  "INT -1",
		"compression.lz4.level":                   "INT 9",
		"compression.type":                        "STRING producer",
		"compression.zstd.level":                  "INT 3",
		"delete.retention.ms":                     "LONG 86400000",
		"errors.deadletterqueue.group.enable":     "BOOLEAN false",
		"file.delete.delay.ms":                    "LONG 60000",
		"flush.messages":                          "LONG " + never,
		"flush.ms":                                "LONG " + never,
		"follower.replication.throttled.replicas": "LIST ",
		"index.interval.bytes":                    "INT 4096",
		"leader.replication.throttled.replicas":   "LIST ",
		"local.retention.bytes":                   "LONG -2",
		"local.retention.ms":                      "LONG -2",
		"max.compaction.lag.ms":                   "LONG " + never,
		"max.decompressed.message.bytes":          "INT 2147483639",
		"max.message.bytes":                       "INT 1048588",
		"message.timestamp.after.max.ms":          "LONG 3600000",
		"message.timestamp.before.max.ms":         "LONG " + never,
		"message.timestamp.type":                  "STRING CreateTime",
		"min.cleanable.dirty.ratio":               "DOUBLE 0.5",
		"min.compaction.lag.ms":                   "LONG 0",
		"min.insync.replicas":                     "INT 1",
		"preallocate":                             "BOOLEAN false",
		"remote.copy.lag.bytes":                   "LONG -1",
		"remote.copy.lag.ms":                      "LONG 0",
		"remote.log.copy.disable":                 "BOOLEAN false",
		"remote.log.delete.on.disable":            "BOOLEAN false",
		"remote.storage.enable":                   "BOOLEAN false",
		"retention.bytes":                         "LONG -1",
		"retention.ms":                            "LONG 604800000",
		"segment.bytes":                           "INT 1073741824",
		"segment.index.bytes":                     "INT 10485760",
		"segment.jitter.ms":                       "LONG 0",
		"segment.ms":                              "LONG 604800000",
		"unclean.leader.election.enable":          "BOOLEAN false",
	}
	c := connect(t)
	name := c.createTopic(1).name
	for _, filter := range [][]string{nil, {}} {
		got := map[string]string{}
		for key, setting := range c.describeSettings(topicResource(name, filter...)) {
			got[key] = fmt.Sprint(setting.ConfigType, " ", *setting.Value)
			if setting.ReadOnly || setting.IsSensitive || setting.Source == kmsg.ConfigSourceDynamicTopicConfig {
				t.Errorf("%s: %+v", key, setting)
			}
		}
		wantEqual(t, "settings", got, want)
	}
}

func TestDescribeConfigsKeepsTheKnownKeysOfAFilter(t *testing.T) {
	c := connect(t)
	name := c.createTopic(1).name
	got := c.describeSettings(topicResource(name, "segment.ms", "unknown", "", "flush.ms", "segment.ms", "log.retention.ms"))
	wantEqual(t, "keys", slices.Sorted(maps.Keys(got)), []string{"flush.ms", "segment.ms"})
	wantEqual(t, "settings for unknown keys alone", len(c.describeSettings(topicResource(name, "unknown"))), 0)
}

func TestDescribeConfigsTellsATopicsOwnSettings(t *testing.T) {
	// This is the default value.
	name := connect(t).createTopic(1, "max.message.bytes=1048588").name
	eachVersion(t, oldestServed(t, 1), describeConfigsVersion, func(t *testing.T, c *client, version int16) {
		settings := c.describeSettingsAt(version, describeConfigsRequest(topicResource(name)))
		wantEqual(t, "settings", len(settings), 37)
		for key, setting := range settings {
			own := since(1, version, setting.Source == kmsg.ConfigSourceDynamicTopicConfig, !setting.IsDefault)
			wantEqual(t, key+" is the topic's own", own, key == "max.message.bytes")
			wantEqual(t, key+": synonyms, unasked", len(setting.ConfigSynonyms), 0)
			wantEqual(t, key+": documentation, unasked", setting.Documentation, nil)
		}
	})
}

func TestDescribeConfigsSpellsValuesInNormalForm(t *testing.T) {
	c := connect(t)
	name := c.createTopic(1, "retention.ms= +05 ", "preallocate=TRUE", "cleanup.policy=compact , delete", "min.cleanable.dirty.ratio=1e-4").name
	wantEqual(t, "settings", ownSettings(c.describeSettings(topicResource(name))), map[string]string{
		"retention.ms": "5", "preallocate": "true", "cleanup.policy": "compact,delete", "min.cleanable.dirty.ratio": "1.0E-4",
	})
}

func TestDescribeConfigsListsSynonyms(t *testing.T) {
	c := connect(t)
	settings := c.describeSettings(topicResource(c.createTopic(1, "max.message.bytes=5000", "retention.ms=7000").name))
	for key, want := range map[string][]string{
		"max.message.bytes": {
			"max.message.bytes=5000 DYNAMIC_TOPIC_CONFIG", "max.message.bytes=5000 DYNAMIC_TOPIC_CONFIG", "message.max.bytes=1048588 DEFAULT_CONFIG",
		},
		"retention.ms":          {"retention.ms=7000 DYNAMIC_TOPIC_CONFIG", "retention.ms=7000 DYNAMIC_TOPIC_CONFIG"},
		"cleanup.policy":        {"cleanup.policy=delete DEFAULT_CONFIG", "log.cleanup.policy=delete DEFAULT_CONFIG"},
		"segment.ms":            {"segment.ms=604800000 DEFAULT_CONFIG"},
		"remote.storage.enable": {"remote.storage.enable=false DEFAULT_CONFIG"},
	} {
		wantEqual(t, key, settingLayers(settings[key]), want)
	}
}

func TestDescribeConfigsOfTheBroker(t *testing.T) {
	c := connect(t)
	id := c.broker().NodeID
	settings := c.describeSettings(brokerResource(id))
	wantEqual(t, "node.id", settingLayers(settings["node.id"])[0], fmt.Sprintf("node.id=%d STATIC_BROKER_CONFIG", id))
	wantEqual(t, "broker.id", *settings["broker.id"].Value, fmt.Sprint(id))
	wantEqual(t, "num.partitions", settingLayers(settings["num.partitions"]), []string{"num.partitions=1 DEFAULT_CONFIG", "num.partitions=1 DEFAULT_CONFIG"})
	for key, readOnly := range map[string]bool{
		"node.id": true, "log.dirs": true, "auto.create.topics.enable": true, "log.retention.hours": true,
		"log.retention.ms": false, "message.max.bytes": false, "min.insync.replicas": false,
	} {
		wantEqual(t, key+" is read-only", settings[key].ReadOnly, readOnly)
	}
	for key, setting := range settings {
		if setting.ConfigType == kmsg.ConfigTypePassword && (!setting.IsSensitive || setting.Value != nil) {
			t.Errorf("%s: %+v", key, setting)
		}
	}
}

func TestDescribeConfigsOfTheClusterListsOnlyDynamicDefaults(t *testing.T) {
	for key, setting := range connect(t).describeSettings(brokerResource("")) {
		wantEqual(t, "source of "+key, setting.Source, kmsg.ConfigSourceDynamicDefaultBrokerConfig)
	}
}

func TestDescribeConfigsRefusesEachResourceAlone(t *testing.T) {
	c := connect(t)
	existing, id := c.createTopic(1).name, c.broker().NodeID
	var resources []configResource
	want := map[string]code{}
	add := func(resource configResource, expected code) {
		resources = append(resources, resource)
		want[fmt.Sprint(resource.ResourceType, resource.ResourceName)] = expected
	}
	add(topicResource(existing), none)
	add(topicResource(uniqueName()), unknownTopicOrPartition)
	add(topicResource("__cluster_metadata"), unknownTopicOrPartition)
	for _, name := range illegalTopicNames() {
		add(topicResource(name), invalidTopic)
	}
	add(brokerResource(fmt.Sprint("0", id)), none)
	for _, name := range []any{id + 1, -1, "one", " 1", int64(id) + 1<<32} {
		add(brokerResource(name), invalidRequest)
	}
	got := map[string]code{}
	for _, result := range call(c, describeConfigsVersion, describeConfigsRequest(resources...)).Resources {
		got[fmt.Sprint(result.ResourceType, result.ResourceName)] = code(result.ErrorCode)
		wantEqual(t, "settings are listed", len(result.Configs) > 0, code(result.ErrorCode) == none)
	}
	wantEqual(t, "codes", got, want)
	wantEqual(t, "results for no resources", len(call(c, describeConfigsVersion, describeConfigsRequest()).Resources), 0)
}

func TestDescribeConfigsRefusesTheRequestForAnUnknownType(t *testing.T) {
	c := connect(t)
	existing := topicResource(c.createTopic(1).name)
	for _, unknown := range []kmsg.ConfigResourceType{0, 1, -1, 99} {
		results := call(c, describeConfigsVersion, describeConfigsRequest(existing, configResource{ResourceType: unknown})).Resources
		wantEqual(t, "results", len(results), 2)
		for _, result := range results {
			wantCode(t, fmt.Sprint("beside type ", int8(unknown)), result.ErrorCode, invalidRequest)
		}
	}
}

func TestDescribeConfigsDescribesARepeatedResourceAgain(t *testing.T) {
	c := connect(t)
	name := c.createTopic(1).name
	results := call(c, describeConfigsVersion, describeConfigsRequest(topicResource(name, "flush.ms"), topicResource(name, "segment.ms"))).Resources
	var keys []string
	for _, result := range results {
		keys = append(keys, only(t, result.Configs).Name)
	}
	wantEqual(t, "keys", keys, []string{"flush.ms", "segment.ms"})

	described := 0
	many := slices.Repeat([]configResource{topicResource(name, "flush.ms")}, 300)
	for _, result := range call(c, describeConfigsVersion, describeConfigsRequest(many...)).Resources {
		described += len(result.Configs)
	}
	wantEqual(t, "descriptions", described, differs(t, difference[int]{
		kafka: 300, tidemark: 101, because: "Only a request's first 100 repeats of a resource are described, so that a small request cannot buy a huge answer.",
	}))
}
