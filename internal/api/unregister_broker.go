package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/controller"
)

// unregisterTimeout stands in for the timeout that the request lacks. It is
// under the 30 s that Kafka's admin client waits, so that the client hears why.
const unregisterTimeout = 25 * time.Second

func (a *API) unregisterBroker(c call, request *kmsg.UnregisterBrokerRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(c.ctx, unregisterTimeout)
	defer cancel()
	response, err := a.Member.Forward(ctx, request)
	if err != nil {
		a.logRefusal(c, "an admin request did not complete", err, zap.String("api", kmsg.UnregisterBroker.Name()))
		return controller.RefuseUnregisterBroker(request, err)
	}
	return response
}
