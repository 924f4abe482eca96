package standin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func apiVersionsTool() *Tool {
	return &Tool{name: "kafka-broker-api-versions", purpose: "List the requests that each broker serves.", flags: connectionFlags(), run: runAPIVersions}
}

func runAPIVersions(ctx context.Context, c *call) error {
	if err := c.require("bootstrap-server"); err != nil {
		return err
	}
	client, err := c.connect(ctx, nil)
	if err != nil {
		return err
	}
	defer client.Close()
	cluster, err := client.DescribeCluster(ctx, false)
	if err != nil {
		return err
	}
	for _, broker := range cluster.Brokers {
		c.printf("%s:%d (id: %d rack: %s isFenced: %t) -> ", broker.Host, broker.Port, broker.ID, orNull(broker.Rack), broker.Fenced)
		if served, err := client.APIVersions(ctx, broker.ID); err != nil {
			c.printf("ERROR: %v\n", err)
		} else {
			c.printf("(\n\t%s\n)\n", strings.Join(apiLines(served), ",\n\t"))
		}
	}
	return nil
}

func apiLines(served []kmsg.ApiVersionsResponseApiKey) (lines []string) {
	// Kafka's tool lists these only if they are served: those of controllers, and those that ZooKeeper took with it.
	unlisted := []int16{4, 5, 6, 7, 52, 53, 54, 56, 58, 59, 62, 63, 67, 70, 73, 82}
	javaNames := strings.NewReplacer("SASL", "Sasl", "SCRAM", "Scram", "ACL", "Acl", "ID", "Id", "ISR", "Isr", "PartitionAssignments", "PartitionReassignments")
	for key := range int16(kmsg.MaxKey + 1) {
		name := fmt.Sprintf("%s(%d): ", javaNames.Replace(kmsg.NameForKey(key)), key)
		i := slices.IndexFunc(served, func(api kmsg.ApiVersionsResponseApiKey) bool { return api.ApiKey == key })
		switch {
		case i >= 0:
			versions := fmt.Sprint(served[i].MinVersion)
			if served[i].MaxVersion > served[i].MinVersion {
				versions += fmt.Sprint(" to ", served[i].MaxVersion)
			}
			lines = append(lines, fmt.Sprintf("%s%s [usable: %d]", name, versions, min(served[i].MaxVersion, kmsg.RequestForKey(key).MaxVersion())))
		case !slices.Contains(unlisted, key):
			lines = append(lines, name+"UNSUPPORTED")
		}
	}
	return lines
}
