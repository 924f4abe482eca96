package compat

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

const (
	memoryLimitMB = 512
	floodTopic    = "flooded"
)

// A flood is many connections that misbehave in the same way.
type flood struct {
	connections int
	// misbehave runs once for each connection, which stays open until ctx ends.
	misbehave func(ctx context.Context, conn net.Conn)
}

// withstand runs a flood against a broker. It demands that new clients
// write and read throughout, and that the broker's memory stays within the limit.
func withstand(b *broker, f flood) {
	t := b.t
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	var misbehaving sync.WaitGroup
	defer misbehaving.Wait()
	defer stop()

	conns := make([]net.Conn, f.connections)
	for i := range conns {
		conns[i] = dialFlood(ctx, b)
	}
	for _, conn := range conns {
		misbehaving.Go(func() { f.misbehave(ctx, conn) })
	}

	length := time.Second
	if *long {
		length = 10 * time.Second
	}
	var slowest time.Duration
	visits := 0
	for began := time.Now(); visits < 3 || time.Since(began) < length; visits++ {
		arrived := time.Now()
		visit(b)
		slowest = max(slowest, time.Since(arrived))
		expectBoundedMemory(b)
	}
	t.Logf("peak %.0f MB; the slowest of %d visitors took %v", expectBoundedMemory(b), visits, slowest.Round(time.Millisecond))
}

// startFloodedBroker leaves every limit at its default.
func startFloodedBroker(t *testing.T) *broker {
	t.Helper()
	if runtime.GOOS != "linux" || *onKafka || os.Getenv("GORACE") != "" {
		t.Skip("this measures the memory of an ordinary build of Tidemark, in /proc")
	}
	b := startBroker(t, nil)
	b.createTopic(floodTopic, 2, nil)
	return b
}

// dialFlood returns a connection that is closed when ctx ends.
func dialFlood(ctx context.Context, b *broker) net.Conn {
	b.t.Helper()
	conn, err := net.Dial("tcp", b.Addr)
	must(b.t, "connecting", err)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	// Thousands of self-tuning buffers would use up the memory that the kernel has for all sockets.
	const bufferBytes = 64 << 10
	must(b.t, "sizing a socket", conn.(*net.TCPConn).SetWriteBuffer(bufferBytes))
	must(b.t, "sizing a socket", conn.(*net.TCPConn).SetReadBuffer(bufferBytes))
	return conn
}

// visit has a new client write a record that is large enough to need the broker's memory budget, and read it back.
func visit(b *broker) {
	t := b.t
	t.Helper()
	client := b.client(kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.ProducerLinger(0))
	defer client.Close()
	sent := &kgo.Record{Topic: floodTopic, Partition: 1, Value: noise(200_000)}
	must(t, "producing during the flood", client.ProduceSync(bounded(t), sent).FirstErr())

	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{floodTopic: {1: kgo.NewOffset().At(sent.Offset)}})
	fetches := client.PollRecords(bounded(t), 1)
	must(t, "consuming during the flood", fetches.Err())
	if !bytes.Equal(fetches.Records()[0].Value, sent.Value) {
		t.Fatalf("offset %d holds another record than was written", sent.Offset)
	}
}

func expectBoundedMemory(b *broker) (peakMB float64) {
	b.t.Helper()
	peakMB, err := b.PeakResidentMB()
	must(b.t, "measuring the broker", err)
	if peakMB >= memoryLimitMB {
		b.t.Fatalf("the broker's resident memory reached %.0f MB, want less than %d", peakMB, memoryLimitMB)
	}
	return peakMB
}

// framed puts a body, which need not be the request's own, behind the request's header.
func framed(request kmsg.Request, body []byte) []byte {
	header := rawclient.Header{Key: request.Key(), Version: request.GetVersion(), Flexible: request.IsFlexible(), ClientID: new("flood")}
	return rawclient.Frame(header, body)
}

// await waits for a duration, and reports whether ctx outlasted it.
func await(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

func sizeName(size int) string { return fmt.Sprintf("%d kB", size/1000) }
