package config

import (
	"fmt"
	"testing"
)

// summary gives an entry's value and source, its flags, and then its synonyms.
func summary(entry Entry) string {
	sources := []string{SourceTopic: "topic", SourceBroker: "broker", SourceCluster: "cluster", SourceFile: "file", SourceDefault: "default"}
	at := func(value *string, source Source) string {
		if value == nil {
			return "null@" + sources[source]
		}
		return *value + "@" + sources[source]
	}
	out := at(entry.Value, entry.Source)
	if entry.ReadOnly {
		out += " read-only"
	}
	if entry.Sensitive {
		out += " sensitive"
	}
	for _, synonym := range entry.Synonyms {
		out += fmt.Sprintf(" %s=%s", synonym.Key, at(synonym.Value, synonym.Source))
	}
	return out
}

func wantEntries(t *testing.T, entries []Entry, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for _, entry := range entries {
		got[entry.Key] = summary(entry)
	}
	for key := range want {
		wantEqual(t, key, got[key], want[key])
	}
}

const describedFile = `broker.id=3
message.max.bytes=04
log.retention.hours=100
log.roll.jitter.ms=7
auto.create.topics.enable=FALSE
ssl.key.password=secret
listener.name.a.ssl.keystore.type=PEM
log.initial.task.delay.ms=5
some.unknown=1`

func describedLayers() Layers {
	return Layers{
		Topic:   map[string]string{"max.message.bytes": "1", "segment.bytes": "1073741824"},
		Broker:  map[string]string{"message.max.bytes": "2"},
		Cluster: map[string]string{"message.max.bytes": "3", "min.insync.replicas": "1", "ssl.keystore.password": "secret"},
	}
}

func TestDescribeTopic(t *testing.T) {
	entries := load(t, describedFile).DescribeTopic(describedLayers())
	wantEqual(t, "number of keys", len(entries), 37)
	wantEntries(t, entries, map[string]string{
		"max.message.bytes": "1@topic max.message.bytes=1@topic message.max.bytes=2@broker message.max.bytes=3@cluster " +
			"message.max.bytes=04@file message.max.bytes=1048588@default",
		"segment.bytes":         "1073741824@topic segment.bytes=1073741824@topic log.segment.bytes=1073741824@default",
		"min.insync.replicas":   "1@cluster min.insync.replicas=1@cluster min.insync.replicas=1@default",
		"segment.jitter.ms":     "7@file log.roll.jitter.ms=7@file log.roll.jitter.hours=0@default",
		"retention.ms":          "360000000@default",
		"remote.storage.enable": "false@default",
	})

	wantEntries(t, load(t, "log.retention.minutes=-5").DescribeTopic(Layers{Topic: map[string]string{"internal.segment.bytes": "9"}}),
		map[string]string{"retention.ms": "-1@default", "internal.segment.bytes": "9@topic internal.segment.bytes=9@topic"})
}

func TestDescribeBroker(t *testing.T) {
	wantEntries(t, load(t, describedFile).DescribeBroker(describedLayers()), map[string]string{
		"node.id":                   "3@file read-only node.id=3@file node.id=1@default",
		"message.max.bytes":         "2@broker message.max.bytes=2@broker message.max.bytes=3@cluster message.max.bytes=04@file message.max.bytes=1048588@default",
		"log.retention.ms":          "null@default",
		"log.retention.hours":       "100@file read-only log.retention.hours=100@file log.retention.hours=168@default",
		"auto.create.topics.enable": "false@file read-only auto.create.topics.enable=FALSE@file auto.create.topics.enable=true@default",
		"ssl.key.password":          "null@file read-only sensitive ssl.key.password=null@file",
		"some.unknown":              "null@file read-only sensitive some.unknown=null@file",

		"listener.name.a.ssl.keystore.type": "PEM@file listener.name.a.ssl.keystore.type=PEM@file ssl.keystore.type=JKS@default",
		// An internal setting is listed only when it is set.
		"log.initial.task.delay.ms":  "5@file read-only log.initial.task.delay.ms=5@file log.initial.task.delay.ms=30000@default",
		"server.max.startup.time.ms": "",
	})
}

func TestDescribeClusterDefaults(t *testing.T) {
	entries := DescribeClusterDefaults(describedLayers().Cluster)
	wantEqual(t, "number of keys", len(entries), 3)
	wantEntries(t, entries, map[string]string{
		"message.max.bytes":     "3@cluster message.max.bytes=3@cluster",
		"ssl.keystore.password": "null@cluster read-only sensitive ssl.keystore.password=null@cluster",
	})
}
