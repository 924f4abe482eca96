package standin

import (
	"cmp"
	"context"
	"fmt"
)

func clusterTool() *Tool {
	return &Tool{
		name: "kafka-cluster", purpose: "Print a cluster's id or its brokers, or unregister a broker.", run: runCluster,
		usage: "cluster-id|list-endpoints|unregister",
		flags: []flag{
			brokersFlag("bootstrap-server b"),
			clientFileFlag("command-config config c"),
			{"id i", "ID", "the broker to unregister"},
			{"include-fenced-brokers", "", "list fenced brokers too"},
		},
	}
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
