package standin

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/internal/config"
)

// field appends one part of a record's line.
type field func(line []byte, record *kgo.Record) ([]byte, error)

// deserializer appends the text of a key or a value that is not null.
type deserializer func(line, data []byte) ([]byte, error)

// formatter prints records as Kafka's DefaultMessageFormatter does.
type formatter struct {
	fields                                    []field
	separator, lineEnd, headerSeparator, null string
	key, value, header                        deserializer
	buffer                                    []byte
}

func newFormatter(c *call) (*formatter, error) {
	if c.has("formatter") && !strings.HasSuffix(c.value("formatter"), ".DefaultMessageFormatter") {
		return nil, misusef("Tidemark's kafka-console-consumer has no formatter %s, only DefaultMessageFormatter", c.value("formatter"))
	}
	properties, err := c.properties("formatter-config", "formatter-property")
	if err != nil {
		return nil, err
	}
	k := knobs(properties)
	f := &formatter{
		separator: k.text("key.separator", "\t"), lineEnd: k.text("line.separator", "\n"),
		headerSeparator: k.text("headers.separator", ","), null: k.text("null.literal", "null"),
	}
	var badKey, badValue, badHeader error
	f.key, badKey = findDeserializer(cmp.Or(c.value("key-deserializer"), k.text("key.deserializer", "")))
	f.value, badValue = findDeserializer(cmp.Or(c.value("value-deserializer"), k.text("value.deserializer", "")))
	f.header, badHeader = findDeserializer(k.text("headers.deserializer", ""))

	k["print.value"] = k.text("print.value", "true")
	for _, part := range []struct {
		name  string
		field field
	}{
		{"timestamp", appendTimestamp},
		{"partition", func(line []byte, r *kgo.Record) ([]byte, error) {
			return fmt.Appendf(line, "Partition:%d", r.Partition), nil
		}},
		{"offset", func(line []byte, r *kgo.Record) ([]byte, error) { return fmt.Appendf(line, "Offset:%d", r.Offset), nil }},
		{"delivery", func(line []byte, _ *kgo.Record) ([]byte, error) { return append(line, "Delivery:NOT_PRESENT"...), nil }},
		{"epoch", func(line []byte, r *kgo.Record) ([]byte, error) {
			return fmt.Appendf(line, "Epoch:%d", r.LeaderEpoch), nil
		}},
		{"headers", f.appendHeaders},
		{"key", func(line []byte, r *kgo.Record) ([]byte, error) { return f.appendData(line, r.Key, f.key) }},
		{"value", func(line []byte, r *kgo.Record) ([]byte, error) { return f.appendData(line, r.Value, f.value) }},
	} {
		if k.isOn("print." + part.name) {
			f.fields = append(f.fields, part.field)
		}
	}
	k.warnOfUnused(c)
	return f, cmp.Or(badKey, badValue, badHeader)
}

// print writes the records' bytes as they are, since the output is data for a pipe.
func (f *formatter) print(c *call, records []*kgo.Record) error {
	var failure error
	f.buffer = f.buffer[:0]
	for _, record := range records {
		extended, err := f.appendRecord(f.buffer, record)
		if err == nil {
			f.buffer = extended
			continue
		}
		err = fmt.Errorf("offset %d of %s-%d: %w", record.Offset, record.Topic, record.Partition, err)
		if !c.has("skip-message-on-error") {
			failure = err
			break
		}
		c.warnf("ERROR skipping %v", err)
	}
	_, err := c.Stdout.Write(f.buffer)
	return cmp.Or(err, failure)
}

func (f *formatter) appendRecord(line []byte, record *kgo.Record) (_ []byte, err error) {
	for i, field := range f.fields {
		if line, err = field(line, record); err != nil {
			return nil, err
		}
		if i < len(f.fields)-1 {
			line = append(line, f.separator...)
		} else {
			line = append(line, f.lineEnd...)
		}
	}
	return line, nil
}

func appendTimestamp(line []byte, record *kgo.Record) ([]byte, error) {
	kind := "CreateTime"
	if record.Attrs.TimestampType() == 1 {
		kind = "LogAppendTime"
	}
	return fmt.Appendf(line, "%s:%d", kind, record.Timestamp.UnixMilli()), nil
}

func (f *formatter) appendHeaders(line []byte, record *kgo.Record) (_ []byte, err error) {
	if len(record.Headers) == 0 {
		return append(line, "NO_HEADERS"...), nil
	}
	for i, header := range record.Headers {
		if i > 0 {
			line = append(line, f.headerSeparator...)
		}
		if line, err = f.appendData(append(line, header.Key+":"...), header.Value, f.header); err != nil {
			return nil, err
		}
	}
	return line, nil
}

func (f *formatter) appendData(line, data []byte, deserialize deserializer) ([]byte, error) {
	if data == nil {
		return append(line, f.null...), nil
	}
	return deserialize(line, data)
}

func findDeserializer(class string) (deserializer, error) {
	fixed := func(size int, text func(data []byte) string) (deserializer, error) {
		return func(line, data []byte) ([]byte, error) {
			if len(data) != size {
				return nil, fmt.Errorf("%s needs %d bytes, not %d", class, size, len(data))
			}
			return append(line, text(data)...), nil
		}, nil
	}
	order := binary.BigEndian
	switch strings.TrimPrefix(class, "org.apache.kafka.common.serialization.") {
	case "", "StringDeserializer":
		return func(line, data []byte) ([]byte, error) { return append(line, data...), nil }, nil
	case "ShortDeserializer":
		return fixed(2, func(data []byte) string { return strconv.Itoa(int(int16(order.Uint16(data)))) })
	case "IntegerDeserializer":
		return fixed(4, func(data []byte) string { return strconv.Itoa(int(int32(order.Uint32(data)))) })
	case "LongDeserializer":
		return fixed(8, func(data []byte) string { return strconv.FormatInt(int64(order.Uint64(data)), 10) })
	case "FloatDeserializer":
		return fixed(4, func(data []byte) string {
			return config.FormatFloat(float64(math.Float32frombits(order.Uint32(data))), 32)
		})
	case "DoubleDeserializer":
		return fixed(8, func(data []byte) string { return config.FormatFloat(math.Float64frombits(order.Uint64(data)), 64) })
	}
	return nil, misusef("Tidemark's kafka-console-consumer has no deserializer %s", class)
}
