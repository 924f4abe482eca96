package standin

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"
)

func cubTool() *Tool {
	return &Tool{
		name: "cub", purpose: "Wait until a cluster has a number of brokers.", run: runCub,
		usage: "kafka-ready BROKERS SECONDS", misuseStatus: 2,
		flags: []flag{
			brokersFlag("bootstrap-server bootstrap_broker_list b"),
			clientFileFlag("command-config config c"),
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
