package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/controller"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

func (a *API) updateFeatures(c call, request *kmsg.UpdateFeaturesRequest) kmsg.Response {
	return forward(a, c, request, controller.RefuseUpdateFeatures)
}

// listFeatures adds Kafka's features to an ApiVersions response. Clients
// believe the node with the highest epoch, which is an image's index.
func listFeatures(response *kmsg.ApiVersionsResponse, version int16, image *metadata.Image) {
	const firstWithLevelZero = 4 // older Java clients throw on it
	known := image.Index() > 0
	if known {
		response.FinalizedFeaturesEpoch = int64(image.Index())
	}
	for _, feature := range metadata.Features() {
		if feature.Min > 0 || version >= firstWithLevelZero {
			response.SupportedFeatures = append(response.SupportedFeatures,
				kmsg.ApiVersionsResponseSupportedFeature{Name: feature.Name, MinVersion: feature.Min, MaxVersion: feature.Max})
		}
		if level := image.Feature(feature.Name); known && level > 0 {
			response.FinalizedFeatures = append(response.FinalizedFeatures,
				kmsg.ApiVersionsResponseFinalizedFeature{Name: feature.Name, MinVersionLevel: level, MaxVersionLevel: level})
		}
	}
}

// checkBrokersKnowTransactions refuses during an upgrade from a release that
// would take no markers, and would copy transactional batches as plain ones.
func checkBrokersKnowTransactions(image *metadata.Image) error {
	return checkBrokersSupport(image, "transactions")
}

// checkBrokersSupport refuses a feature that came with format level 2, for as long
// as a broker of an earlier release is registered.
func checkBrokersSupport(image *metadata.Image, feature string) error {
	const firstLevel = 2
	for _, broker := range image.Brokers() {
		if broker.MaxLevel < firstLevel {
			return kafka.UnsupportedVersion.Errorf(
				"Broker %d does not support %s. Upgrade it, or unregister it if it is gone for good.", broker.ID, feature)
		}
	}
	return nil
}
