package api

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/server"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// patience is how long a request waits for something that is on its way, such
// as a new topic, where Kafka would tell the client to come back.
const patience = 500 * time.Millisecond

// call is who sent a request. Unlike the request, it may be kept while the answer waits.
type call struct {
	// ctx ends with the connection.
	ctx      context.Context
	clientID string
	client   *server.Client
	route    *route
}

// serveFunc is a handler at the level of bytes. Most are made by answer or mayWait.
type serveFunc func(a *API, c call, request *server.Request, out *wire.Response) (server.Later, error)

// deferred finishes an answer on the connection's second goroutine. It is
// always called, with a ctx that has ended if the client has left.
type deferred func(ctx context.Context) kmsg.Response

// answer adapts a handler that answers on the spot. Byte slices in the request
// alias the connection's buffer, and must be cloned to be kept.
func answer[Request kmsg.Request](handle func(*API, call, Request) kmsg.Response) serveFunc {
	return mayWait(func(a *API, c call, request Request) (kmsg.Response, deferred) {
		return handle(a, c, request), nil
	})
}

// mayWait adapts a handler that returns either its answer or a way to wait for it.
func mayWait[Request kmsg.Request](handle func(*API, call, Request) (kmsg.Response, deferred)) serveFunc {
	return func(a *API, c call, raw *server.Request, out *wire.Response) (server.Later, error) {
		request, err := decode[Request](raw)
		if err != nil {
			return nil, err
		}
		version := raw.Version
		judged := a.screen(c, request)
		if judged.refusal != nil {
			a.reply(c, out, version, judged.refusal)
			return nil, nil
		}
		response, later := handle(a, c, request)
		if later == nil {
			a.reply(c, out, version, judged.apply(response))
			return nil, nil
		}
		return func(ctx context.Context, out *wire.Response) error {
			a.reply(c, out, version, judged.apply(later(ctx)))
			return nil
		}, nil
	}
}

func decode[Request kmsg.Request](raw *server.Request) (Request, error) {
	request := kmsg.RequestForKey(raw.Key).(Request)
	request.SetVersion(raw.Version)
	if err := request.ReadFrom(raw.Body); err != nil {
		return request, malformed(raw, err)
	}
	return request, nil
}

func malformed(raw *server.Request, cause error) error {
	return fmt.Errorf("malformed %s version %d request: %w", kmsg.NameForKey(raw.Key), raw.Version, cause)
}

// reply counts a response's errors, and encodes it.
func (a *API) reply(c call, out *wire.Response, version int16, response kmsg.Response) {
	a.errorsOf(c).addAll(response)
	response.SetVersion(version)
	out.Encode(response)
}
