package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// adminWrite is a request that says how long the controller may take.
type adminWrite interface {
	kmsg.Request
	kmsg.TimeoutRequest
}

// forward has the controller carry out an admin write within the request's
// timeout. If that fails as a whole, refuse spells the error for each item.
// As on Kafka, a request that allows no time does nothing.
func forward[Request adminWrite, Response kmsg.Response](
	a *API, c call, request Request, refuse func(Request, error) Response,
) Response {
	return forwardWithin(a, c, time.Duration(request.Timeout())*time.Millisecond, request, refuse)
}

// forwardUntimed is forward for a request that has no timeout.
func forwardUntimed[Request kmsg.Request, Response kmsg.Response](
	a *API, c call, request Request, refuse func(Request, error) Response,
) Response {
	// Kafka's admin client waits 30 s, and should hear why.
	const timeout = 25 * time.Second
	return forwardWithin(a, c, timeout, request, refuse)
}

func forwardWithin[Request kmsg.Request, Response kmsg.Response](
	a *API, c call, timeout time.Duration, request Request, refuse func(Request, error) Response,
) Response {
	err := kafka.RequestTimedOut.Errorf("The request's timeout is %d ms, so it was not tried.", timeout.Milliseconds())
	if timeout > 0 {
		ctx, cancel := context.WithTimeout(c.ctx, timeout)
		defer cancel()
		var response kmsg.Response
		if a.onControllerListener(c) {
			// As on Kafka, the client has to find the active controller.
			response, _, err = a.Voter.Request(ctx, request)
		} else {
			response, err = a.Member.Forward(c.onBehalf(ctx), request)
		}
		if err == nil {
			return response.(Response)
		}
	}
	a.logRefusal(c, "an admin request did not complete", err, zap.String("api", kmsg.NameForKey(request.Key())))
	return refuse(request, err)
}
