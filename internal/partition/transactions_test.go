package partition_test

import (
	"testing"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/partition/partitiontest"
	"github.com/tidemark-broker/tidemark/internal/record"
)

func TestAGuardedWriteDoesNotLandBehindItsMarker(t *testing.T) {
	const id, epoch = 7, 3
	for name, test := range map[string]struct {
		adds      bool
		marker    record.Marker
		reelected bool
		want      error
	}{
		"another producer's marker":      {marker: record.Marker{ProducerID: id + 1, ProducerEpoch: epoch}},
		"a marker of the epoch before":   {marker: record.Marker{ProducerID: id, ProducerEpoch: epoch - 1}},
		"its own marker":                 {marker: record.Marker{ProducerID: id, ProducerEpoch: epoch}, want: kafka.InvalidTxnState},
		"that, for a write that adds":    {adds: true, marker: record.Marker{ProducerID: id, ProducerEpoch: epoch}, want: kafka.ConcurrentTransactions},
		"the marker that began an epoch": {adds: true, marker: record.Marker{ProducerID: id, ProducerEpoch: epoch, TransactionVersion: 2}},
		"the marker that ends it":        {adds: true, marker: record.Marker{ProducerID: id, ProducerEpoch: epoch + 1, TransactionVersion: 2}, want: kafka.InvalidProducerEpoch},
		"a new leader epoch":             {reelected: true, want: kafka.NotLeaderOrFollower},
	} {
		t.Run(name, func(t *testing.T) {
			host := partitiontest.New(t)
			topicID := host.Create("t", 1)
			p := host.Get("t", 0)
			guard, err := p.Guard(partition.Writer{ID: id, Epoch: epoch, Adds: test.adds})
			wantError(t, err, nil)

			_, err = p.AppendMarker(test.marker, 0)
			wantError(t, err, nil)
			if test.reelected {
				host.Commit(&metadata.SetPartition{TopicID: topicID, State: partitiontest.Alone(1)})
			}

			var builder record.Builder
			builder.SetTransactional(id, epoch)
			builder.Add(1, nil, nil)
			_, err = p.Append(partition.Write{Records: builder.Batch(), Guard: &guard})
			wantError(t, err, test.want)
		})
	}
}
