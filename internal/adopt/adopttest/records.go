package adopttest

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Tags are tagged fields, by number.
type Tags map[int]any

// Struct is an element of an array. Its empty tagged fields are implied.
type Struct []any

// Encode gives values in Kafka's flexible encoding. A nil is a null string or array.
func Encode(values ...any) (out []byte) {
	count := func(n int) { out = binary.AppendUvarint(out, uint64(n)) }
	for _, value := range values {
		switch v := value.(type) {
		case nil:
			count(0)
		case string:
			count(len(v) + 1)
			out = append(out, v...)
		case []any:
			count(len(v) + 1)
			out = append(out, Encode(v...)...)
		case Struct:
			out = append(append(out, Encode(v...)...), 0)
		case Tags:
			count(len(v))
			for _, tag := range slices.Sorted(maps.Keys(v)) {
				field := Encode(v[tag])
				count(tag)
				count(len(field))
				out = append(out, field...)
			}
		default:
			var err error
			if out, err = binary.Append(out, binary.BigEndian, v); err != nil {
				panic(fmt.Sprintf("cannot encode a %T", v))
			}
		}
	}
	return out
}

// Record gives a record of Kafka's metadata log.
func Record(kind, version byte, fields ...any) []byte {
	if len(fields) == 0 {
		fields = []any{Tags{}}
	} else if _, tagged := fields[len(fields)-1].(Tags); !tagged {
		fields = append(fields, Tags{})
	}
	return append([]byte{1, kind, version}, Encode(fields...)...)
}

// Broker registers a broker with its directories.
func Broker(id int32, dirs ...any) []byte {
	return Record(0, 3, id, false, kafka.UUID{9}, int64(7),
		[]any{Struct{"PLAINTEXT", "localhost", uint16(9092), int16(0)}}, []any{Struct{"metadata.version", int16(7), int16(25)}},
		nil, true, false, Tags{0: dirs})
}

// Topic creates a topic without partitions.
func Topic(name string, id kafka.UUID) []byte { return Record(2, 0, name, id) }

// Partition creates a partition, whose replicas are int32s.
func Partition(topic kafka.UUID, index, leaderEpoch int32, replicas ...any) []byte {
	return Record(3, 1, index, topic, replicas, replicas, []any{}, []any{}, replicas[0], leaderEpoch, leaderEpoch, []any{})
}

// Change changes a partition. Tag 1 is its leader, and tag 2 its replicas.
func Change(topic kafka.UUID, index int32, tags Tags) []byte { return Record(5, 2, index, topic, tags) }

// The kinds of things that have settings.
const (
	OfTopic  int8 = 2
	OfBroker int8 = 4
	OfGroup  int8 = 32
)

// Setting sets a key to a string, or removes it with nil.
func Setting(kind int8, name, key string, value any) []byte {
	return Record(4, 0, kind, name, key, value)
}

// ProducerIDs says that the ids below next are taken.
func ProducerIDs(next int64) []byte { return Record(15, 0, int32(1), int64(7), next) }

// ACL adds an access rule.
func ACL(id kafka.UUID) []byte {
	return Record(18, 0, id, int8(2), "orders", int8(3), "User:ann", "*", int8(3), int8(3))
}
