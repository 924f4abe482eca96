package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/controller"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func (a *API) alterConfigs(c call, request *kmsg.AlterConfigsRequest) kmsg.Response {
	response := forwardUntimed(a, c, request, controller.RefuseAlterConfigs)
	if !request.ValidateOnly {
		for _, r := range response.Resources {
			a.logRefusedSettings(c, r.ResourceName, kafka.ErrorFromWire(r.ErrorCode, r.ErrorMessage))
		}
	}
	return response
}

func (a *API) incrementalAlterConfigs(c call, request *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	response := forwardUntimed(a, c, request, controller.RefuseIncrementalAlterConfigs)
	if !request.ValidateOnly {
		for _, r := range response.Resources {
			a.logRefusedSettings(c, r.ResourceName, kafka.ErrorFromWire(r.ErrorCode, r.ErrorMessage))
		}
	}
	return response
}

func (a *API) logRefusedSettings(c call, resource string, err error) {
	if code := kafka.CodeOf(err); code != kafka.None && code != kafka.RequestTimedOut {
		a.logRefusal(c, "refused to change settings", err, zap.String("resource", resource[:min(len(resource), kafka.MaxTopicNameLength)]))
	}
}
