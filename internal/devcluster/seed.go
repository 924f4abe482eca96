package devcluster

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.yaml.in/yaml/v3"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// maxSeedBytes stops a wrong path from filling memory.
const maxSeedBytes = 16 << 20

// Seed is what a cluster holds when it is ready.
type Seed struct {
	Topics []Topic
	// With any Users, clients must log in.
	Users []User

	// With any acls, they are enforced.
	acls []aclRule
}

// Topic is one of a seed's topics.
type Topic struct {
	Name string
	// With 0, Partitions and Replicas are the cluster's defaults.
	Partitions, Replicas int
	Settings             map[string]string

	records []fixture
	origin  origin
}

// fixture is a record that a topic starts with.
type fixture struct {
	key, value []byte
	headers    []kmsg.Header
	// partition is anyPartition, and timestamp zero, unless the seed gives them.
	partition int
	timestamp time.Time
	origin    origin
}

const anyPartition = -1

// Add reads a file into the seed. A mistake in it is reported with its line.
func (s *Seed) Add(path string) error {
	content, err := vfs.ReadLimited(path, maxSeedBytes)
	if err != nil {
		return fmt.Errorf("read the seed: %w", err)
	}
	return s.parse(path, content)
}

func (s *Seed) parse(file string, content []byte) error {
	d := &document{file: file}
	d.fields(d.parse(content), "a seed", fields{
		"topics": func(n *yaml.Node) {
			for _, item := range d.list(n, "topics") {
				s.Topics = append(s.Topics, d.topic(item))
			}
		},
		"users": func(n *yaml.Node) {
			for _, item := range d.list(n, "users") {
				s.Users = append(s.Users, d.user(item))
			}
		},
		"acls": func(n *yaml.Node) {
			for _, item := range d.list(n, "acls") {
				s.acls = append(s.acls, d.acl(item))
			}
		},
	})
	return d.err
}

func (d *document) topic(n *yaml.Node) Topic {
	t := Topic{Settings: map[string]string{}, origin: d.at(n)}
	d.fields(n, "a topic", fields{
		"name":       func(n *yaml.Node) { t.Name = d.text(n, "name") },
		"partitions": func(n *yaml.Node) { t.Partitions = d.number(n, "partitions", 1, math.MaxInt32) },
		"replicas":   func(n *yaml.Node) { t.Replicas = d.number(n, "replicas", 1, MaxBrokers) },
		"settings": func(n *yaml.Node) {
			d.pairs(n, "settings", func(key, value *yaml.Node) {
				t.Settings[key.Value] = d.text(value, key.Value)
				if _, err := config.AlterTopic(nil, []config.Change{{Key: key.Value, Value: &value.Value}}); err != nil {
					d.refuse(key, "%w", err)
				}
			})
		},
		"records": func(n *yaml.Node) {
			for _, item := range d.list(n, "records") {
				t.records = append(t.records, d.fixture(item))
			}
		},
	})
	if t.Name == "" {
		d.refuse(n, "a topic needs a name")
	}
	return t
}

func (d *document) fixture(n *yaml.Node) fixture {
	f := fixture{partition: anyPartition, origin: d.at(n)}
	if isNull(n) {
		d.refuse(n, "a record needs a key or a value")
	}
	d.fields(n, "a record", fields{
		"key":       func(n *yaml.Node) { f.key = d.bytes(n) },
		"value":     func(n *yaml.Node) { f.value = d.bytes(n) },
		"partition": func(n *yaml.Node) { f.partition = d.number(n, "partition", 0, math.MaxInt32) },
		"headers": func(n *yaml.Node) {
			d.pairs(n, "headers", func(key, value *yaml.Node) {
				f.headers = append(f.headers, kmsg.Header{Key: key.Value, Value: d.bytes(value)})
			})
		},
		"timestamp": func(n *yaml.Node) { f.timestamp = d.timestamp(n) },
	})
	return f
}

// timestamp needs a zone, so that a seed means the same on every machine.
func (d *document) timestamp(n *yaml.Node) time.Time {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		if parsed, err := time.Parse(layout, strings.Replace(n.Value, " ", "T", 1)); err == nil && parsed.UnixMilli() >= 0 {
			return parsed
		}
	}
	d.refuse(n, "timestamp must be a time since 1970 with its zone, written as 2024-05-01T12:00:00Z")
	return time.Time{}
}

// fits finds the mistakes that need no running cluster.
func (s *Seed) fits(brokers int) error {
	seen := map[string]bool{}
	for _, t := range s.Topics {
		switch err := kafka.CheckTopicName(t.Name); {
		case err != nil:
			return t.origin.errorf("%w", err)
		case kafka.IsInternalTopic(t.Name):
			return t.origin.errorf("topic %q is the cluster's own", t.Name)
		case seen[t.Name]:
			return t.origin.errorf("topic %q is declared twice", t.Name)
		case t.Partitions < 0 || t.Partitions > math.MaxInt32:
			return t.origin.errorf("topic %q cannot have %d partitions", t.Name, t.Partitions)
		case t.Replicas > brokers:
			return t.origin.errorf("topic %q has %d replicas, which is more than the number of brokers, %d", t.Name, t.Replicas, brokers)
		}
		seen[t.Name] = true
	}
	return s.checkUsers()
}
