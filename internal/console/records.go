package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/admin"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// The bounds of one reading.
const (
	maxRecords       = 50
	maxFetches       = 4
	maxUnreadable    = 4
	maxFetchBytes    = 1 << 20
	maxInflatedBytes = 16 << 20
	maxShownBytes    = 1 << 20
)

// What ListOffsets takes in place of a time.
const (
	latest   = -1
	earliest = -2
)

var errOddAnswer = errors.New("the broker's answer does not fit the question")

type recordsView struct {
	Records []recordView `json:"records"`
	Start   int64        `json:"start"`
	End     int64        `json:"end"`
	// From is where the reading began, and Next where to go on.
	From    int64    `json:"from"`
	Next    int64    `json:"next"`
	Unknown []string `json:"unknown"`
}

// reading is a page of a partition's records in the making.
type reading struct {
	visit
	recordsView
	topic      admin.Topic
	partition  admin.Partition
	shownBytes int
}

// records reads from an offset or a time, or else the last ones.
func (v visit) records(ctx context.Context) (any, error) {
	index, badIndex := v.number("partition")
	offset, badOffset := v.number("offset")
	time, badTime := v.number("time")
	if err := cmp.Or(badIndex, badOffset, badTime); err != nil {
		return nil, err
	}
	topic, err := v.topicNamed(ctx, v.parameter("topic"))
	switch {
	case err != nil:
		return nil, err
	case index < 0 || index >= int64(len(topic.Partitions)):
		return nil, failf(http.StatusNotFound, "give a partition from 0 to %d", len(topic.Partitions)-1)
	case topic.Partitions[index].Leader < 0:
		return nil, fmt.Errorf("partition %d has no leader", index)
	}
	r := &reading{visit: v, topic: topic, partition: topic.Partitions[index], recordsView: recordsView{Records: []recordView{}}}
	if err := r.seek(ctx, offset, time); err != nil {
		return nil, err
	}
	// Even at the end there is one fetch, so that whoever may not read is told so.
	for fetches := 0; err == nil && (fetches == 0 || fetches < maxFetches && r.Next < r.End && !r.isFull()); fetches++ {
		err = r.readMore(ctx)
	}
	return r.recordsView, err
}

func (r *reading) isFull() bool {
	return len(r.Records) >= maxRecords || r.shownBytes >= maxShownBytes || len(r.Unknown) >= maxUnreadable
}

func (r *reading) seek(ctx context.Context, offset, time int64) (err error) {
	if r.Start, err = r.offsetAt(ctx, earliest); err != nil {
		return err
	}
	if r.End, err = r.offsetAt(ctx, latest); err != nil {
		return err
	}
	switch {
	case offset >= 0:
	case time < 0:
		offset = r.End - maxRecords
	default:
		if offset, err = r.offsetAt(ctx, time); offset < 0 {
			offset = r.End
		}
	}
	r.From = min(max(offset, r.Start), r.End)
	r.Next = r.From
	return err
}

func (r *reading) offsetAt(ctx context.Context, time int64) (int64, error) {
	wanted := kmsg.NewListOffsetsRequestTopicPartition()
	wanted.Partition, wanted.Timestamp = r.partition.Index, time
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: r.topic.Name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, r.client.Kafka().Broker(int(r.partition.Leader)))
	if err != nil {
		return 0, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return 0, errOddAnswer
	}
	answer := response.Topics[0].Partitions[0]
	return answer.Offset, refusalOf(answer.ErrorCode)
}

func (r *reading) fetch(ctx context.Context, isolation kafka.Isolation) (*kmsg.FetchResponseTopicPartition, error) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = r.partition.Index, r.Next, maxFetchBytes
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.MaxBytes, request.IsolationLevel = -1, maxFetchBytes, int8(isolation)
	request.Topics = []kmsg.FetchRequestTopic{{Topic: r.topic.Name, TopicID: r.topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, r.client.Kafka().Broker(int(r.partition.Leader)))
	switch {
	case err != nil:
		return nil, err
	case len(response.Topics) == 0 && response.ThrottleMillis > 0:
		return nil, refusalOf(kerr.ThrottlingQuotaExceeded.Code)
	case len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1:
		return nil, cmp.Or(refusalOf(response.ErrorCode), errOddAnswer)
	}
	answer := &response.Topics[0].Partitions[0]
	return answer, refusalOf(answer.ErrorCode)
}

// readMore asks for committed records where it can, as only that tells which were aborted.
func (r *reading) readMore(ctx context.Context) error {
	answer, err := r.fetch(ctx, kafka.ReadCommitted)
	outcome := "committed"
	if err == nil && r.Next >= answer.LastStableOffset && r.Next < answer.HighWatermark {
		answer, err = r.fetch(ctx, kafka.ReadUncommitted)
		outcome = "undecided"
	}
	if err != nil {
		return err
	}
	r.End = max(r.End, answer.HighWatermark)
	r.takeAll(answer, outcome)
	return nil
}

// takeAll is given the outcome of the transactions that the answer does not list as aborted.
func (r *reading) takeAll(answer *kmsg.FetchResponseTopicPartition, outcome string) {
	aborted := answer.AbortedTransactions
	for data := answer.RecordBatches; len(data) > 0 && !r.isFull(); {
		batch, rest, cut := record.Next(data)
		if data = rest; cut != nil {
			break // a fetch may end within a batch
		}
		place := slices.IndexFunc(aborted, func(a kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
			return a.ProducerID == batch.ProducerID() && a.FirstOffset <= batch.BaseOffset()
		})
		switch {
		case batch.IsControl() && place >= 0:
			aborted = slices.Delete(aborted, place, place+1)
			r.take(batch, "")
		case batch.IsControl() || !batch.IsTransactional():
			r.take(batch, "")
		case place >= 0:
			r.take(batch, "aborted")
		default:
			r.take(batch, outcome)
		}
	}
}

func (r *reading) take(batch record.Batch, transaction string) {
	err := r.console.codecs().Examine(batch, maxInflatedBytes, true, func(one record.Record, headers record.Headers) bool {
		if one.Offset >= r.Next {
			view := showRecord(r.topic.Name, batch.IsControl(), one, headers)
			view.Partition, view.Transaction = r.partition.Index, transaction
			r.Records, r.Next, r.shownBytes = append(r.Records, view), one.Offset+1, r.shownBytes+view.shownBytes()
		}
		return !r.isFull()
	})
	if err != nil {
		r.Unknown = append(r.Unknown, fmt.Sprintf("Offsets %d to %d of partition %d: %v", r.Next, batch.LastOffset(), r.partition.Index, err))
	}
	if err != nil || !r.isFull() {
		r.Next = max(r.Next, batch.NextOffset())
	}
}
