package fetch

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/partition/partitiontest"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// request asks for the first partitions of topic t, one for each offset.
func request(id, epoch int32, offsets ...int64) *kmsg.FetchRequest {
	r := kmsg.NewPtrFetchRequest()
	r.Version, r.SessionID, r.SessionEpoch = 12, id, epoch
	r.MaxWaitMillis, r.MinBytes = 1000, 1
	topic := kmsg.FetchRequestTopic{Topic: "t"}
	for index, offset := range offsets {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = int32(index), offset, 1<<20
		topic.Partitions = append(topic.Partitions, p)
	}
	r.Topics = append(r.Topics, topic)
	return r
}

func run(t *testing.T, s *Service, r *kmsg.FetchRequest) *wire.FetchResponse {
	t.Helper()
	poll, err := s.Start(r)
	if err != nil {
		t.Fatal(err)
	}
	poll.Wait(t.Context())
	response := poll.Collect()
	for _, p := range response.Partitions {
		p.Records.Release()
	}
	return response
}

func withData(response *wire.FetchResponse) (indexes []int32) {
	for _, p := range response.Partitions {
		if p.Records.Length > 0 {
			indexes = append(indexes, p.Partition)
		}
	}
	return indexes
}

func TestAPollEndsWhenEnoughHasArrivedAndNoSooner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := partitiontest.New(t)
		host.Create("t", 2)
		r := request(0, noSessionEpoch, 0, 0)
		r.MinBytes = 1500
		began := time.Now()
		time.AfterFunc(100*time.Millisecond, func() { host.Write("t", 0, 1000) })
		time.AfterFunc(200*time.Millisecond, func() { host.Write("t", 1, 1000) })

		got := withData(run(t, NewService(host, Options{MaxBytes: 1 << 20, Slots: 10}), r))
		if waited := time.Since(began); waited != 200*time.Millisecond || len(got) != 2 {
			t.Errorf("got data from %v after %v", got, waited)
		}
	})
}

func TestDeletingATopicEndsItsPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := partitiontest.New(t)
		id := host.Create("t", 1)
		began := time.Now()
		time.AfterFunc(time.Millisecond, func() { host.Commit(&metadata.DeleteTopic{ID: id}) })

		code := run(t, NewService(host, Options{MaxBytes: 1 << 20, Slots: 10}), request(0, openingEpoch, 0)).Partitions[0].ErrorCode
		if waited := time.Since(began); waited != time.Millisecond || code != int16(kafka.UnknownTopicOrPartition) {
			t.Errorf("got code %d after %v", code, waited)
		}
	})
}

func TestASessionLooksOnlyAtPartitionsWithNews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := partitiontest.New(t)
		host.Create("t", 100)
		s := NewService(host, Options{MaxBytes: 1 << 20, Slots: 10})
		opened := run(t, s, request(0, openingEpoch, make([]int64, 100)...))
		if len(opened.Partitions) != 100 {
			t.Fatalf("the full response has %d partitions", len(opened.Partitions))
		}
		host.Write("t", 42, 10)
		next := run(t, s, request(opened.SessionID, 1))
		if len(next.Partitions) != 1 || !slices.Equal(withData(next), []int32{42}) {
			t.Errorf("the incremental response is %+v", next.Partitions)
		}
		if active := len(s.sessions[opened.SessionID].session.active); active != 1 {
			t.Errorf("%d partitions are still looked at", active)
		}
	})
}

func TestBusyPartitionsTakeTurns(t *testing.T) {
	host := partitiontest.New(t)
	host.Create("t", 3)
	for index := range int32(3) {
		host.Write("t", index, 1000)
	}
	s := NewService(host, Options{MaxBytes: 1, Slots: 10})
	response := run(t, s, request(0, openingEpoch, 0, 0, 0))
	served := withData(response)
	for epoch := range int32(3) {
		served = append(served, withData(run(t, s, request(response.SessionID, epoch+1)))...)
	}
	if !slices.Equal(served, []int32{0, 1, 2, 0}) {
		t.Errorf("partitions were served in the order %v", served)
	}
}

func TestAFullCacheEvictsOnlyAbandonedSessions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := partitiontest.New(t)
		host.Create("t", 1)
		s := NewService(host, Options{MaxBytes: 1 << 20, Slots: 1})
		first := run(t, s, request(0, openingEpoch, 0)).SessionID
		if second := run(t, s, request(0, openingEpoch, 0)).SessionID; first == 0 || second != 0 {
			t.Fatalf("with one slot, the sessions are %d and %d", first, second)
		}
		time.Sleep(evictableAfter)
		if run(t, s, request(0, openingEpoch, 0)).SessionID == 0 {
			t.Error("the abandoned session kept its slot")
		}
		if _, err := s.Start(request(first, 1)); !errors.Is(err, kafka.FetchSessionIDNotFound) {
			t.Errorf("resuming the evicted session gave %v", err)
		}
	})
}

func TestSessionsShareABoundedAmountOfMemory(t *testing.T) {
	s := NewService(partitiontest.New(t), Options{MaxBytes: 1 << 20, Slots: 1000})
	offsets := make([]int64, 50_000)
	for range 10 {
		run(t, s, request(0, openingEpoch, offsets...))
	}
	if kept := len(s.sessions); kept == 0 || kept == 10 || s.bytes > cacheBytes {
		t.Errorf("%d sessions hold %d bytes", kept, s.bytes)
	}
}
