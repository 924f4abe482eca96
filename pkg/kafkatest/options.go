package kafkatest

import (
	"fmt"
	"io"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/devcluster"
)

// An Option shapes a cluster.
type Option func(*plan) error

type plan struct {
	devcluster.Options
	log io.Writer
}

// Brokers sets the number of brokers, which is 1 by default. Topics have as
// many replicas, up to three.
func Brokers(count int) Option {
	return func(p *plan) error { p.Brokers = count; return nil }
}

// Topic creates a topic. Its settings are of the form "cleanup.policy=compact".
func Topic(name string, partitions int, settings ...string) Option {
	return func(p *plan) error {
		if partitions < 1 {
			return fmt.Errorf("topic %q needs at least one partition, not %d", name, partitions)
		}
		topic := devcluster.Topic{Name: name, Partitions: partitions, Settings: map[string]string{}}
		for _, setting := range settings {
			key, value, found := strings.Cut(setting, "=")
			if !found {
				return fmt.Errorf("topic %q: the setting %q is not of the form key=value", name, setting)
			}
			topic.Settings[key] = value
		}
		p.Seed.Topics = append(p.Seed.Topics, topic)
		return nil
	}
}

// Seed fills the cluster from a YAML file, as `tidemark dev --seed` does.
func Seed(path string) Option {
	return func(p *plan) error { return p.Seed.Add(path) }
}

// Settings gives every broker settings of the form "min.insync.replicas=2",
// with the keys of Kafka's server.properties.
func Settings(settings ...string) Option {
	return func(p *plan) error { p.Settings = append(p.Settings, settings...); return nil }
}

// Log sends the cluster's log to w. By default Start logs through its test, and New not at all.
func Log(w io.Writer) Option {
	return func(p *plan) error { p.log = w; return nil }
}
