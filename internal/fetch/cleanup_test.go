package fetch

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/partition/partitiontest"
	"github.com/tidemark-broker/tidemark/internal/record"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAPollEndsWhenItsOffsetIsDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := partitiontest.New(t)
		host.Create("t", 1)
		host.Write("t", 0, 10)
		r, began := request(0, noSessionEpoch, 0), time.Now()
		r.MinBytes = 1000
		time.AfterFunc(time.Millisecond, func() { host.Logs()[0].AdvanceStart(1) })

		got := run(t, NewService(host, Options{MaxBytes: 1 << 20, Slots: 10}), r).Partitions[0]
		if code := kafka.ErrorCode(got.ErrorCode); code != kafka.OffsetOutOfRange || time.Since(began) != time.Millisecond {
			t.Errorf("got %v after %v", code, time.Since(began))
		}
	})
}

func TestASessionKeepsItsPlaceWhileTheLogIsRewritten(t *testing.T) {
	host := partitiontest.New(t)
	// Each segment holds two batches.
	host.Create("t", 1, "internal.segment.bytes", "200")
	for range 9 {
		host.Write("t", 0, 10)
	}
	service, log := NewService(host, Options{MaxBytes: 1 << 20, Slots: 10}), host.Logs()[0].Log
	keepOnly := func(from, until int64, kept ...int64) {
		w, err := log.Rewrite(from, until, log.End())
		must(t, err)
		must(t, log.Scan(t.Context(), from, until, func(b record.Batch) error {
			if !slices.Contains(kept, b.BaseOffset()) {
				return nil
			}
			return w.Append(b)
		}))
		must(t, w.Commit())
	}

	var (
		id     int32
		offset int64
		got    []int64
	)
	for epoch := int32(openingEpoch); offset < 9; epoch++ {
		r := request(id, epoch, offset)
		r.Topics[0].Partitions[0].PartitionMaxBytes = 1
		poll, err := service.Start(r)
		must(t, err)
		response := poll.Collect()
		data, err := response.Partitions[0].Records.AppendTo(nil)
		must(t, err)
		response.Partitions[0].Records.Release()
		batch, _, err := record.Next(data)
		must(t, err)
		id, offset, got = response.SessionID, batch.NextOffset(), append(got, batch.BaseOffset())

		switch offset {
		case 1:
			keepOnly(0, 4, 2)
		case 3:
			keepOnly(4, 6)
			keepOnly(6, 8, 7)
		}
	}
	if want := []int64{0, 2, 7, 8}; !slices.Equal(got, want) {
		t.Errorf("read offsets %v, want %v", got, want)
	}
}
