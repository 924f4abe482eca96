package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func (a *API) alterConfigs(c call, request *kmsg.AlterConfigsRequest) kmsg.Response {
	response := a.forwardAlterConfigs(c, *request)
	if !request.ValidateOnly {
		for _, r := range response.Resources {
			a.logRefusedSettings(c, r.ResourceName, kafka.ErrorFromWire(r.ErrorCode, r.ErrorMessage))
		}
	}
	return response
}

func (a *API) incrementalAlterConfigs(c call, request *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	// Log levels belong to this process, and everything else to the controller.
	forwarded := *request
	forwarded.Resources = nil
	var loggers []kmsg.IncrementalAlterConfigsResponseResource
	for _, r := range request.Resources {
		if r.ResourceType != kmsg.ConfigResourceTypeBrokerLogger {
			forwarded.Resources = append(forwarded.Resources, r)
			continue
		}
		err := a.alterLoggers(r, request.ValidateOnly)
		loggers = append(loggers, kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err),
		})
	}
	response := kmsg.NewPtrIncrementalAlterConfigsResponse()
	if len(forwarded.Resources) > 0 {
		response = a.forwardIncrementalAlterConfigs(c, forwarded)
	}
	response.Resources = append(response.Resources, loggers...)
	if !request.ValidateOnly {
		for _, r := range response.Resources {
			a.logRefusedSettings(c, r.ResourceName, kafka.ErrorFromWire(r.ErrorCode, r.ErrorMessage))
		}
	}
	return response
}

func (a *API) logRefusedSettings(c call, resource string, err error) {
	if code := kafka.CodeOf(err); code != kafka.None && code != kafka.RequestTimedOut {
		a.logRefusal(c, "refused to change settings", err, zap.String("resource", resource))
	}
}
