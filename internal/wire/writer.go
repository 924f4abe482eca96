package wire

import (
	"encoding/binary"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// writer appends the protocol's types to a byte slice.
type writer struct {
	buf      []byte
	flexible bool
}

func (w *writer) int16(v int16) { w.buf = binary.BigEndian.AppendUint16(w.buf, uint16(v)) }
func (w *writer) int32(v int32) { w.buf = binary.BigEndian.AppendUint32(w.buf, uint32(v)) }
func (w *writer) int64(v int64) { w.buf = binary.BigEndian.AppendUint64(w.buf, uint64(v)) }
func (w *writer) uvarint(v int) { w.buf = binary.AppendUvarint(w.buf, uint64(v)) }

// length opens an array or a run of bytes.
func (w *writer) length(n int) {
	if w.flexible {
		w.uvarint(n + 1)
	} else {
		w.int32(int32(n))
	}
}

func (w *writer) stringLength(n int) {
	if w.flexible {
		w.uvarint(n + 1)
	} else {
		w.int16(int16(n))
	}
}

func (w *writer) string(text string) {
	w.stringLength(len(text))
	w.buf = append(w.buf, text...)
}

func (w *writer) nullableString(text *string) {
	if text == nil {
		w.stringLength(null)
	} else {
		w.string(*text)
	}
}

// tags ends a struct with the count of its tagged fields, given whether each
// is present. Those that are must follow.
func (w *writer) tags(present ...bool) {
	if !w.flexible {
		return
	}
	count := 0
	for _, is := range present {
		if is {
			count++
		}
	}
	w.uvarint(count)
}

// beginTag opens a tagged field. Its result is for endTag.
func (w *writer) beginTag(tag int) (start int) {
	w.uvarint(tag)
	return len(w.buf)
}

// endTag puts the field's size before it.
func (w *writer) endTag(start int) {
	var size [binary.MaxVarintLen64]byte
	n := binary.PutUvarint(size[:], uint64(len(w.buf)-start))
	w.buf = slices.Insert(w.buf, start, size[:n]...)
}

// Broker is where a client finds a leader that a response names.
type Broker struct {
	ID   int32
	Host string
	Port int32
	Rack *string
}

// brokers ends a Produce or a Fetch response.
func (w *writer) brokers(brokers []Broker, versionHasThem bool) {
	present := versionHasThem && len(brokers) > 0
	w.tags(present)
	if !present {
		return
	}
	start := w.beginTag(0)
	w.length(len(brokers))
	for _, broker := range brokers {
		w.int32(broker.ID)
		w.string(broker.Host)
		w.int32(broker.Port)
		w.nullableString(broker.Rack)
		w.tags()
	}
	w.endTag(start)
}

func (w *writer) currentLeader(tag int, id, epoch int32) {
	start := w.beginTag(tag)
	w.int32(id)
	w.int32(epoch)
	w.tags()
	w.endTag(start)
}

// topicKey is a topic as one version names it: by name or by id, never both.
type topicKey struct {
	name string
	id   kafka.UUID
}

// firstVersionByID is where Produce and Fetch both turn from names to ids.
const firstVersionByID = 13

func newTopicKey(version int16, name string, id kafka.UUID) topicKey {
	if version >= firstVersionByID {
		return topicKey{id: id}
	}
	return topicKey{name: name}
}

// topics writes a flat list of partitions as an array of topics, with one
// entry for each run of neighbours that share a topic.
func (w *writer) topics(version int16, partitions int, topicOf func(int) topicKey, writePartition func(int)) {
	runEnd := func(start int) int {
		topic, end := topicOf(start), start+1
		for end < partitions && topicOf(end) == topic {
			end++
		}
		return end
	}
	runs := 0
	for i := 0; i < partitions; i = runEnd(i) {
		runs++
	}
	w.length(runs)
	for i := 0; i < partitions; {
		if topic := topicOf(i); version >= firstVersionByID {
			w.buf = append(w.buf, topic.id[:]...)
		} else {
			w.string(topic.name)
		}
		end := runEnd(i)
		w.length(end - i)
		for ; i < end; i++ {
			writePartition(i)
		}
		w.tags()
	}
}
