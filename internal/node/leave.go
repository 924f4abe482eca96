package node

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// A node that stops waits this long for others to take its partitions, and then its lead of the quorum.
const (
	handOverTimeout = 5 * time.Second
	retireTimeout   = time.Second
)

// leave passes the node's duties on to others, while it still serves.
func (n *Node) leave(p *parts) {
	if n.failed.Err() != nil || n.halted.Load() {
		return
	}
	if n.served && n.Config.ControlledShutdown {
		ctx, cancel := context.WithTimeout(n.failed, handOverTimeout)
		defer cancel()
		if err := p.api.Member.HandOver(ctx); err != nil {
			n.Log.Warn("stopping without having handed over this broker's partitions", zap.Error(err))
		}
	}
	if p.api.Voter != nil {
		ctx, cancel := context.WithTimeout(n.failed, retireTimeout)
		defer cancel()
		p.api.Voter.Retire(ctx)
	}
}

// cleanEpoch is the broker epoch under which the logs are known to be whole, or none.
func (n *Node) cleanEpoch(p *parts) int64 {
	switch {
	case p.api.Member == nil || n.failed.Err() != nil:
		return kafka.NoEpoch
	case n.served:
		return p.api.Member.Epoch()
	case p.api.Member.Epoch() == kafka.NoEpoch:
		return p.dirs.PreviousBrokerEpoch() // no log has been opened
	}
	return kafka.NoEpoch
}
