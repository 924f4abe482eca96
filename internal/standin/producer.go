package standin

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"iter"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/internal/admin"
)

// maxLineBytes is above the largest request that a broker takes by default.
const maxLineBytes = 128 << 20

// producerShorthands are the flags that each stand for a client property.
func producerShorthands() [][2]string {
	return [][2]string{
		{"request-required-acks", "acks"}, {"request-timeout-ms", "request.timeout.ms"}, {"message-send-max-retries", "retries"},
		{"retry-backoff-ms", "retry.backoff.ms"}, {"timeout", "linger.ms"}, {"max-block-ms", "max.block.ms"},
		{"max-memory-bytes", "buffer.memory"}, {"metadata-expiry-ms", "metadata.max.age.ms"}, {"batch-size", "batch.size"},
	}
}

func producerTool() *Tool {
	flags := []flag{
		brokersFlag("bootstrap-server broker-list"),
		{"topic", "NAME", "the topic to write to"},
		clientFileFlag("command-config producer.config"),
		{"command-property producer-property", "KEY=VALUE", "a client property; may be repeated"},
		{"reader-property property", "KEY=VALUE", "parse.key, key.separator, parse.headers, headers.delimiter, headers.separator, headers.key.separator, null.marker or ignore.error"},
		{"reader-config", "FILE", "a file of reader properties"},
		{"compression-codec", "[CODEC]", "none, gzip, snappy, lz4 or zstd; gzip if left out"},
		{"sync", "", "wait for each record, and stop at the first that fails"},
	}
	for _, shorthand := range producerShorthands() {
		flags = append(flags, flag{shorthand[0], "VALUE", "the client property " + shorthand[1]})
	}
	return &Tool{name: "kafka-console-producer", purpose: "Write each line of standard input to a topic.", flags: flags, run: runProducer}
}

func runProducer(ctx context.Context, c *call) error {
	if err := cmp.Or(c.require("bootstrap-server"), c.require("topic")); err != nil {
		return err
	}
	reader, err := newLineReader(c)
	if err != nil {
		return err
	}
	overrides := map[string]string{}
	for _, shorthand := range producerShorthands() {
		if c.has(shorthand[0]) {
			overrides[shorthand[1]] = c.value(shorthand[0])
		}
	}
	if c.has("compression-codec") {
		overrides["compression.type"] = cmp.Or(c.value("compression-codec"), "gzip")
	}
	client, err := c.connect(ctx, overrides)
	if err != nil {
		return err
	}
	defer client.Close()
	return client.Produce(ctx, admin.Production{
		Topic: c.value("topic"), OneByOne: c.has("sync"),
		Failed: func(record *kgo.Record, err error) {
			c.warnf("ERROR Error when sending message to topic %s with key: %d bytes, value: %d bytes with error: %s",
				c.value("topic"), len(record.Key), len(record.Value), withException(err))
		},
	}, reader.records(c))
}

// lineReader makes a record of a line: headers, key and value.
type lineReader struct {
	hasKey, hasHeaders, isLenient    bool
	keyEnd, headersEnd, headerKeyEnd string
	headerSeparator                  *regexp.Regexp
	nullMarker                       *string
}

func newLineReader(c *call) (*lineReader, error) {
	properties, err := c.properties("reader-config", "reader-property")
	if err != nil {
		return nil, err
	}
	k := knobs(properties)
	r := &lineReader{
		hasKey: k.isOn("parse.key"), hasHeaders: k.isOn("parse.headers"), isLenient: k.isOn("ignore.error"),
		keyEnd: k.text("key.separator", "\t"), headersEnd: k.text("headers.delimiter", "\t"), headerKeyEnd: k.text("headers.key.separator", ":"),
	}
	if _, given := k["null.marker"]; given {
		r.nullMarker = new(k.text("null.marker", ""))
	}
	if r.headerSeparator, err = regexp.Compile(k.text("headers.separator", ",")); err != nil {
		return nil, fmt.Errorf("headers.separator: %w", err)
	}
	k.warnOfUnused(c)
	return r, nil
}

func (r *lineReader) records(c *call) iter.Seq2[*kgo.Record, error] {
	return func(yield func(*kgo.Record, error) bool) {
		lines := bufio.NewScanner(c.Stdin)
		lines.Buffer(make([]byte, 64<<10), maxLineBytes)
		for number := 1; ; number++ {
			if c.IsTerminal {
				c.printf(">")
			}
			if !lines.Scan() {
				if err := lines.Err(); err != nil {
					yield(nil, fmt.Errorf("reading line %d: %w", number, err))
				}
				return
			}
			record, lacking := r.parse(lines.Text())
			if lacking != "" {
				yield(nil, fmt.Errorf("no %s found on line number %d: %.200q", lacking, number, lines.Text()))
				return
			}
			if !yield(record, nil) {
				return
			}
		}
	}
}

// parse gives the line's record, or the name of the separator that it lacks.
func (r *lineReader) parse(line string) (record *kgo.Record, lacking string) {
	record = &kgo.Record{}
	if headers, rest, found := strings.Cut(line, r.headersEnd); r.hasHeaders && found {
		if line = rest; r.bytes(headers) != nil {
			for _, header := range r.headerSeparator.Split(headers, -1) {
				key, value, found := strings.Cut(header, r.headerKeyEnd)
				if !found && !r.isLenient {
					return nil, "header key separator"
				}
				record.Headers = append(record.Headers, kgo.RecordHeader{Key: key})
				if found {
					record.Headers[len(record.Headers)-1].Value = r.bytes(value)
				}
			}
		}
	} else if r.hasHeaders && !r.isLenient {
		return nil, "headers delimiter"
	}
	if key, rest, found := strings.Cut(line, r.keyEnd); r.hasKey && found {
		record.Key, line = r.bytes(key), rest
	} else if r.hasKey && !r.isLenient {
		return nil, "key separator"
	}
	record.Value = r.bytes(line)
	return record, ""
}

func (r *lineReader) bytes(text string) []byte {
	if r.nullMarker != nil && text == *r.nullMarker {
		return nil
	}
	return []byte(text)
}
