package conformance

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

// sendBody sends any bytes as the body of a request, under a header that adjust may change.
func sendBody[R kmsg.Response](c *client, version int16, r request[R], body []byte, adjust func(*rawclient.Header)) pending[R] {
	c.t.Helper()
	r.SetVersion(version)
	header := c.conn.Header(r)
	if adjust != nil {
		adjust(&header)
	}
	c.write(rawclient.Frame(header, body))
	return pending[R]{client: c, correlationID: header.CorrelationID, response: r.ResponseKind().(R)}
}

func bodyAt(version int16, r kmsg.Request) []byte {
	r.SetVersion(version)
	return r.AppendTo(nil)
}

func frameSizeOnly(size int32) []byte { return binary.BigEndian.AppendUint32(nil, uint32(size)) }

func TestConnectionAnswersInRequestOrder(t *testing.T) {
	c := connect(t)
	source := c.createTopic(1)
	longPoll := fetchRequest(from(source, 0, 0))
	longPoll.MinBytes, longPoll.MaxWaitMillis = 1, patienceMs
	fetch := send(c, fetchVersion, longPoll)
	metadata := send(c, metadataVersion, metadataRequest())
	c.wantSilence()

	c.another().produce(source, 0, batchOf("awaited"))
	fetched := only(t, only(t, fetch.await().Topics).Partitions)
	wantEqual(t, "fetched", values(parseBatches(t, fetched.RecordBatches)), []string{"awaited"})
	only(t, metadata.await().Brokers)
}

func TestConnectionShowsARequestTheEffectOfEarlierOnes(t *testing.T) {
	c := connect(t)
	to := c.createTopic(1)
	var writes []pending[*kmsg.ProduceResponse]
	var reads []pending[*kmsg.ListOffsetsResponse]
	for range 20 {
		writes = append(writes, send(c, produceVersion, produceRequest(to, 0, batchOf("value").Bytes())))
		reads = append(reads, send(c, listOffsetsVersion, listOffsetsRequest(to, 0, latestTimestamp)))
	}
	for i := range writes {
		wantEqual(t, "base offset", only(t, only(t, writes[i].await().Topics).Partitions).BaseOffset, int64(i))
		wantEqual(t, "latest offset", only(t, only(t, reads[i].await().Topics).Partitions).Offset, int64(i+1))
	}
}

func TestConnectionReadsLeniently(t *testing.T) {
	tagged := metadataRequest(uniqueName())
	tagged.UnknownTags.Set(77, []byte("request"))
	tagged.Topics[0].UnknownTags.Set(78, []byte("topic"))
	plain := bodyAt(metadataVersion, metadataRequest())
	for name, test := range map[string]struct {
		body   []byte
		adjust func(*rawclient.Header)
	}{
		"null client id":            {plain, func(h *rawclient.Header) { h.ClientID = nil }},
		"empty client id":           {plain, func(h *rawclient.Header) { h.ClientID = new("") }},
		"client id that is no text": {plain, func(h *rawclient.Header) { h.ClientID = new("\xff\x00\n") }},
		"negative correlation id":   {plain, func(h *rawclient.Header) { h.CorrelationID = math.MinInt32 }},
		"tags in the header": {plain, func(h *rawclient.Header) {
			h.Tags = []rawclient.Tag{{Number: 3}, {Number: 300, Value: []byte("value")}}
		}},
		"tags in the body": {body: bodyAt(metadataVersion, tagged)},
		"spare bytes":      {body: slices.Concat(plain, []byte{1, 2, 3})},
		// It writes the null list of topics in four bytes, where the version has one.
		"librdkafka's request for all topics": {body: []byte{0, 0, 0, 0, 1, 0, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t)
			only(t, sendBody(c, metadataVersion, metadataRequest(), test.body, test.adjust).await().Brokers)
			c.broker()
		})
	}
}

func TestConnectionReadsAFrameInPieces(t *testing.T) {
	c := connect(t)
	r := metadataRequest()
	r.SetVersion(metadataVersion)
	header := c.conn.Header(r)
	frame := rawclient.Frame(header, r.AppendTo(nil))
	// The cuts fall in the size, in the header and before the last byte.
	for _, piece := range [][]byte{frame[:2], frame[2:9], frame[9 : len(frame)-1]} {
		c.write(piece)
		c.wantSilence()
	}
	c.write(frame[len(frame)-1:])
	response := r.ResponseKind().(*kmsg.MetadataResponse)
	if err := c.conn.Receive(header.CorrelationID, response); err != nil {
		t.Fatal(err)
	}
	only(t, response.Brokers)
}

func TestConnectionClosesOnABadFrame(t *testing.T) {
	frame := func(key kmsg.Key, version int16, flexible bool, body ...byte) []byte {
		return rawclient.Frame(rawclient.Header{Key: key.Int16(), Version: version, Flexible: flexible}, body)
	}
	const defaultMaxRequestBytes = 100 << 20
	bystander := connect(t)
	for name, data := range map[string][]byte{
		"unknown key":                 frame(9999, 0, false),
		"negative key":                frame(-1, 0, false),
		"key that Kafka dropped":      frame(kmsg.LeaderAndISR, 0, false),
		"version too new":             frame(kmsg.Metadata, metadataVersion+1, true, 0, 0, 0, 0),
		"negative version":            frame(kmsg.Metadata, -1, false, 0, 0, 0, 0),
		"no body":                     frame(kmsg.Metadata, 1, false),
		"list longer than the body":   frame(kmsg.Metadata, 1, false, 0x7f, 0xff, 0xff, 0xff),
		"string longer than the body": frame(kmsg.Metadata, 1, false, 0, 0, 0, 1, 0, 9, 'a'),
		"null for a required name":    frame(kmsg.Metadata, 1, false, 0, 0, 0, 1, 0xff, 0xff),
		"ApiVersions cut short":       frame(kmsg.ApiVersions, 3, true, 9, 'a'),
		"header cut short":            append(frameSizeOnly(3), 0, 3, 0),
		"empty frame":                 frameSizeOnly(0),
		"negative size":               frameSizeOnly(-1),
		"size above the limit":        frameSizeOnly(defaultMaxRequestBytes + 1),
		"HTTP":                        []byte("GET / HTTP/1.1\r\n\r\n"),
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t)
			c.write(data)
			c.wantClosed()
		})
		bystander.broker()
	}
}

func TestConnectionClosesOnAVersionThatIsNotServed(t *testing.T) {
	for key, versions := range map[kmsg.Key][]int16{kmsg.Produce: {0, 1, 2}, kmsg.Fetch: {0, 1, 2, 3}, kmsg.BrokerHeartbeat: {0}} {
		for _, version := range versions {
			t.Run(fmt.Sprintf("%s v%d", key.Name(), version), func(t *testing.T) {
				c, r := connect(t), key.Request()
				r.SetVersion(version)
				c.write(rawclient.Frame(c.conn.Header(r), r.AppendTo(nil)))
				c.wantClosed()
			})
		}
	}
}

// Java has taken a failed write with offset 0 for a stored one.
func TestFailedPartitionKeepsItsIndexAndClaimsNothing(t *testing.T) {
	const missing = 7
	existing := connect(t).createTopic(1)
	t.Run("Produce", func(t *testing.T) {
		eachVersion(t, 3, produceVersion, func(t *testing.T, c *client, version int16) {
			p := only(t, only(t, call(c, version, produceRequest(existing, missing, batchOf("lost").Bytes())).Topics).Partitions)
			wantCode(t, "produce", p.ErrorCode, unknownTopicOrPartition)
			wantEqual(t, "index", p.Partition, missing)
			wantEqual(t, "offset, time and log start", []int64{p.BaseOffset, p.LogAppendTime, p.LogStartOffset}, []int64{-1, -1, -1})
			wantEqual(t, "leader hint", p.CurrentLeader.LeaderID, -1)
		})
	})
	t.Run("Fetch", func(t *testing.T) {
		eachVersion(t, 4, fetchVersion, func(t *testing.T, c *client, version int16) {
			p := c.fetchOne(version, fetchRequest(from(existing, missing, 0)))
			wantCode(t, "fetch", p.ErrorCode, unknownTopicOrPartition)
			wantEqual(t, "index", p.Partition, missing)
			wantEqual(t, "offsets", []int64{p.HighWatermark, p.LastStableOffset, p.LogStartOffset}, []int64{-1, -1, -1})
			wantEqual(t, "hints", []int32{p.CurrentLeader.LeaderID, p.PreferredReadReplica, p.DivergingEpoch.Epoch}, []int32{-1, -1, -1})
		})
	})
}
