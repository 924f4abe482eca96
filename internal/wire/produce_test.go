package wire

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

func eachVersion(t *testing.T, first, last int16, property func(t *rapid.T, version int16)) {
	for version := first; version <= last; version++ {
		t.Run(fmt.Sprint("v", version), rapid.MakeCheck(func(t *rapid.T) { property(t, version) }))
	}
}

func drawTags(t *rapid.T) (tags kmsg.Tags) {
	if rapid.Bool().Draw(t, "tagged") {
		tags.Set(rapid.Uint32().Draw(t, "tag"), rapid.SliceOf(rapid.Byte()).Draw(t, "value"))
	}
	return tags
}

func drawProduceRequest(t *rapid.T, version int16) *kmsg.ProduceRequest {
	request := &kmsg.ProduceRequest{
		Version: version, TransactionID: drawText(t, "transaction"), UnknownTags: drawTags(t),
		Acks: rapid.Int16().Draw(t, "acks"), TimeoutMillis: rapid.Int32().Draw(t, "timeout"),
	}
	records := rapid.SampledFrom([][]byte{nil, {}, []byte("records"), make([]byte, 200)})
	for range rapid.IntRange(0, 4).Draw(t, "topics") {
		name := rapid.SampledFrom([]string{"", "a", "orders"}).Draw(t, "topic")
		topic := kmsg.ProduceRequestTopic{Topic: name, TopicID: [16]byte{3: byte(len(name))}, UnknownTags: drawTags(t)}
		for range rapid.IntRange(0, 3).Draw(t, "partitions") {
			topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{
				Partition: drawOrNone(t, "partition"), Records: records.Draw(t, "records"), UnknownTags: drawTags(t),
			})
		}
		request.Topics = append(request.Topics, topic)
	}
	return request
}

func wantSameProduce(t rapid.TB, got ProduceRequest, request *kmsg.ProduceRequest) {
	want := ProduceRequest{TransactionalID: request.TransactionID, Acks: request.Acks, TimeoutMs: request.TimeoutMillis}
	for _, topic := range request.Topics {
		for _, partition := range topic.Partitions {
			flat := ProducePartition{Topic: []byte(topic.Topic), Partition: partition.Partition, Records: partition.Records}
			if request.Version >= firstVersionByID {
				flat.Topic, flat.TopicID = nil, topic.TopicID
			}
			want.Partitions = append(want.Partitions, flat)
		}
	}
	if len(got.Partitions) == 0 {
		got.Partitions = nil
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(want)); diff != "" {
		t.Fatalf("decoded (-want +got):\n%s", diff)
	}
}

func TestProduceDecodesWhatKmsgEncodes(t *testing.T) {
	var reused ProduceRequest
	eachVersion(t, minProduceVersion, maxProduceVersion, func(t *rapid.T, version int16) {
		request := drawProduceRequest(t, version)
		body := request.AppendTo(nil)
		if err := reused.Decode(version, append(body, "spare"...)); err != nil {
			t.Fatal(err)
		}
		wantSameProduce(t, reused, request)
		if count := CountProducePartitions(version, body); count != len(reused.Partitions) {
			t.Fatalf("counted %d of %d partitions", count, len(reused.Partitions))
		}
		cut := rapid.IntRange(0, len(body)-1).Draw(t, "cut")
		if err := reused.Decode(version, body[:cut]); err == nil || len(reused.Partitions) > 0 {
			t.Fatalf("%d of %d bytes gave %d partitions and error %v", cut, len(body), len(reused.Partitions), err)
		}
	})
}

func TestDropRepeatsKeepsLastMentionsInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var request ProduceRequest
		var want []ProducePartition
		for i, choice := range rapid.SliceOf(rapid.ByteMax(15)).Draw(t, "mentions") {
			mention := ProducePartition{Topic: []byte{choice & 1}, Partition: int32(choice >> 2), Records: fmt.Append(nil, i)}
			mention.TopicID[0] = choice & 2
			request.Partitions = append(request.Partitions, mention)
			same := func(p ProducePartition) bool {
				return p.Topic[0] == mention.Topic[0] && p.TopicID == mention.TopicID && p.Partition == mention.Partition
			}
			mention.Repeated = slices.ContainsFunc(want, same)
			want = append(slices.DeleteFunc(want, same), mention)
		}
		request.DropRepeats()
		if diff := cmp.Diff(want, request.Partitions); diff != "" {
			t.Fatal(diff)
		}
	})
}

func produceWithPartitions(version int16, counts ...int) *kmsg.ProduceRequest {
	request := &kmsg.ProduceRequest{Version: version, TransactionID: new("transaction")}
	for _, count := range counts {
		request.Topics = append(request.Topics, kmsg.ProduceRequestTopic{
			Topic: "orders", Partitions: make([]kmsg.ProduceRequestTopicPartition, count),
		})
	}
	return request
}

func TestProduceRefusals(t *testing.T) {
	const start = "\xff\xff\x00\x01\x00\x00\x00\x00" // no transaction, acks and timeout
	for _, test := range []struct {
		version    int16
		body, want string
	}{
		{2, "", "not supported"},
		{14, "", "not supported"},
		{3, start + "\xff\xff\xff\xff", "null"},
		{3, start + "\x00\x00\x00\x01\xff\xff\x00\x00\x00\x00", "null"},
		{3, start + "\x7f\xff\xff\xff", "past the end"},
		{9, string(produceWithPartitions(9, MaxProducePartitions, 1).AppendTo(nil)), "more than 65536 partitions"},
	} {
		err := new(ProduceRequest).Decode(test.version, []byte(test.body))
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("v%d %.20x: got %v, want %q", test.version, test.body, err, test.want)
		}
	}
}

func TestProduceAllocatesNothingOnceWarm(t *testing.T) {
	frame := kmsg.NewRequestFormatter(kmsg.FormatterClientID("client")).AppendRequest(nil, produceWithPartitions(11, 3, 2), 1)
	response := ProduceResponse{Partitions: make([]ProduceResult, 5), Brokers: make([]Broker, 1)}
	var header RequestHeader
	var request ProduceRequest
	var out Response
	allocations := testing.AllocsPerRun(100, func() {
		body, err := header.Decode(frame[SizeBytes:])
		if err != nil || request.Decode(header.Version, body) != nil {
			t.Fatal("the request did not decode")
		}
		out.Reset()
		out.EncodeProduce(header.Version, &response)
	})
	if allocations > 0 {
		t.Fatalf("%v allocations for each request", allocations)
	}
}

func drawProduceResult(t *rapid.T, version int16, topic topicKey) (ProduceResult, kmsg.ProduceResponseTopicPartition) {
	ours, theirs := NewProduceResult(), kmsg.NewProduceResponseTopicPartition()
	ours.Topic, ours.TopicID, theirs.BaseOffset = topic.name, topic.id, -1
	if rapid.Bool().Draw(t, "untouched") {
		return ours, theirs
	}
	ours.Partition, ours.ErrorCode = rapid.Int32().Draw(t, "partition"), rapid.Int16().Draw(t, "error")
	ours.BaseOffset, ours.LogAppendTime = rapid.Int64().Draw(t, "offset"), rapid.Int64().Draw(t, "time")
	ours.LogStartOffset, ours.ErrorMessage = rapid.Int64().Draw(t, "start"), drawText(t, "message")
	ours.LeaderID, ours.LeaderEpoch = drawOrNone(t, "leader"), drawOrNone(t, "epoch")
	theirs.Partition, theirs.ErrorCode, theirs.ErrorMessage = ours.Partition, ours.ErrorCode, ours.ErrorMessage
	theirs.BaseOffset, theirs.LogAppendTime, theirs.LogStartOffset = ours.BaseOffset, ours.LogAppendTime, ours.LogStartOffset
	// kmsg writes a tag in any flexible version, where Java refuses one that came later.
	if version >= 10 {
		theirs.CurrentLeader.LeaderID, theirs.CurrentLeader.LeaderEpoch = ours.LeaderID, ours.LeaderEpoch
	}
	for i, message := range rapid.SliceOfN(rapid.SampledFrom([]string{"", "no key"}), 0, 2).Draw(t, "faults") {
		ours.RecordErrors = append(ours.RecordErrors, RecordError{Index: int32(i), Message: message})
		fault := kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: int32(i)}
		if message != "" {
			fault.ErrorMessage = &message
		}
		theirs.ErrorRecords = append(theirs.ErrorRecords, fault)
	}
	return ours, theirs
}

func TestProduceEncodesAsKmsgDoes(t *testing.T) {
	eachVersion(t, minProduceVersion, maxProduceVersion, func(t *rapid.T, version int16) {
		ours, theirs := ProduceResponse{Brokers: drawBrokers(t)}, &kmsg.ProduceResponse{Version: version}
		for _, b := range ours.Brokers {
			if version >= 10 {
				theirs.Brokers = append(theirs.Brokers, kmsg.ProduceResponseBroker{NodeID: b.ID, Host: b.Host, Port: b.Port, Rack: b.Rack})
			}
		}
		for _, key := range drawTopics(t) {
			topic := kmsg.ProduceResponseTopic{Topic: key.name, TopicID: key.id}
			for range rapid.IntRange(1, 3).Draw(t, "partitions") {
				result, partition := drawProduceResult(t, version, key)
				ours.Partitions, topic.Partitions = append(ours.Partitions, result), append(topic.Partitions, partition)
			}
			theirs.Topics = append(theirs.Topics, topic)
		}
		var out Response
		out.Begin(1)
		out.EncodeProduce(version, &ours)
		wantFrames(t, &out, theirs)
	})
}

// FuzzProduceRequest checks that whatever we accept, kmsg reads the same way.
func FuzzProduceRequest(f *testing.F) {
	for _, version := range []int16{3, 9, 13} {
		f.Add(version, produceWithPartitions(version, 2, 0, 1).AppendTo(nil))
	}
	f.Fuzz(func(t *testing.T, version int16, body []byte) {
		var ours ProduceRequest
		if ours.Decode(version, body) != nil {
			return
		}
		theirs := &kmsg.ProduceRequest{Version: version}
		if err := theirs.ReadFrom(body); err != nil {
			t.Fatalf("we accepted what kmsg refuses: %v", err)
		}
		wantSameProduce(t, ours, theirs)
	})
}
