package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/controller"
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
