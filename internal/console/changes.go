package console

import (
	"context"
	"net/http"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/internal/admin"
	"github.com/tidemark-broker/tidemark/internal/web"
)

const maxCopies = 1000

func (v visit) createTopic(ctx context.Context) (any, error) {
	var body struct {
		Name       string            `json:"name"`
		Partitions int32             `json:"partitions"`
		Replicas   int16             `json:"replicas"`
		Settings   map[string]string `json:"settings"`
	}
	if err := web.ReadJSON(v.request, &body); err != nil {
		return nil, failure{http.StatusBadRequest, err}
	}
	return body, v.client.CreateTopic(ctx, admin.NewTopic{Name: body.Name, Partitions: body.Partitions, ReplicationFactor: body.Replicas, Configs: body.Settings})
}

// draft is a record to send. Without a partition, it goes where Java's producer would put it.
type draft struct {
	Topic     string  `json:"topic"`
	Partition *int32  `json:"partition"`
	Key       *string `json:"key"`
	Value     *string `json:"value"`
	Copies    int     `json:"copies"`
}

// sent is where the last copy went.
type sent struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
}

func (v visit) sendRecord(ctx context.Context) (any, error) {
	body := draft{Copies: 1}
	if err := web.ReadJSON(v.request, &body); err != nil {
		return nil, failure{http.StatusBadRequest, err}
	}
	topic, err := v.topicNamed(ctx, body.Topic)
	switch {
	case err != nil:
		return nil, err
	case body.Copies < 1 || body.Copies > maxCopies:
		return nil, failf(http.StatusBadRequest, "send 1 to %d copies", maxCopies)
	case body.Partition != nil && (*body.Partition < 0 || int(*body.Partition) >= len(topic.Partitions)):
		return nil, failf(http.StatusBadRequest, "give a partition from 0 to %d", len(topic.Partitions)-1)
	}
	partitioner := kgo.StickyKeyPartitioner(nil).ForTopic(topic.Name)
	last := new(kgo.Record)
	err = v.client.Produce(ctx, admin.Production{Topic: topic.Name, OneByOne: true}, func(yield func(*kgo.Record, error) bool) {
		for range body.Copies {
			last = &kgo.Record{Key: bytesOf(body.Key), Value: bytesOf(body.Value)}
			if last.Partition = int32(partitioner.Partition(last, len(topic.Partitions))); body.Partition != nil {
				last.Partition = *body.Partition
			}
			if !yield(last, nil) {
				return
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return sent{last.Partition, last.Offset}, nil
}

func bytesOf(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}
