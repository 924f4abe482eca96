package api

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// configResourceTypes lists the types that the protocol defines.
func configResourceTypes() []kmsg.ConfigResourceType {
	return []kmsg.ConfigResourceType{
		kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger,
		kmsg.ConfigResourceTypeClientMetrics, kmsg.ConfigResourceTypeGroupConfig,
	}
}

func (a *API) listConfigResources(_ call, request *kmsg.ListConfigResourcesRequest) kmsg.Response {
	response := kmsg.NewPtrListConfigResourcesResponse()
	if request.Version == 0 {
		return response // it asks for subscriptions to client metrics, and there are none
	}
	kinds, image := configResourceTypes(), a.image()
	if slices.ContainsFunc(request.ResourceTypes, func(kind int8) bool { return !slices.Contains(kinds, kmsg.ConfigResourceType(kind)) }) {
		response.ErrorCode = int16(kafka.UnsupportedVersion)
		return response
	}
	for _, kind := range kinds {
		if len(request.ResourceTypes) > 0 && !slices.Contains(request.ResourceTypes, int8(kind)) {
			continue
		}
		for _, name := range resourceNames(image, kind) {
			response.ConfigResources = append(response.ConfigResources, kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(kind)})
		}
	}
	return response
}

func resourceNames(image *metadata.Image, kind kmsg.ConfigResourceType) (names []string) {
	switch kind {
	case kmsg.ConfigResourceTypeTopic:
		for topic := range image.Topics() {
			names = append(names, topic.Name)
		}
	case kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger:
		for _, b := range image.Brokers() {
			names = append(names, strconv.Itoa(int(b.ID)))
		}
	case kmsg.ConfigResourceTypeGroupConfig:
		for group := range image.GroupConfigs().All() {
			names = append(names, group)
		}
		slices.Sort(names)
	default:
	}
	return names
}
