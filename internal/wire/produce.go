package wire

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// MaxProducePartitions bounds the partitions of one Produce request. Each can
// take six bytes on the wire, and takes many more to decode and answer.
const MaxProducePartitions = 1 << 16

const (
	minProduceVersion      = 3
	maxProduceVersion      = 13
	flexibleProduceVersion = 9
)

// ProduceRequest is a Produce request, with its topics flattened.
type ProduceRequest struct {
	TransactionalID *string
	Acks            int16
	TimeoutMs       int32
	// Partitions are in the request's order, repeats included. A topic
	// without partitions leaves no trace.
	Partitions []ProducePartition

	// sorted is the scratch space of DropRepeats.
	sorted []int32
}

// ProducePartition is the data for one partition. Its slices alias the request.
type ProducePartition struct {
	Topic     []byte     // below v13
	TopicID   kafka.UUID // from v13
	Partition int32
	Records   []byte // nil is null
	// Repeated is set by DropRepeats if the request had other batches for the partition.
	Repeated bool
}

// Decode reads a request of version 3 to 13. It reuses what p holds, so that
// a steady stream of requests allocates nothing.
func (p *ProduceRequest) Decode(version int16, body []byte) error {
	p.Partitions = p.Partitions[:0]
	if version < minProduceVersion || version > maxProduceVersion {
		return fmt.Errorf("version %d of Produce is not supported, only %d to %d", version, minProduceVersion, maxProduceVersion)
	}
	in := reader{rest: body, flexible: version >= flexibleProduceVersion}
	if id := in.nullableString(); id == nil {
		p.TransactionalID = nil
	} else if p.TransactionalID == nil || *p.TransactionalID != string(id) {
		p.TransactionalID = new(string(id))
	}
	p.Acks, p.TimeoutMs = in.int16(), in.int32()
	for topics := in.arrayLength(); topics > 0 && in.err == nil; topics-- {
		p.decodeTopic(&in, version)
	}
	in.skipTags()
	if in.err != nil {
		p.Partitions = p.Partitions[:0]
		return fmt.Errorf("decode Produce v%d: %w", version, in.err)
	}
	return nil
}

func (p *ProduceRequest) decodeTopic(in *reader, version int16) {
	var partition ProducePartition
	if version >= firstVersionByID {
		copy(partition.TopicID[:], in.take(len(partition.TopicID)))
	} else {
		partition.Topic = in.string()
	}
	count := in.arrayLength()
	if count > MaxProducePartitions-len(p.Partitions) {
		in.fail(fmt.Errorf("more than %d partitions", MaxProducePartitions))
	}
	for ; count > 0 && in.err == nil; count-- {
		partition.Partition, partition.Records = in.int32(), in.nullableBytes()
		in.skipTags()
		p.Partitions = append(p.Partitions, partition)
	}
	in.skipTags()
}

// DropRepeats leaves only the last mention of each partition, in the request's order.
func (p *ProduceRequest) DropRepeats() {
	if len(p.Partitions) < 2 {
		return
	}
	p.sorted = p.sorted[:0]
	for i := range int32(len(p.Partitions)) {
		p.sorted = append(p.sorted, i)
	}
	compare := func(i, j int32) int { return p.Partitions[i].compare(&p.Partitions[j]) }
	// Last mentions come first, as those are the ones that compacting keeps.
	slices.SortFunc(p.sorted, func(i, j int32) int { return cmp.Or(compare(i, j), cmp.Compare(j, i)) })
	for at := 1; at < len(p.sorted); at++ {
		p.Partitions[p.sorted[at-1]].Repeated = compare(p.sorted[at-1], p.sorted[at]) == 0
	}
	kept := slices.CompactFunc(p.sorted, func(i, j int32) bool { return compare(i, j) == 0 })
	if len(kept) == len(p.Partitions) {
		return
	}
	slices.Sort(kept)
	for to, from := range kept {
		p.Partitions[to] = p.Partitions[from]
	}
	p.Partitions = slices.Delete(p.Partitions, len(kept), len(p.Partitions))
}

func (p *ProducePartition) compare(other *ProducePartition) int {
	if p.Partition != other.Partition {
		return cmp.Compare(p.Partition, other.Partition)
	}
	return cmp.Or(bytes.Compare(p.Topic, other.Topic), bytes.Compare(p.TopicID[:], other.TopicID[:]))
}

// ProduceResponse is a Produce response, with its topics flattened.
type ProduceResponse struct {
	Partitions []ProduceResult // neighbours of one topic are grouped
	Brokers    []Broker        // sent from v10
}

// ProduceResult is the outcome for one partition. Start from NewProduceResult.
type ProduceResult struct {
	Topic                                     string
	TopicID                                   kafka.UUID
	Partition                                 int32
	ErrorCode                                 int16
	BaseOffset, LogAppendTime, LogStartOffset int64
	ErrorMessage                              *string
	RecordErrors                              []RecordError
	LeaderID, LeaderEpoch                     int32 // a hint, sent from v10 unless both are -1
}

// RecordError blames one record of a refused batch.
type RecordError struct {
	Index   int32
	Message string // empty is null
}

// NewProduceResult returns a result whose offsets, time and leader are all "none".
func NewProduceResult() ProduceResult {
	return ProduceResult{
		BaseOffset: kafka.NoOffset, LogAppendTime: kafka.NoTimestamp, LogStartOffset: kafka.NoOffset,
		LeaderID: kafka.NoNode, LeaderEpoch: kafka.NoEpoch,
	}
}

// EncodeProduce writes a Produce response of version 3 to 13.
func (r *Response) EncodeProduce(version int16, response *ProduceResponse) {
	r.open(version >= flexibleProduceVersion)
	results := response.Partitions
	r.out.topics(version, len(results),
		func(i int) topicKey { return newTopicKey(version, results[i].Topic, results[i].TopicID) },
		func(i int) { r.out.produceResult(version, &results[i]) })
	r.throttleTime()
	r.out.brokers(response.Brokers, version >= 10)
	r.seal()
}

func (w *writer) produceResult(version int16, result *ProduceResult) {
	w.int32(result.Partition)
	w.int16(result.ErrorCode)
	w.int64(result.BaseOffset)
	w.int64(result.LogAppendTime)
	if version >= 5 {
		w.int64(result.LogStartOffset)
	}
	if version >= 8 {
		w.length(len(result.RecordErrors))
		for _, fault := range result.RecordErrors {
			w.int32(fault.Index)
			if fault.Message == "" {
				w.stringLength(null)
			} else {
				w.string(fault.Message)
			}
			w.tags()
		}
		w.nullableString(result.ErrorMessage)
	}
	hasLeader := version >= 10 && (result.LeaderID != kafka.NoNode || result.LeaderEpoch != kafka.NoEpoch)
	w.tags(hasLeader)
	if hasLeader {
		w.currentLeader(0, result.LeaderID, result.LeaderEpoch)
	}
}
