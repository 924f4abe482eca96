package standin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

func clusterTool() *Tool {
	return &Tool{
		name: "kafka-cluster", purpose: "Print a cluster's id or its brokers, or unregister a broker.", run: runCluster,
		usage: "cluster-id|list-endpoints|unregister",
		flags: []flag{
			{"bootstrap-server b", "HOST:PORT", "the brokers to connect to, separated by commas"},
			{"command-config config c", "FILE", "client properties, such as those for TLS and SASL"},
			{"id i", "ID", "the broker to unregister"},
			{"include-fenced-brokers", "", "list fenced brokers too"},
		},
	}
}

// subcommand gives the first word, which must be one of those known.
func (c *call) subcommand(known ...string) (string, error) {
	switch {
	case len(c.words) == 0:
		return "", misusef("Name a command: %s", strings.Join(known, ", "))
	case !slices.Contains(known, c.words[0]):
		return "", misusef("Tidemark's stand-in has no command %s, only %s", c.words[0], strings.Join(known, ", "))
	}
	return c.words[0], nil
}

func runCluster(ctx context.Context, c *call) error {
	command, badCommand := c.subcommand("cluster-id", "list-endpoints", "unregister")
	id, badID := c.number("id", 32)
	if command == "unregister" {
		badID = cmp.Or(badID, c.require("id"))
	}
	if err := cmp.Or(badCommand, badID, c.require("bootstrap-server")); err != nil {
		return err
	}
	client, err := c.connect(ctx, nil)
	if err != nil {
		return err
	}
	defer client.Close()
	if command == "unregister" {
		if err = client.UnregisterBroker(ctx, int32(id)); err == nil {
			c.printf("Broker %d is no longer registered.\n", id)
		}
		return err
	}
	cluster, err := client.DescribeCluster(ctx, c.has("include-fenced-brokers"))
	if err != nil {
		return err
	}
	if command == "cluster-id" {
		c.printf("Cluster ID: %s\n", cluster.ID)
		return nil
	}
	endpoints := table{columns: []column{{"ID", 10}, {"HOST", 1}, {"PORT", 10}, {"RACK", 10}, {"STATE", 10}, {"ENDPOINT_TYPE", 15}}}
	for _, broker := range cluster.Brokers {
		endpoints.add(map[string]string{
			"ID": fmt.Sprint(broker.ID), "HOST": broker.Host, "PORT": fmt.Sprint(broker.Port), "RACK": orNull(broker.Rack),
			"STATE": map[bool]string{true: "fenced", false: "unfenced"}[broker.Fenced], "ENDPOINT_TYPE": "broker",
		})
	}
	c.printf("%s", &endpoints)
	return nil
}

func cubTool() *Tool {
	return &Tool{
		name: "cub", purpose: "Wait until a cluster has a number of brokers.", run: runCub,
		usage: "kafka-ready BROKERS SECONDS", misuseStatus: 2,
		flags: []flag{
			{"bootstrap-server bootstrap_broker_list b", "HOST:PORT", "the brokers to connect to, separated by commas"},
			{"command-config config c", "FILE", "client properties, such as those for TLS and SASL"},
			{"security_protocol s", "PROTOCOL", "the client property security.protocol"},
		},
	}
}

func runCub(ctx context.Context, c *call) error {
	if _, err := c.subcommand("kafka-ready"); err != nil {
		return err
	}
	if len(c.words) != 3 {
		return misuse("kafka-ready takes the number of brokers and the seconds to wait for them")
	}
	brokers, badBrokers := strconv.ParseUint(c.words[1], 10, 31)
	seconds, badSeconds := strconv.ParseUint(c.words[2], 10, 21)
	if cmp.Or(badBrokers, badSeconds) != nil {
		return misusef("kafka-ready takes two whole numbers, not %q", c.words[1:])
	}
	overrides := map[string]string{"default.api.timeout.ms": fmt.Sprint(seconds * 1000)}
	if c.has("security_protocol") {
		overrides["security.protocol"] = c.value("security_protocol")
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second)
	defer cancel()
	client, err := c.connect(ctx, overrides)
	if err != nil {
		return err
	}
	defer client.Close()
	return client.AwaitBrokers(ctx, int(brokers))
}
