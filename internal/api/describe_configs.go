package api

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// maxRepeatedResources bounds the answer. A repeated resource is described
// again, and five bytes of request can ask for hundreds of settings.
const maxRepeatedResources = 100

// configResource is something that has settings. The cluster's defaults are
// the zero value.
type configResource struct {
	topic              *metadata.Topic
	group              string
	isBroker, isLogger bool
}

func (a *API) describeConfigs(c call, request *kmsg.DescribeConfigsRequest) kmsg.Response {
	return a.describeConfigsIn(a.clusterFor(c), request)
}

func (a *API) describeConfigsIn(cluster clusterView, request *kmsg.DescribeConfigsRequest) *kmsg.DescribeConfigsResponse {
	response := kmsg.NewPtrDescribeConfigsResponse()
	requestErr := checkResourceTypes(request.Resources)
	described := map[configResource]bool{}
	repeats := 0
	for _, asked := range request.Resources {
		resource, err := a.findConfigResource(cluster, asked)
		if err == nil && described[resource] {
			if repeats++; repeats > maxRepeatedResources {
				err = kafka.InvalidRequest.Errorf("the request repeats resources more than %d times", maxRepeatedResources)
			}
		}
		if requestErr != nil {
			err = requestErr
		}

		result := kmsg.NewDescribeConfigsResponseResource()
		result.ResourceType, result.ResourceName = asked.ResourceType, asked.ResourceName
		result.ErrorCode, result.ErrorMessage = kafka.WireCode(err), kafka.WireMessage(err)
		if err == nil {
			described[resource] = true
			result.ErrorMessage = new("") // as in Kafka, empty and not null
			for _, entry := range selectEntries(a.configEntries(cluster.Image, resource), asked.ConfigNames) {
				result.Configs = append(result.Configs, describedConfig(entry, resource, request))
			}
		}
		response.Resources = append(response.Resources, result)
	}
	return response
}

// checkResourceTypes fails the whole request, as Kafka does, for a type that
// the protocol does not define.
func checkResourceTypes(resources []kmsg.DescribeConfigsRequestResource) error {
	for _, resource := range resources {
		if !slices.Contains(configResourceTypes(), resource.ResourceType) {
			return kafka.InvalidRequest.Errorf("resource type %d is unknown", resource.ResourceType)
		}
	}
	return nil
}

func (a *API) findConfigResource(cluster clusterView, asked kmsg.DescribeConfigsRequestResource) (configResource, error) {
	switch name := asked.ResourceName; asked.ResourceType {
	case kmsg.ConfigResourceTypeTopic:
		topic, err := cluster.findTopic(name)
		return configResource{topic: topic}, err
	case kmsg.ConfigResourceTypeBroker:
		if id, err := strconv.Atoi(name); name != "" && (err != nil || id != int(a.Config.ID)) {
			return configResource{}, kafka.InvalidRequest.Errorf("this is broker %d, which describes only itself or, for an empty name, the cluster's defaults", a.Config.ID)
		}
		return configResource{isBroker: name != ""}, nil
	case kmsg.ConfigResourceTypeBrokerLogger:
		return configResource{isLogger: true}, a.checkLoggerOwner(name)
	case kmsg.ConfigResourceTypeGroupConfig:
		if name == "" {
			return configResource{}, kafka.InvalidRequest.Errorf("name a group")
		}
		return configResource{group: name}, nil
	default:
		return configResource{}, kafka.InvalidRequest.Errorf("Tidemark does not collect client metrics")
	}
}

func (a *API) configEntries(image *metadata.Image, resource configResource) []config.Entry {
	layers := config.Layers{Broker: image.BrokerConfigs(a.Config.ID), Cluster: image.ClusterConfigs()}
	switch {
	case resource.topic != nil:
		layers.Topic = resource.topic.Configs
		return a.Config.DescribeTopic(layers)
	case resource.group != "":
		own, _ := image.GroupConfigs().Get(resource.group)
		return a.Config.DescribeGroup(own, layers)
	case resource.isLogger:
		return a.describeLoggers()
	case resource.isBroker:
		return a.Config.DescribeBroker(layers)
	default:
		return config.DescribeClusterDefaults(layers.Cluster)
	}
}

// selectEntries keeps the entries that are named, or all if none is.
func selectEntries(entries []config.Entry, keys []string) []config.Entry {
	if len(keys) == 0 {
		return entries
	}
	slices.Sort(keys)
	return slices.DeleteFunc(entries, func(entry config.Entry) bool {
		_, named := slices.BinarySearch(keys, entry.Key)
		return !named
	})
}

func describedConfig(entry config.Entry, resource configResource, request *kmsg.DescribeConfigsRequest) kmsg.DescribeConfigsResponseResourceConfig {
	described := kmsg.NewDescribeConfigsResponseResourceConfig()
	described.Name, described.Value = entry.Key, entry.Value
	described.ReadOnly, described.IsSensitive = entry.ReadOnly, entry.Sensitive
	described.Source, described.ConfigType = kmsg.ConfigSource(entry.Source), kmsg.ConfigType(entry.Type)
	// Version 0 has only this flag to tell a topic's own settings from what it inherits.
	described.IsDefault = entry.Source == config.SourceDefault || resource.topic != nil && entry.Source != config.SourceTopic
	if request.IncludeDocumentation && entry.Documentation != "" {
		described.Documentation = new(entry.Documentation)
	}
	if request.IncludeSynonyms {
		for _, synonym := range entry.Synonyms {
			described.ConfigSynonyms = append(described.ConfigSynonyms, kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
				Name: synonym.Key, Value: synonym.Value, Source: kmsg.ConfigSource(synonym.Source),
			})
		}
	}
	return described
}
