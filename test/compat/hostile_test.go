package compat

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

func TestHostileStalledFrames(t *testing.T) {
	claim := framed(&kmsg.ProduceRequest{Version: 9}, nil)
	binary.BigEndian.PutUint32(claim, 100_000_000)
	greeting := framed(&kmsg.ApiVersionsRequest{}, nil)
	filler := make([]byte, 99_000_000)

	for name, stall := range map[string]struct {
		opening  []byte
		sent     int
		trickles bool
	}{
		"after the header":               {opening: claim},
		"trickling":                      {opening: claim, sent: 40_000, trickles: true},
		"after a megabyte":               {opening: claim, sent: 1_000_000},
		"near the end, after a greeting": {opening: slices.Concat(greeting, claim), sent: len(filler)},
	} {
		t.Run(name, func(t *testing.T) {
			withstand(startFloodedBroker(t), flood{2000, func(ctx context.Context, conn net.Conn) {
				_, err := (&net.Buffers{stall.opening, filler[:stall.sent]}).WriteTo(conn)
				for stall.trickles && err == nil && await(ctx, 200*time.Millisecond) {
					_, err = conn.Write(filler[:1])
				}
			}})
		})
	}
}

// A swollen request is one long array of the smallest entries, each of which takes far more room decoded.
type swollen struct {
	request              kmsg.Request
	before, entry, after string
	// The sizes run up to the most that the broker takes.
	sizes []int
}

func (s swollen) frame(size int) []byte {
	count := size / len(s.entry)
	body := binary.AppendUvarint([]byte(s.before), uint64(count+1))
	return framed(s.request, append(body, strings.Repeat(s.entry, count)+s.after...))
}

func TestHostileRequestsThatSwellWhenDecoded(t *testing.T) {
	const (
		emptyTag = "\x01\x63\x00" // a section with one unknown tag, which is decoded into a map
		minusOne = "\xff\xff\xff\xff"
		minute   = "\x00\x00\xea\x60"
	)
	for name, s := range map[string]swollen{
		"Metadata": {&kmsg.MetadataRequest{Version: 9}, "", "\x01" + emptyTag, "\x00\x00\x00\x00", []int{30_000, 400_000}},
		"Metadata that creates": {
			&kmsg.MetadataRequest{Version: 9}, "", "\x02a" + emptyTag, "\x01\x00\x00\x00", []int{500_000},
		},
		"FindCoordinator": {&kmsg.FindCoordinatorRequest{Version: 4}, "\x00", "\x01", "\x00", []int{500_000}},
		"DescribeGroups":  {&kmsg.DescribeGroupsRequest{Version: 6}, "", "\x01", "\x00\x00", []int{500_000}},
		"ListOffsets":     {&kmsg.ListOffsetsRequest{Version: 6}, minusOne + "\x00", "\x01\x01" + emptyTag, "\x00", []int{2_000_000}},
		"OffsetCommit": {
			&kmsg.OffsetCommitRequest{Version: 8}, "\x02g" + minusOne + "\x01\x00", "\x01\x01" + emptyTag, "\x00", []int{4_000_000},
		},
		"Produce": {
			&kmsg.ProduceRequest{Version: 9}, "\x00\x00\x01" + minute + "\x02\x02a", minusOne + "\x00\x00", "\x00\x00", []int{30_000, 190_000},
		},
	} {
		for _, size := range s.sizes {
			t.Run(name+" of "+sizeName(size), func(t *testing.T) {
				frame := s.frame(size)
				b := startFloodedBroker(t)
				must(t, "sending one such request", exchange(dialFlood(t.Context(), b), frame))
				withstand(b, flood{200, func(_ context.Context, conn net.Conn) {
					for err := error(nil); err == nil; {
						err = exchange(conn, frame)
					}
				}})
			})
		}
	}
}

// exchange sends a frame and skips its answer.
func exchange(conn net.Conn, frame []byte) error {
	var size uint32
	if _, err := conn.Write(frame); err != nil {
		return err
	}
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return err
	}
	_, err := io.CopyN(io.Discard, conn, int64(size))
	return err
}

func TestHostileFetchesThatWaitForEver(t *testing.T) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MinBytes, request.MaxWaitMillis = 4, math.MaxInt32, math.MaxInt32
	request.Topics = []kmsg.FetchRequestTopic{{Topic: floodTopic, Partitions: slices.Repeat([]kmsg.FetchRequestTopicPartition{wanted}, 100_000)}}
	frame := framed(request, request.AppendTo(nil))
	withstand(startFloodedBroker(t), flood{500, func(_ context.Context, conn net.Conn) { _, _ = conn.Write(frame) }})
}

func TestHostileClientsThatNeverRead(t *testing.T) {
	settings := &kmsg.DescribeConfigsRequest{Version: 4, IncludeSynonyms: true, IncludeDocumentation: true}
	settings.Resources = slices.Repeat([]kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"}}, 100)

	records := kmsg.NewPtrFetchRequest()
	records.Version = 12
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.PartitionMaxBytes = 1, math.MaxInt32
	records.Topics = []kmsg.FetchRequestTopic{{Topic: floodTopic, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}

	for name, request := range map[string]kmsg.Request{
		"small answers":            &kmsg.ApiVersionsRequest{},
		"records":                  records,
		"huge answers to a little": settings,
		"huge answers to a lot":    &kmsg.FindCoordinatorRequest{Version: 4, CoordinatorType: 1, CoordinatorKeys: make([]string, 70_000)},
	} {
		t.Run(name, func(t *testing.T) {
			frame := framed(request, request.AppendTo(nil))
			frames := bytes.Repeat(frame, 1+1_000_000/len(frame))
			withstand(startFloodedBroker(t), flood{300, func(_ context.Context, conn net.Conn) { _, _ = conn.Write(frames) }})
		})
	}
}

func TestHostileBatchesThatInflateToGigabytes(t *testing.T) {
	for _, codec := range []batch.Codec{batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd} {
		t.Run(codec.String(), func(t *testing.T) {
			b := startFloodedBroker(t)
			request := &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{
				{Topic: floodTopic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: bomb(codec)}}},
			}}
			senders := 4
			if *long {
				senders = 64
			}
			var sending sync.WaitGroup
			defer sending.Wait()
			for range senders {
				sending.Go(func() { expectRefusedBatch(t, b.Addr, request) })
			}
			visit(b)
			sending.Wait()
			if end := b.ends(floodTopic)[0]; end != 0 {
				t.Errorf("%d records were stored", end)
			}
			t.Logf("peak %.0f MB", expectBoundedMemory(b))
		})
	}
}

// bomb returns a batch within message.max.bytes whose record claims a value of 2 GB, followed by as
// many zeros as fit: 2 GB with zstd, 1 GB with gzip, 250 MB with lz4 and 20 MB with snappy.
func bomb(codec batch.Codec) []byte {
	const valueBytes, payloadBytes = 2_000_000_000, 1_000_000
	fields := binary.AppendVarint([]byte{0, 0, 0, 1}, valueBytes) // attributes, two deltas and a null key
	opening := append(binary.AppendVarint(nil, int64(len(fields))+valueBytes+1), fields...)
	zeros := make([]byte, 4<<20)

	var payload, more []byte
	switch codec {
	case batch.Snappy:
		payload, more = batch.Xerial(opening, len(opening)), batch.Xerial(zeros, len(zeros))[len(batch.XerialHeader):]
	case batch.LZ4:
		// Decoders read only one lz4 frame, so this codec cannot repeat one.
		payload = batch.Compress(codec, append(opening, make([]byte, 200_000_000)...))
	default:
		payload, more = batch.Compress(codec, opening), batch.Compress(codec, zeros)
	}
	if len(more) > 0 {
		payload = append(payload, bytes.Repeat(more, min(payloadBytes/len(more), valueBytes/len(zeros)))...)
	}
	return batch.New(batch.Record{Timestamp: time.Now().UnixMilli()}).Compressed(codec).WithPayload(payload)
}

func expectRefusedBatch(t *testing.T, address string, request *kmsg.ProduceRequest) {
	conn, err := rawclient.Dial(address)
	if err != nil {
		t.Error(err)
		return
	}
	defer conn.Close()
	conn.Timeout = patience
	response, err := conn.Call(request)
	if err != nil {
		t.Error(err)
		return
	}
	result := response.(*kmsg.ProduceResponse).Topics[0].Partitions[0]
	if refusal := kerr.ErrorForCode(result.ErrorCode); !errors.Is(refusal, kerr.InvalidRecord) || result.ErrorMessage == nil {
		t.Errorf("the batch was answered with %v, want INVALID_RECORD and a reason", refusal)
	}
}

func TestHostileMalformedRequestsAreLoggedSparingly(t *testing.T) {
	oversized := framed(&kmsg.ProduceRequest{Version: 9}, nil)
	binary.BigEndian.PutUint32(oversized, 200<<20)
	for name, bad := range map[string]struct {
		frame []byte
		cause string
	}{
		"a negative size":    {[]byte("\xff\xff\xff\xff"), "a frame of -1 bytes"},
		"an oversized frame": {oversized, "socket.request.max.bytes"},
		"an unknown key":     {rawclient.Frame(rawclient.Header{Key: 999}, nil), "API key 999 is unknown"},
		"an unknown version": {framed(&kmsg.MetadataRequest{Version: 99}, nil), "version 99 is not supported"},
		"a body cut short":   {framed(&kmsg.MetadataRequest{Version: 9}, []byte{9}), "malformed Metadata"},
		"HTTP":               {[]byte("GET / HTTP/1.1\r\n\r\n"), "an HTTP request"},
	} {
		t.Run(name, func(t *testing.T) {
			b := startFloodedBroker(t)
			before := len(b.Output())
			logged := func() []string { return slices.Collect(strings.Lines(b.Output()[before:])) }

			expectHangUp(b, bad.frame)
			if lines := logged(); len(lines) != 1 || !strings.Contains(lines[0], bad.cause) {
				t.Fatalf("the log has %q, want one line with %q", lines, bad.cause)
			}
			const repeats = 300
			for range repeats {
				expectHangUp(b, bad.frame)
			}
			if lines := logged(); len(lines) > repeats/10 {
				t.Errorf("%d such requests left %d lines in the log", repeats, len(lines))
			}
			visit(b)
		})
	}
}

func expectHangUp(b *broker, frame []byte) {
	b.t.Helper()
	conn, err := rawclient.Dial(b.Addr)
	must(b.t, "connecting", err)
	defer conn.Close()
	must(b.t, "sending", conn.Write(frame))
	if answer, err := conn.ReadFrame(); !errors.Is(err, rawclient.ErrClosed) {
		b.t.Fatalf("got %x, %v; want the connection closed", answer, err)
	}
}

// noise returns bytes that do not compress.
func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // never fails
	return data
}
