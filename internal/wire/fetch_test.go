package wire

import (
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// segment is a file that counts the sections that hold it.
type segment struct {
	file    vfs.File
	content []byte
	held    int
}

func newSegment(t *testing.T) *segment {
	s := &segment{content: make([]byte, 4*minSendfileBytes)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(s.content)
	disk := vfs.NewMem()
	err := vfs.WriteFile(disk, "/segment", s.content)
	if err == nil {
		s.file, err = disk.OpenFile("/segment", os.O_RDONLY)
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *segment) Release() { s.held-- }

func (s *segment) section(offset, length int) vfs.Section {
	s.held++
	return vfs.Section{File: s.file, Offset: int64(offset), Length: length, Holder: s}
}

func drawFetchPartition(t *rapid.T, topic topicKey, log *segment) (FetchPartition, kmsg.FetchResponseTopicPartition) {
	ours, theirs := NewFetchPartition(), kmsg.NewFetchResponseTopicPartition()
	ours.Topic, ours.TopicID = topic.name, topic.id
	theirs.HighWatermark, theirs.RecordBatches = -1, []byte{}
	if rapid.Bool().Draw(t, "untouched") {
		return ours, theirs
	}
	ours.Partition, ours.ErrorCode = rapid.Int32().Draw(t, "partition"), rapid.Int16().Draw(t, "error")
	ours.HighWatermark, ours.LastStableOffset = rapid.Int64().Draw(t, "watermark"), rapid.Int64().Draw(t, "stable")
	ours.LogStartOffset, ours.PreferredReplica = rapid.Int64().Draw(t, "start"), drawOrNone(t, "replica")
	ours.DivergingEpoch, ours.DivergingEnd = drawOrNone(t, "diverging"), int64(drawOrNone(t, "end"))
	ours.LeaderID, ours.LeaderEpoch = drawOrNone(t, "leader"), drawOrNone(t, "epoch")
	theirs.Partition, theirs.ErrorCode, theirs.PreferredReadReplica = ours.Partition, ours.ErrorCode, ours.PreferredReplica
	theirs.HighWatermark, theirs.LastStableOffset, theirs.LogStartOffset = ours.HighWatermark, ours.LastStableOffset, ours.LogStartOffset
	theirs.DivergingEpoch.Epoch, theirs.DivergingEpoch.EndOffset = ours.DivergingEpoch, ours.DivergingEnd
	theirs.CurrentLeader.LeaderID, theirs.CurrentLeader.LeaderEpoch = ours.LeaderID, ours.LeaderEpoch

	if count := rapid.IntRange(-1, 2).Draw(t, "aborted"); count >= 0 {
		ours.Aborted = make([]AbortedTransaction, count)
		theirs.AbortedTransactions = make([]kmsg.FetchResponseTopicPartitionAbortedTransaction, count)
	}
	for i := range ours.Aborted {
		id, offset := rapid.Int64().Draw(t, "producer"), rapid.Int64().Draw(t, "first")
		ours.Aborted[i] = AbortedTransaction{ProducerID: id, FirstOffset: offset}
		theirs.AbortedTransactions[i].ProducerID, theirs.AbortedTransactions[i].FirstOffset = id, offset
	}
	offset := rapid.IntRange(0, minSendfileBytes).Draw(t, "position")
	length := rapid.SampledFrom([]int{0, 1, 127, minSendfileBytes - 1, minSendfileBytes, 3 * minSendfileBytes}).Draw(t, "length")
	ours.Records, theirs.RecordBatches = log.section(offset, length), log.content[offset:offset+length]
	return ours, theirs
}

func drawFetch(t *rapid.T, version int16, log *segment) (*FetchResponse, *kmsg.FetchResponse) {
	ours := &FetchResponse{ErrorCode: rapid.Int16().Draw(t, "error"), SessionID: rapid.Int32().Draw(t, "session"), Brokers: drawBrokers(t)}
	theirs := &kmsg.FetchResponse{Version: version, ErrorCode: ours.ErrorCode, SessionID: ours.SessionID}
	for _, b := range ours.Brokers {
		if version >= 16 {
			theirs.Brokers = append(theirs.Brokers, kmsg.FetchResponseBroker{NodeID: b.ID, Host: b.Host, Port: b.Port, Rack: b.Rack})
		}
	}
	for _, key := range drawTopics(t) {
		topic := kmsg.FetchResponseTopic{Topic: key.name, TopicID: key.id}
		for range rapid.IntRange(1, 3).Draw(t, "partitions") {
			flat, nested := drawFetchPartition(t, key, log)
			ours.Partitions, topic.Partitions = append(ours.Partitions, flat), append(topic.Partitions, nested)
		}
		theirs.Topics = append(theirs.Topics, topic)
	}
	return ours, theirs
}

func TestFetchEncodesAsKmsgDoes(t *testing.T) {
	log := newSegment(t)
	eachVersion(t, 4, 18, func(t *rapid.T, version int16) {
		log.held = 0
		var out Response
		var want []kmsg.Response
		for id := range int32(2) {
			ours, theirs := drawFetch(t, version, log)
			out.Begin(id + 1)
			if err := out.EncodeFetch(version, ours); err != nil {
				t.Fatal(err)
			}
			want = append(want, theirs)
		}
		wantFrames(t, &out, want...)
		if out.Reset(); log.held != 0 {
			t.Fatalf("%d sections are still held", log.held)
		}
	})
}

func fetchOf(sections ...vfs.Section) *FetchResponse {
	response := &FetchResponse{}
	for _, section := range sections {
		response.Partitions = append(response.Partitions, FetchPartition{Records: section})
	}
	return response
}

func TestFetchCopiesOnlySmallSectionsAndOnlySoMany(t *testing.T) {
	log := newSegment(t)
	var out Response
	if err := out.EncodeFetch(12, fetchOf(log.section(0, minSendfileBytes-1), log.section(0, minSendfileBytes))); err != nil || log.held != 1 {
		t.Fatalf("%d sections were kept, want the larger one: %v", log.held, err)
	}
	var many []vfs.Section
	for range 100 {
		many = append(many, log.section(0, 20_000))
	}
	if err := out.EncodeFetch(12, fetchOf(many...)); err != nil || out.HeldBytes() > maxCopiedBytes+100*100 {
		t.Fatalf("%d bytes are in memory: %v", out.HeldBytes(), err)
	}
}

func TestFailedFetchReleasesEverySection(t *testing.T) {
	log := newSegment(t)
	var out Response
	err := out.EncodeFetch(12, fetchOf(log.section(0, minSendfileBytes), log.section(len(log.content), 1), log.section(0, 1), log.section(0, minSendfileBytes)))
	if !errors.Is(err, io.ErrUnexpectedEOF) || log.held != 0 || out.FrameBytes() != 0 {
		t.Fatalf("a short file left %d sections and %d bytes: %v", log.held, out.FrameBytes(), err)
	}
	if err := out.EncodeFetch(12, fetchOf(log.section(0, 1<<30), log.section(0, 1<<30))); err == nil || log.held != 0 {
		t.Fatalf("two gigabytes left %d sections: %v", log.held, err)
	}
}
