// Package kafka holds the vocabulary that every other package shares: ids,
// partitions, codecs and error codes. It does no I/O and keeps no state.
//
// Node ids, epochs and offsets stay the plain integers that they are on the
// wire, so that they pass to and from the protocol's structs unconverted.
package kafka

import (
	"cmp"
	"strconv"
)

// The protocol says "none" with -1, never with Go's zero value.
const (
	NoNode          = -1
	NoOffset        = -1
	NoEpoch         = -1
	NoTimestamp     = -1
	NoProducerID    = -1
	NoProducerEpoch = -1
	NoSequence      = -1
)

// TopicPartition names one partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// String gives the form used for directory names and in logs, as in "orders-3".
func (tp TopicPartition) String() string {
	return tp.Topic + "-" + strconv.Itoa(int(tp.Partition))
}

// Compare orders partitions by topic, and then by index.
func (tp TopicPartition) Compare(other TopicPartition) int {
	return cmp.Or(cmp.Compare(tp.Topic, other.Topic), cmp.Compare(tp.Partition, other.Partition))
}

// Isolation says whether a reader sees the records of open and aborted transactions.
type Isolation int8

// The isolation levels, numbered as on the wire.
const (
	ReadUncommitted Isolation = 0
	ReadCommitted   Isolation = 1
)

// TimestampType says whose clock a record's timestamp comes from.
type TimestampType int8

// The timestamp types, numbered as in a batch's attributes.
const (
	CreateTime    TimestampType = 0
	LogAppendTime TimestampType = 1
)

// Codec is a way to compress the records of a batch.
type Codec int8

// The codecs, numbered as in a batch's attributes.
const (
	// ProducerCodec is a topic's setting, not a codec: keep what the producer chose.
	ProducerCodec Codec = -1
	Uncompressed  Codec = 0
	Gzip          Codec = 1
	Snappy        Codec = 2
	LZ4           Codec = 3
	Zstd          Codec = 4
)

// String gives the codec's name as compression.type spells it.
func (c Codec) String() string {
	switch c {
	case ProducerCodec:
		return "producer"
	case Uncompressed:
		return "uncompressed"
	case Gzip:
		return "gzip"
	case Snappy:
		return "snappy"
	case LZ4:
		return "lz4"
	case Zstd:
		return "zstd"
	}
	return "codec " + strconv.Itoa(int(c))
}
