package api

import (
	"context"

	"github.com/tidemark-broker/tidemark/internal/quorum"
	"github.com/tidemark-broker/tidemark/internal/server"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// callerOf returns the quorum's end of a connection, which is told when that closes.
func (a *API) callerOf(c call) *quorum.Caller {
	caller, known := c.client.State.(*quorum.Caller)
	if !known {
		caller = a.Voter.Accept()
		c.client.State, c.client.Closed = caller, caller.HungUp
	}
	return caller
}

func (a *API) quorumHello(c call, raw *server.Request, out *wire.Response) (server.Later, error) {
	response, err := a.callerOf(c).Hello(raw.Body)
	if err == nil {
		out.Encode(response)
	}
	return nil, err
}

func (a *API) quorumRaft(c call, raw *server.Request, _ *wire.Response) (server.Later, error) {
	return nil, a.callerOf(c).Raft(c.ctx, raw.Body)
}

func (a *API) quorumFollow(c call, raw *server.Request, _ *wire.Response) (server.Later, error) {
	return replyLater(a.callerOf(c).Follow(raw.Body))
}

func (a *API) quorumDecide(c call, raw *server.Request, _ *wire.Response) (server.Later, error) {
	return replyLater(a.callerOf(c).Decide(raw.Body, a.screenForwarded(c)))
}

// replyLater keeps the connection's reader free to notice that the other node has died.
func replyLater(reply quorum.Reply, err error) (server.Later, error) {
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, out *wire.Response) error {
		out.Encode(reply(ctx))
		return nil
	}, nil
}
