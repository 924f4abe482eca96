package quorum

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Origin is the client whose request a broker forwards. It is zero for a broker's own.
type Origin struct{ Principal, Host string }

type originKey struct{}

// OnBehalfOf marks the requests that are sent under the returned context as a client's.
func OnBehalfOf(ctx context.Context, origin Origin) context.Context {
	return context.WithValue(ctx, originKey{}, origin)
}

func originOf(ctx context.Context) Origin {
	origin, _ := ctx.Value(originKey{}).(Origin)
	return origin
}

// Screen stands between another node's request and the controller. It may
// change the request before it calls decide, or answer without.
type Screen func(origin Origin, request kmsg.Request, decide func() (kmsg.Response, error)) (kmsg.Response, error)
