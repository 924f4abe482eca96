package api

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// autoCreate makes topics that a client has mentioned, and waits a short while
// for them to be served. The client sees a failure only as a topic that is
// still missing, so the reason goes to the log.
func (a *API) autoCreate(ctx context.Context, c call, names []string) {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.SetVersion(request.MaxVersion())
	request.TimeoutMillis = int32(patience.Milliseconds())
	for _, name := range names {
		if topic, ok := a.automaticTopic(name); ok {
			request.Topics = append(request.Topics, topic)
		}
	}
	if len(request.Topics) == 0 {
		return
	}

	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	response, err := a.Member.Forward(ctx, request)
	if err != nil {
		if ctx.Err() == nil {
			a.logRefusal(c, "could not create a topic automatically", err, zap.String("topic", names[0]))
		}
		return
	}
	var coming []string
	for _, result := range response.(*kmsg.CreateTopicsResponse).Topics {
		switch err := kafka.ErrorFromWire(result.ErrorCode, result.ErrorMessage); kafka.CodeOf(err) {
		case kafka.None, kafka.TopicAlreadyExists, kafka.RequestTimedOut:
			coming = append(coming, result.Topic)
			if a.Audit != nil {
				a.accessOf(c).recordChange(result.ErrorCode, "topic created", zap.String("topic", result.Topic))
			}
		default:
			a.logRefusal(c, "could not create a topic automatically", err, zap.String("topic", result.Topic))
		}
	}
	a.Broker.Await(ctx, func(image *metadata.Image) bool {
		return !slices.ContainsFunc(coming, func(name string) bool { return image.Topic(name) == nil })
	})
}

// automaticTopic gives the shape of a topic that nobody has asked to create.
// An internal topic is made only by a broker that has its coordinator.
func (a *API) automaticTopic(name string) (topic kmsg.CreateTopicsRequestTopic, ok bool) {
	topic = kmsg.NewCreateTopicsRequestTopic()
	topic.Topic = name
	switch name {
	case kafka.OffsetsTopic:
		topic.NumPartitions, topic.ReplicationFactor = a.Config.OffsetsTopicPartitions, a.Config.OffsetsTopicReplicationFactor
		topic.Configs = []kmsg.CreateTopicsRequestTopicConfig{
			{Name: "cleanup.policy", Value: new("compact")},
			{Name: "compression.type", Value: new("producer")},
			{Name: "segment.bytes", Value: new(strconv.Itoa(a.Config.OffsetsTopicSegmentBytes))},
		}
	case kafka.TransactionStateTopic:
		settings := a.Config.Transactions
		topic.NumPartitions, topic.ReplicationFactor = settings.TopicPartitions, settings.TopicReplicationFactor
		topic.Configs = []kmsg.CreateTopicsRequestTopicConfig{
			{Name: "cleanup.policy", Value: new("compact")},
			{Name: "compression.type", Value: new("uncompressed")},
			{Name: "min.insync.replicas", Value: new(strconv.Itoa(settings.TopicMinISR))},
			{Name: "segment.bytes", Value: new(strconv.Itoa(settings.TopicSegmentBytes))},
			{Name: "unclean.leader.election.enable", Value: new("false")},
		}
	default:
		topic.NumPartitions, topic.ReplicationFactor = a.Config.NumPartitions, a.Config.DefaultReplicationFactor
		return topic, !kafka.IsInternalTopic(name)
	}
	return topic, true
}
