package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/controller"
)

func (a *API) unregisterBroker(c call, request *kmsg.UnregisterBrokerRequest) kmsg.Response {
	return forwardUntimed(a, c, request, controller.RefuseUnregisterBroker)
}
