package wire

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

type byteSink []byte

func (s *byteSink) WriteBytes(p []byte, _ bool) error {
	*s = append(*s, p...)
	return nil
}

func (s *byteSink) WriteSection(section vfs.Section) (err error) {
	*s, err = section.AppendTo(*s)
	return err
}

// wantFrames checks that out sends exactly these responses, as kmsg encodes
// them, with correlation ids from 1.
func wantFrames(t rapid.TB, out *Response, responses ...kmsg.Response) {
	t.Helper()
	var want []byte
	for i, response := range responses {
		frame := binary.BigEndian.AppendUint32(nil, uint32(i+1))
		if response.IsFlexible() {
			frame = append(frame, 0)
		}
		frame = response.AppendTo(frame)
		want = append(binary.BigEndian.AppendUint32(want, uint32(len(frame))), frame...)
	}
	var got byteSink
	if err := out.Send(&got); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("sent %d bytes, %v: %.300x\nwant %d bytes: %.300x", len(got), err, []byte(got), len(want), want)
	}
}

func drawText(t *rapid.T, label string) *string {
	return rapid.Ptr(rapid.StringN(0, 200, -1), true).Draw(t, label)
}

// drawOrNone draws a number that is often -1.
func drawOrNone(t *rapid.T, label string) int32 {
	return rapid.OneOf(rapid.Just(int32(-1)), rapid.Int32()).Draw(t, label)
}

// drawTopics draws a list in which a topic may return, but not at once.
func drawTopics(t *rapid.T) (topics []topicKey) {
	for _, name := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "orders"}), 0, 4).Draw(t, "topics") {
		if len(topics) == 0 || topics[len(topics)-1].name != name {
			topics = append(topics, topicKey{name: name, id: kafka.UUID{15: name[0]}})
		}
	}
	return topics
}

func drawBrokers(t *rapid.T) (brokers []Broker) {
	for range rapid.IntRange(0, 3).Draw(t, "brokers") {
		brokers = append(brokers, Broker{
			ID: rapid.Int32().Draw(t, "id"), Host: rapid.StringN(0, 200, -1).Draw(t, "host"),
			Port: rapid.Int32().Draw(t, "port"), Rack: drawText(t, "rack"),
		})
	}
	return brokers
}

func TestFramesFollowEachOther(t *testing.T) {
	first, second := &kmsg.HeartbeatResponse{Version: 0, ErrorCode: 27}, &kmsg.HeartbeatResponse{Version: 4}
	var out Response
	out.Begin(1)
	out.Encode(first)
	out.Begin(9)
	out.Encode(first)
	out.Discard()
	out.Begin(2)
	if n := out.FrameBytes(); n != 0 {
		t.Fatalf("a new frame has %d bytes", n)
	}
	out.Encode(first)
	out.Encode(second)
	wantFrames(t, &out, first, second)
	out.Reset()
	wantFrames(t, &out)
}

func TestApiVersionsHeaderNeverHasTags(t *testing.T) {
	response := kmsg.NewPtrApiVersionsResponse()
	response.Version = 3
	var out Response
	out.Encode(response)
	var got byteSink
	if err := out.Send(&got); err != nil || !bytes.Equal(got[SizeBytes+4:], response.AppendTo(nil)) {
		t.Fatalf("sent %x, %v", []byte(got), err)
	}
}
