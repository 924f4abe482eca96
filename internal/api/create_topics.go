package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/controller"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func (a *API) createTopics(c call, request *kmsg.CreateTopicsRequest) kmsg.Response {
	const firstWithConfigs = 5
	response := forward(a, c, request, controller.RefuseCreateTopics)
	// Topics without settings of their own share one list.
	var inherited []kmsg.CreateTopicsResponseTopicConfig
	for i := range response.Topics {
		topic := &response.Topics[i]
		switch code := kafka.ErrorCode(topic.ErrorCode); {
		case code != kafka.None:
			topic.Configs = []kmsg.CreateTopicsResponseTopicConfig{} // empty, not null
			// Many programs create their topics at every start, and expect them to exist.
			if code != kafka.TopicAlreadyExists && code != kafka.RequestTimedOut && !request.ValidateOnly {
				a.logRefusal(c, "refused to create a topic", kafka.ErrorFromWire(topic.ErrorCode, topic.ErrorMessage), zap.String("topic", topic.Topic))
			}
		case request.Version < firstWithConfigs:
		case len(topic.Configs) > 0:
			topic.Configs = a.withInheritedConfigs(topic.Configs)
		default:
			if inherited == nil {
				inherited = a.withInheritedConfigs(nil)
			}
			topic.Configs = inherited
		}
	}
	return response
}

// withInheritedConfigs lists every setting of a new topic. Its own stay as they were spelled.
func (a *API) withInheritedConfigs(own []kmsg.CreateTopicsResponseTopicConfig) []kmsg.CreateTopicsResponseTopicConfig {
	image := a.image()
	layers := config.Layers{Topic: make(map[string]string), Broker: image.BrokerConfigs(a.Config.ID), Cluster: image.ClusterConfigs()}
	for _, setting := range own {
		layers.Topic[setting.Name] = *setting.Value
	}
	entries := a.Config.DescribeTopic(layers)
	all := make([]kmsg.CreateTopicsResponseTopicConfig, len(entries))
	for i, entry := range entries {
		if spelled, ok := layers.Topic[entry.Key]; ok {
			entry.Value = &spelled
		}
		all[i] = kmsg.CreateTopicsResponseTopicConfig{
			Name: entry.Key, Value: entry.Value, ReadOnly: entry.ReadOnly, Source: int8(entry.Source), IsSensitive: entry.Sensitive,
		}
	}
	return all
}
