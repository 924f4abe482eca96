package api

import (
	"bytes"
	"context"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/pace"
	"github.com/tidemark-broker/tidemark/internal/partition/partitiontest"
	"github.com/tidemark-broker/tidemark/internal/server"
	"github.com/tidemark-broker/tidemark/internal/vfs"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

const (
	// The newest version whose refusals carry no leader hint, which takes a whole broker to give.
	unhintedProduceVersion = 9
	produceTimeout         = 3 * time.Second
	silentFollower         = partitiontest.Self + 1
)

// producerLink is one connection to a broker that leads the two partitions of
// a topic. Partition 0 has a follower in sync that never fetches.
type producerLink struct {
	t      *testing.T
	host   *partitiontest.Host
	topic  kafka.UUID
	api    *API
	client *server.Client
}

func newProducerLink(t *testing.T, settings ...string) *producerLink {
	host := partitiontest.New(t)
	l := &producerLink{
		t: t, host: host, topic: host.Create("log", 2, settings...),
		api:    &API{Options: Options{Partitions: host.Manager, Refusals: zap.NewNop()}, endpoints: []*endpoint{kmsg.Produce: {}}},
		client: &server.Client{Remote: &net.TCPAddr{}},
	}
	l.decide(1, partitiontest.Self, silentFollower)
	return l
}

// decide gives partition 0 a leader epoch and its in-sync replicas.
func (l *producerLink) decide(epoch int32, inSync ...int32) {
	state := partitiontest.Alone(epoch)
	state.Replicas, state.ISR = []int32{partitiontest.Self, silentFollower}, inSync
	l.host.Commit(&metadata.SetPartition{TopicID: l.topic, State: state})
}

// send writes a record to each partition with acks=all, and then spoils the request's buffer as the server may.
func (l *producerLink) send(partitions ...int32) server.Later {
	topic := kmsg.ProduceRequestTopic{Topic: "log"}
	for _, index := range partitions {
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: index, Records: partitiontest.Batch(1)})
	}
	request := kmsg.ProduceRequest{
		Version: unhintedProduceVersion, Acks: acksAll, TimeoutMillis: int32(produceTimeout.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{topic},
	}
	raw := &server.Request{Body: request.AppendTo(nil), Client: l.client}
	raw.Version = unhintedProduceVersion
	later, err := l.api.produce(call{ctx: l.t.Context(), client: l.client, route: &route{key: kmsg.Produce}}, raw, &wire.Response{})
	if later == nil || err != nil {
		l.t.Fatalf("the write did not wait; its error is %v", err)
	}
	clear(raw.Body)
	return later
}

type writeOutcome struct {
	code   kafka.ErrorCode
	offset int64
}

// want waits for a request's answer, and checks it.
func (l *producerLink) want(ctx context.Context, later server.Later, want ...writeOutcome) {
	l.t.Helper()
	var out wire.Response
	var frame frameSink
	if err := later(ctx, &out); err != nil {
		l.t.Error(err)
	}
	if err := out.Send(&frame); err != nil {
		l.t.Error(err)
	}
	const headerBytes = 9
	response := kmsg.ProduceResponse{Version: unhintedProduceVersion}
	if err := response.ReadFrom(frame.Bytes()[headerBytes:]); err != nil || len(response.Topics) != 1 || response.Topics[0].Topic != "log" {
		l.t.Errorf("got %+v and error %v, want one topic's results", response, err)
		return
	}
	var got []writeOutcome
	for _, result := range response.Topics[0].Partitions {
		got = append(got, writeOutcome{kafka.ErrorCode(result.ErrorCode), result.BaseOffset})
	}
	if !slices.Equal(got, want) {
		l.t.Errorf("got %v, want %v", got, want)
	}
}

type frameSink struct{ bytes.Buffer }

func (s *frameSink) WriteBytes(p []byte, _ bool) error {
	_, err := s.Write(p)
	return err
}

func (s *frameSink) WriteSection(vfs.Section) error { panic("a Produce response has no file sections") }

func TestWritesLandInOrderWhileEarlierOnesWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newProducerLink(t)
		first, second := l.send(0), l.send(1, 0)
		answered := make(chan struct{})
		go func() {
			defer close(answered)
			l.want(t.Context(), first, writeOutcome{offset: 0})
			l.want(t.Context(), second, writeOutcome{offset: 0}, writeOutcome{offset: 1})
		}()
		synctest.Wait()
		select {
		case <-answered:
			t.Fatal("answered before the follower had the records")
		default:
		}
		l.decide(1, partitiontest.Self)
		<-answered
	})
}

func TestAWritesTimeoutRunsFromItsArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, began := newProducerLink(t), time.Now()
		first, second := l.send(0), l.send(0, 1)
		timedOut := writeOutcome{kafka.RequestTimedOut, kafka.NoOffset}
		l.want(t.Context(), first, timedOut)
		l.want(t.Context(), second, timedOut, writeOutcome{offset: 0})
		if waited := time.Since(began); waited < produceTimeout || waited > produceTimeout+pace.Slack {
			t.Errorf("waited %v, want %v", waited, produceTimeout)
		}
	})
}

func TestANewLeaderEpochFailsAWaitingWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newProducerLink(t)
		waiting := l.send(0)
		l.decide(2, partitiontest.Self)
		l.want(t.Context(), waiting, writeOutcome{kafka.NotLeaderOrFollower, kafka.NoOffset})
	})
}

func TestASlowReplicaDoesNotDelayAnotherPartitionsSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newProducerLink(t, "flush.messages", "1")
		waiting := l.send(0, 1)
		ctx, hangUp := context.WithCancel(t.Context())
		defer synctest.Wait()
		defer hangUp()
		go l.want(ctx, waiting, writeOutcome{kafka.RequestTimedOut, kafka.NoOffset}, writeOutcome{offset: 0})
		synctest.Wait()
		if view, err := l.host.Get("log", 1).View(kafka.NoEpoch); err != nil || view.HighWatermark() != 1 {
			t.Errorf("got high watermark %d and error %v, want 1", view.HighWatermark(), err)
		}
	})
}
