package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/server"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// maxInlineWaitMs bounds how long a connection may fail to notice that its follower has left.
const maxInlineWaitMs = 1000

func (a *API) fetch(c call, raw *server.Request, out *wire.Response) (server.Later, error) {
	request, err := decode[*kmsg.FetchRequest](raw)
	if err != nil {
		return nil, err
	}
	version := request.Version
	x := a.accessOf(c)
	if request.ReplicaState.ID >= 0 && request.ReplicaState.Epoch >= 0 && x.May(acl.ClusterAction, acl.Cluster()) {
		c.client.Peer = true
	}
	a.fitFetchToQuota(c, request)
	poll, err := a.Fetches.Start(request)
	if err != nil {
		a.errorsOf(c).add(kafka.WireCode(err))
		return nil, out.EncodeFetch(version, &wire.FetchResponse{ErrorCode: kafka.WireCode(err)})
	}
	poll.Screen = x.screenOfFetch(request)
	if c.client.Peer && request.MaxWaitMillis <= maxInlineWaitMs {
		// A follower sends nothing else meanwhile, and a hand-off would delay every replicated write.
		poll.Wait(c.ctx)
		return nil, a.encodeFetch(c, version, poll.Collect(), out)
	}
	if poll.Ready() {
		return nil, a.encodeFetch(c, version, poll.Collect(), out)
	}
	return func(ctx context.Context, out *wire.Response) error {
		poll.Wait(ctx)
		return a.encodeFetch(c, version, poll.Collect(), out)
	}, nil
}

func (a *API) encodeFetch(c call, version int16, response *wire.FetchResponse, out *wire.Response) error {
	for i := range response.Partitions {
		p := &response.Partitions[i]
		switch {
		case p.ErrorCode == 0:
			continue
		case version >= 16 && needsLeaderHint(p.ErrorCode):
			p.LeaderID, p.LeaderEpoch = a.clusterFor(c).leaderHint(p.Topic, p.TopicID, p.Partition, &response.Brokers)
		case version < 6 && p.ErrorCode == int16(kafka.StorageError):
			// Older clients don't know that this code is worth a retry.
			p.ErrorCode = int16(kafka.NotLeaderOrFollower)
		}
		a.errorsOf(c).add(p.ErrorCode)
	}
	return out.EncodeFetch(version, response)
}
