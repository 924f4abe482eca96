package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// EnsureTopic creates a topic unless there is one of its name. It waits for as
// many brokers as the topic needs, since a cluster's nodes start in any order.
func (n *Node) EnsureTopic(ctx context.Context, topic config.FirstTopic) error {
	const retryPause = 200 * time.Millisecond
	if n.member == nil {
		return errors.New("only a broker can create topics")
	}
	wanted := kmsg.NewCreateTopicsRequestTopic()
	wanted.Topic, wanted.NumPartitions, wanted.ReplicationFactor = topic.Name, topic.Partitions, topic.ReplicationFactor
	if topic.CleanupPolicy != "" {
		wanted.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "cleanup.policy", Value: &topic.CleanupPolicy}}
	}
	for first := true; ; first = false {
		request := kmsg.NewPtrCreateTopicsRequest()
		request.Version, request.Topics = request.MaxVersion(), []kmsg.CreateTopicsRequestTopic{wanted}
		response, err := n.member.Forward(ctx, request)
		if err == nil {
			answer := response.(*kmsg.CreateTopicsResponse).Topics[0]
			err = kafka.ErrorFromWire(answer.ErrorCode, answer.ErrorMessage)
			switch code := kafka.ErrorCode(answer.ErrorCode); {
			case code == kafka.None || code == kafka.TopicAlreadyExists:
				return nil
			case n.Config.IsSole() || code != kafka.InvalidReplicationFactor && code != kafka.RequestTimedOut && code != kafka.NotController:
				return fmt.Errorf("creating the topic %q: %w", topic.Name, err)
			}
		}
		if first {
			n.Log.Info("waiting to create a topic", zap.String("topic", topic.Name), zap.Error(err))
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-n.Failed():
			return context.Cause(n.failed)
		case <-time.After(retryPause):
		}
	}
}
