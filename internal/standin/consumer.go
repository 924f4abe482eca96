package standin

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/internal/admin"
)

// interruptedStatus is what a shell reports after SIGINT.
const interruptedStatus = 130

func consumerTool() *Tool {
	return &Tool{
		name: "kafka-console-consumer", purpose: "Write a topic's records to standard output.", run: runConsumer,
		flags: []flag{
			brokersFlag("bootstrap-server"),
			{"topic", "NAME", "the topic to read"},
			{"include whitelist", "PATTERN", "a regular expression for the topics to read"},
			{"group", "NAME", "read as a member of this group, and commit its offsets"},
			{"from-beginning", "", "start at the first record where the group has no offset"},
			{"partition", "N", "read only this partition"},
			{"offset", "OFFSET", "where to start in --partition: a number, earliest or latest"},
			{"max-messages", "N", "stop after this many records"},
			{"timeout-ms", "MS", "stop when no record comes for this long"},
			{"isolation-level", "LEVEL", "read_uncommitted or read_committed"},
			clientFileFlag("command-config consumer.config"),
			{"command-property consumer-property", "KEY=VALUE", "a client property; may be repeated"},
			{"formatter-property property", "KEY=VALUE", "print.timestamp, .partition, .offset, .epoch, .headers, .key or .value; key., line. or headers.separator; null.literal"},
			{"formatter-config", "FILE", "a file of formatter properties"},
			{"formatter", "CLASS", "only DefaultMessageFormatter"},
			{"key-deserializer", "CLASS", "Kafka's deserializer of strings, shorts, integers, longs, floats or doubles"},
			{"value-deserializer", "CLASS", "the same for values"},
			{"skip-message-on-error", "", "go on after a record that can't be deserialized"},
		},
	}
}

func runConsumer(ctx context.Context, c *call) error {
	what, err := readConsumption(c)
	if err != nil {
		return err
	}
	format, err := newFormatter(c)
	if err != nil {
		return err
	}
	overrides := map[string]string{}
	for name, key := range map[string]string{"group": "group.id", "isolation-level": "isolation.level"} {
		if c.has(name) {
			overrides[key] = c.value(name)
		}
	}
	if c.has("from-beginning") {
		overrides["auto.offset.reset"] = "earliest"
	}
	client, err := c.connect(ctx, overrides)
	if err != nil {
		return err
	}
	defer client.Close()

	ctx, release := c.CatchSignals(ctx)
	defer release()
	count := 0
	if c.value("max-messages") != "0" {
		err = client.Consume(ctx, what, func(records []*kgo.Record) error {
			count += len(records)
			return format.print(c, records)
		})
	}
	if errors.Is(err, admin.ErrIdle) {
		c.warnf("ERROR org.apache.kafka.common.errors.TimeoutException: %v", err)
		err = nil
	}
	c.warnf("Processed a total of %d messages", count)
	if err == nil && ctx.Err() != nil {
		return exitStatus(interruptedStatus)
	}
	return err
}

func readConsumption(c *call) (admin.Consumption, error) {
	source, badSource := c.oneOf("topic", "include")
	limit, badLimit := c.number("max-messages", 64)
	timeout, badTimeout := c.number("timeout-ms", 32)
	partition, badPartition := c.number("partition", 32)
	what := admin.Consumption{Topic: c.value(source), MaxRecords: max(limit, 0), IdleTimeout: time.Duration(max(timeout, 0)) * time.Millisecond}
	if err := cmp.Or(c.require("bootstrap-server"), badSource, badLimit, badTimeout, badPartition,
		c.forbid("partition", "include", "group"), c.forbid("offset", "from-beginning")); err != nil {
		return what, err
	}
	if c.value("timeout-ms") == "0" {
		what.IdleTimeout = time.Millisecond
	}
	if what.IsPattern = source == "include"; what.IsPattern {
		what.Topic = topicPattern(what.Topic)
	}
	if !c.has("partition") {
		if c.has("offset") {
			return what, misuse("The partition is required when offset is specified.")
		}
		return what, nil
	}

	what.Partition = new(int32(partition))
	offset := strings.ToLower(c.value("offset"))
	switch at, err := strconv.ParseUint(offset, 10, 63); {
	case offset == "earliest" || c.has("from-beginning"):
		what.Offset = kgo.NewOffset().AtStart()
	case offset == "latest" || !c.has("offset"):
		what.Offset = kgo.NewOffset().AtEnd()
	case err == nil:
		what.Offset = kgo.NewOffset().At(int64(at))
	default:
		return what, misusef("The provided offset value '%s' is incorrect. Valid values are 'earliest', 'latest', or a non-negative long.", offset)
	}
	return what, nil
}
