package wire

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	flexibleFetchVersion = 12

	// minSendfileBytes is where sending from the file gets cheaper than copying.
	minSendfileBytes = 32 << 10
	// maxCopiedBytes bounds the memory that one response spends on small sections.
	maxCopiedBytes = 256 << 10

	// cleanedTag is a tagged field of our own in a Fetch's partitions, far above
	// Kafka's. A follower says in it how far it has compacted, and its leader how
	// far all replicas have. It is left out at 0.
	cleanedTag = 10_000
)

// FetchResponse is a Fetch response, with its topics flattened.
type FetchResponse struct {
	ErrorCode  int16
	SessionID  int32
	Partitions []FetchPartition // neighbours of one topic are grouped
	Brokers    []Broker         // sent from v16
}

// FetchPartition is the answer for one partition. Start from NewFetchPartition.
type FetchPartition struct {
	Topic                                           string
	TopicID                                         kafka.UUID
	Partition                                       int32
	ErrorCode                                       int16
	HighWatermark, LastStableOffset, LogStartOffset int64
	DivergingEpoch                                  int32
	DivergingEnd                                    int64
	LeaderID, LeaderEpoch, PreferredReplica         int32
	Aborted                                         []AbortedTransaction // nil is null
	Records                                         vfs.Section          // never null, which librdkafka cannot parse
	CleanedByAll                                    int64                // for followers only
}

// AbortedTransaction tells a read_committed consumer which records to skip.
type AbortedTransaction struct {
	ProducerID, FirstOffset int64
}

// NewFetchPartition returns a partition whose offsets, epochs and nodes are all "none".
func NewFetchPartition() FetchPartition {
	return FetchPartition{
		HighWatermark: kafka.NoOffset, LastStableOffset: kafka.NoOffset, LogStartOffset: kafka.NoOffset,
		DivergingEpoch: kafka.NoEpoch, DivergingEnd: kafka.NoOffset,
		LeaderID: kafka.NoNode, LeaderEpoch: kafka.NoEpoch, PreferredReplica: kafka.NoNode,
	}
}

// EncodeFetch writes a Fetch response of version 4 to 18. It takes over every
// section, even if it fails: small ones are copied and released at once, and
// the others when the frame is dropped.
func (r *Response) EncodeFetch(version int16, response *FetchResponse) error {
	r.open(version >= flexibleFetchVersion)
	r.throttleTime()
	if version >= 7 {
		r.out.int16(response.ErrorCode)
		r.out.int32(response.SessionID)
	}
	var err error
	partitions := response.Partitions
	r.out.topics(version, len(partitions),
		func(i int) topicKey { return newTopicKey(version, partitions[i].Topic, partitions[i].TopicID) },
		func(i int) {
			p := &partitions[i]
			r.out.fetchPartitionHead(version, p)
			if readErr := r.addRecords(p.Records); readErr != nil && err == nil {
				err = fmt.Errorf("read the records of partition %d of %q: %w", p.Partition, p.Topic, readErr)
			}
			r.out.fetchPartitionTags(p)
		})
	r.out.brokers(response.Brokers, version >= 16)
	if size := r.FrameBytes(); size > math.MaxInt32 {
		err = fmt.Errorf("a Fetch response of %d bytes does not fit in a frame", size)
	}
	if err != nil {
		r.Discard()
		return err
	}
	r.seal()
	return nil
}

func (r *Response) addRecords(section vfs.Section) (err error) {
	r.out.length(section.Length)
	held := len(r.out.buf) - r.firstByte
	if section.Length >= minSendfileBytes || section.Length > 0 && held+section.Length > maxCopiedBytes {
		r.sections = append(r.sections, placedSection{Section: section, at: len(r.out.buf)})
		return nil
	}
	r.out.buf, err = section.AppendTo(r.out.buf)
	section.Release()
	return err
}

func (w *writer) fetchPartitionHead(version int16, p *FetchPartition) {
	w.int32(p.Partition)
	w.int16(p.ErrorCode)
	w.int64(p.HighWatermark)
	w.int64(p.LastStableOffset)
	if version >= 5 {
		w.int64(p.LogStartOffset)
	}
	if p.Aborted == nil {
		w.length(null)
	} else {
		w.length(len(p.Aborted))
	}
	for _, aborted := range p.Aborted {
		w.int64(aborted.ProducerID)
		w.int64(aborted.FirstOffset)
		w.tags()
	}
	if version >= 11 {
		w.int32(p.PreferredReplica)
	}
}

func (w *writer) fetchPartitionTags(p *FetchPartition) {
	if !w.flexible {
		return
	}
	diverges := p.DivergingEpoch != kafka.NoEpoch || p.DivergingEnd != kafka.NoOffset
	hasLeader := p.LeaderID != kafka.NoNode || p.LeaderEpoch != kafka.NoEpoch
	w.tags(diverges, hasLeader, p.CleanedByAll > 0)
	if diverges {
		start := w.beginTag(0)
		w.int32(p.DivergingEpoch)
		w.int64(p.DivergingEnd)
		w.tags()
		w.endTag(start)
	}
	if hasLeader {
		w.currentLeader(1, p.LeaderID, p.LeaderEpoch)
	}
	if p.CleanedByAll > 0 {
		start := w.beginTag(cleanedTag)
		w.int64(p.CleanedByAll)
		w.endTag(start)
	}
}

// SetCleaned puts the offset up to which a follower has compacted into the tags of a partition that it fetches.
func SetCleaned(tags *kmsg.Tags, offset int64) {
	if offset > 0 {
		tags.Set(cleanedTag, binary.BigEndian.AppendUint64(nil, uint64(offset)))
	}
}

// Cleaned reads what SetCleaned wrote into a request, or CleanedByAll from a response. It is 0 if absent.
func Cleaned(tags *kmsg.Tags) (offset int64) {
	tags.Each(func(tag uint32, value []byte) {
		if tag == cleanedTag && len(value) == 8 {
			offset = max(int64(binary.BigEndian.Uint64(value)), 0)
		}
	})
	return offset
}
