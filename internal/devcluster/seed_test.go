package devcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tidemark-broker/tidemark/internal/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start gives a cluster that the test's end closes, or the reason why there is none.
func start(t *testing.T, options Options, seed string) (*Cluster, error) {
	options.Host, options.Brokers = "127.0.0.1", max(options.Brokers, 1)
	options.NewLogger = func(*config.Node) (*zap.Logger, error) {
		return zaptest.NewLogger(t, zaptest.Level(zap.InfoLevel)), nil
	}
	if err := options.Seed.parse("seed.yaml", []byte(seed)); err != nil {
		return nil, err
	}
	c, err := New(options)
	if err != nil {
		return nil, err
	}
	if c.Ready() == nil {
		t.Error("the cluster is ready before its start")
	}
	t.Cleanup(func() { must(t, c.Close()) })
	if err := c.Start(t.Context()); err != nil {
		must(t, c.Close())
		return nil, err
	}
	return c, c.Ready()
}

// contents lists every record of a topic, as partition, key, value and headers.
func contents(t *testing.T, c *Cluster, topic string) (lines []string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	partitions, err := c.partitionsOf(ctx, topic)
	must(t, err)
	var total int64
	for _, p := range partitions {
		end, err := offsetAt(ctx, c.brokers[p.Leader-1], topic, p.Partition, latest)
		must(t, err)
		total += end
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Addrs()...), kgo.ConsumeTopics(topic))
	must(t, err)
	defer client.Close()
	for int64(len(lines)) < total {
		fetches := client.PollFetches(ctx)
		must(t, fetches.Err())
		for r := range fetches.RecordsAll() {
			value := fmt.Sprintf("%#q", r.Value)
			if r.Value == nil {
				value = "null"
			}
			if r.Timestamp.Year() == 2001 {
				value += r.Timestamp.UTC().Format(" 15:04")
			}
			lines = append(lines, fmt.Sprintf("%d %s %s %s", r.Partition, r.Key, value, r.Headers))
		}
	}
	slices.Sort(lines)
	return lines
}

const sampleSeed = `
topics:
  - name: orders
    partitions: 4
    settings: {retention.ms: -1}
    records:
      - {key: foobar, value: {id: 12345678901234567890, tags: [a<b, true, ~], price: 1.50}}
      - {key: 21, value: 007, headers: {source: seed}}
      - {key: gone, value: null, partition: 3}
      - {value: !!binary AP8=, timestamp: 2001-02-03T04:05:00Z}
      - value: ""
  - name: empty
`

func TestASeedIsAppliedOnceOverKeptData(t *testing.T) {
	t.Parallel()
	// Java's partitioner hashes "foobar" to -790332482 and "21" to -973932308.
	want := []string{
		`0  "\x00\xff" 04:05 []`,
		"0 21 `007` [{source seed}]",
		"1  `` []",
		"2 foobar `" + `{"id":12345678901234567890,"tags":["a<b",true,null],"price":1.50}` + "` []",
		"3 gone null []",
	}
	kept := Options{Dir: t.TempDir()}
	changed := strings.NewReplacer("partitions: 4", "partitions: 6", "retention.ms: -1", "retention.ms: -1, segment.ms: 86400000").Replace(sampleSeed)
	for run, seed := range []string{sampleSeed, sampleSeed, changed} {
		kept.Brokers = max(3, run+2) // the last run adds one
		c, err := start(t, kept, seed)
		must(t, err)
		if got := contents(t, c, "orders"); !slices.Equal(got, want) {
			t.Errorf("run %d has\n%s\nwant\n%s", run, strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
		partitions, err := c.partitionsOf(t.Context(), "orders")
		must(t, err)
		if slices.ContainsFunc(partitions, func(p partitionState) bool { return p.Leader != p.Replicas[0] || len(p.ISR) != 3 }) {
			t.Errorf("run %d starts unsettled: %+v", run, partitions)
		}
		if seed == changed {
			described, err := ask[*kmsg.DescribeConfigsResponse](t.Context(), c.anyBroker(), &kmsg.DescribeConfigsRequest{
				Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "orders", ConfigNames: []string{"segment.ms"}}},
			})
			must(t, err)
			if setting := *described.Resources[0].Configs[0].Value; len(partitions) != 6 || setting != "86400000" {
				t.Errorf("the changed seed left %d partitions and segment.ms=%s", len(partitions), setting)
			}
		}
		must(t, c.Close())
	}
	kept.Brokers = 2
	if _, err := start(t, kept, ""); err == nil || !strings.Contains(err.Error(), "a cluster of 4 brokers") {
		t.Errorf("a start with fewer brokers gave %v", err)
	}
}

func TestTheSampleSeedIsSound(t *testing.T) {
	t.Parallel()
	var sample Seed
	must(t, sample.Add(filepath.Join("..", "..", "configs", "seed.yaml")))
	c, err := start(t, Options{Seed: sample}, "")
	must(t, err)
	if got := contents(t, c, "orders"); len(got) != 2 {
		t.Errorf("orders holds %q", got)
	}
}

func TestAMendedSeedGetsAllItsRecords(t *testing.T) {
	t.Parallel()
	const seed = "topics:\n- name: t\n  settings: {cleanup.policy: compact}\n  records:\n  - {key: a, value: 1}\n  - {%svalue: 2}\n"
	kept := Options{Dir: t.TempDir()}
	if _, err := start(t, kept, fmt.Sprintf(seed, "")); err == nil || !strings.HasPrefix(err.Error(), "seed.yaml:6: ") {
		t.Fatalf("a record without a key for a compacted topic gave %v", err)
	}
	c, err := start(t, kept, fmt.Sprintf(seed, "key: b, "))
	must(t, err)
	if got := contents(t, c, "t"); len(got) != 2 {
		t.Errorf("the topic holds %q", got)
	}
}

func TestUsersAndACLsAreSeededOnceOverKeptData(t *testing.T) {
	t.Parallel()
	kept := Options{Dir: t.TempDir()}
	for range 2 {
		c, err := start(t, kept, "users: [{name: a, password: b}]\nacls: [{user: a, allow: [Describe, alter-configs], cluster: true}]")
		must(t, err)
		if warnings := c.settings.Warnings; len(warnings) > 0 {
			t.Errorf("the cluster's own settings draw warnings: %q", warnings)
		}
		listed, err := ask[*kmsg.DescribeACLsResponse](t.Context(), c.anyBroker(), &kmsg.DescribeACLsRequest{
			Version: 3, ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
			Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
		})
		if must(t, err); len(listed.Resources) != 1 || len(listed.Resources[0].ACLs) != 2 {
			t.Errorf("the ACLs are %+v", listed)
		}
		must(t, c.Close())
	}
}

func TestTimestampsInTheirUsualSpellings(t *testing.T) {
	for _, spelling := range []string{"2024-05-01T12:00:00Z", "2024-05-01 12:00:00Z", "2024-05-01T14:00:00+0200", "'2024-05-01 14:00:00.000+02:00'"} {
		var seed Seed
		must(t, seed.parse("seed.yaml", []byte("topics:\n- name: t\n  records:\n  - timestamp: "+spelling)))
		if got := seed.Topics[0].records[0].timestamp; got.Unix() != 1714564800 {
			t.Errorf("%s is read as %v", spelling, got)
		}
	}
}

func TestARecordPastItsRetentionIsNamed(t *testing.T) {
	t.Parallel()
	const records = "  records:\n  - {key: new}\n  - {key: old, timestamp: 2024-05-01T12:00:00Z}\n"
	options := Options{Host: "127.0.0.1", Brokers: 1}
	must(t, options.Seed.parse("seed.yaml", []byte("topics:\n- name: expiring\n"+records+
		"- name: lasting\n  settings: {retention.ms: -1}\n"+records+"- name: compacted\n  settings: {cleanup.policy: compact}\n"+records)))
	core, logs := observer.New(zap.WarnLevel)
	options.NewLogger = func(*config.Node) (*zap.Logger, error) { return zap.New(core), nil }
	c, err := New(options)
	must(t, err)
	must(t, errors.Join(c.Start(t.Context()), c.Close()))
	warnings := logs.FilterMessage("check the seed").All()
	if len(warnings) != 1 || !strings.HasPrefix(fmt.Sprint(warnings[0].ContextMap()["error"]), "seed.yaml:5: ") {
		t.Errorf("the warnings are %v, want one of line 5", warnings)
	}
}

func TestANodesOwnDirectoryIsRefused(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "meta.properties"), nil, 0o600))
	if _, err := start(t, Options{Dir: dir}, ""); err == nil || !strings.Contains(err.Error(), "a directory of its own") {
		t.Errorf("got %v", err)
	}
}

func TestAMistakeInASeedNamesItsLine(t *testing.T) {
	t.Parallel()
	const topic = "topics:\n  - name: a\n"
	for seed, want := range map[string]string{
		"\ntopic: []":                                   `2: a seed has no field "topic"`,
		"users:\n  - name: a":                           "2: a user needs a name and a password",
		"acls:\n  - {user: a, allow: [Read]}":           "2: an ACL needs exactly one of",
		"acls:\n  - user: a\n    deny: [Reed]":          `3: "Reed" is none of Kafka's operations`,
		"acls:\n  - {user: a, allow: [All], topic: ''}": "2: create the ACL: INVALID_REQUEST",
		"topics: a":                                    "1: topics must be a list",
		"topics:\n  - a":                               "2: a topic must be a mapping",
		"topics:\n  - partitions: 1":                   "2: a topic needs a name",
		"topics:\n  - name: a b":                       "2: INVALID_TOPIC",
		"topics: &a\n  - *a":                           "1: with its aliases written out",
		"topics:\n\n  - *nothing":                      "3: unknown anchor",
		topic + "  - name: a":                          `3: topic "a" is declared twice`,
		topic + "    name: b":                          `3: "name" is on line 2 already`,
		topic + "    partitions: six":                  "3: partitions must be a whole number",
		topic + "    replicas: 3":                      `2: topic "a" has 3 replicas`,
		topic + "\n   partitions: 1":                   "4: did not find expected",
		"topics:\n\t- name: a\n":                       "2: found character that cannot start any token; indent with spaces",
		"topics:\n  - name:\u00a0a\n    partitions: 1": "3: mapping values are not allowed in this context; there is a no-break space",
		topic + "---\ntopics: []":                      "3: a seed is one YAML document",
		topic + "    settings:\n      retention.ms: 1\n      retension.bytes: 1": "5: INVALID_CONFIG",
		topic + "    records:\n      - vaule: 1":                                 `4: a record has no field "vaule"`,
		topic + "    records:\n      - value: [0x10]":                            "4: JSON cannot write",
		topic + "    records:\n      - timestamp: noon":                          "4: timestamp must be",
		topic + "    records:\n      - {value: 1, partition: 1}":                 "4: there is no partition 1",
	} {
		if _, err := start(t, Options{}, seed); err == nil || !strings.HasPrefix(err.Error(), "seed.yaml:"+want) {
			t.Errorf("%q gave %v, want seed.yaml:%s", seed, err, want)
		}
	}
}

func FuzzSeed(f *testing.F) {
	f.Add([]byte(sampleSeed))
	f.Fuzz(func(t *testing.T, content []byte) {
		if err := new(Seed).parse("seed.yaml", content); err != nil && !strings.HasPrefix(err.Error(), "seed.yaml:") {
			t.Errorf("%v names no line", err)
		}
	})
}
