package quorum

import (
	"context"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/peer"
)

// Client is one connection to a controller on another node. It is for one
// goroutine at a time.
type Client struct {
	conn     *peer.Conn
	quorumID kafka.UUID
	sequence uint64
}

// NewClient returns a client that dials on first use. Status needs no quorum id.
func NewClient(dial peer.Dial, address string, nodeID int32, purpose string, quorumID kafka.UUID) *Client {
	return &Client{quorumID: quorumID, conn: peer.New(peer.Options{
		Dial: dial, Address: address, ClientID: fmt.Sprintf("node-%d-%s", nodeID, purpose),
		MaxResponseBytes: math.MaxInt32, // a snapshot is as large as the cluster's metadata
	})}
}

// Close drops the connection for good.
func (c *Client) Close() { c.conn.Close() }

// Watch returns when the connection breaks or ctx ends.
func (c *Client) Watch(ctx context.Context) { c.conn.Watch(ctx) }

func (c *Client) exchange(ctx context.Context, key kmsg.Key, request, response message) error {
	answer, err := c.conn.Request(ctx, pack(key, request))
	if err != nil {
		return err
	}
	return decode(answer.(*packet).body, response)
}

// Status asks the controller about itself.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return c.greet(ctx, hello{from: process{NodeID: kafka.NoNode}})
}

func (c *Client) greet(ctx context.Context, greeting hello) (status Status, err error) {
	err = c.exchange(ctx, HelloKey, &greeting, &status)
	return status, err
}

// CheckServes refuses a request that the controller's release does not know.
// It would hang up on it, and so leave the outcome in doubt.
func (s *Status) CheckServes(request kmsg.Request) error {
	switch kmsg.Key(request.Key()) {
	case kmsg.CreateACLs, kmsg.DeleteACLs, kmsg.AlterClientQuotas, kmsg.AlterUserSCRAMCredentials,
		kmsg.UpdateFeatures, kmsg.AddRaftVoter, kmsg.RemoveRaftVoter:
		if s.maxLevel < 2 {
			return kafka.InvalidRequest.Errorf("This change needs metadata format level 2, and controller %d reads only level %d. Upgrade it.", s.NodeID, s.maxLevel)
		}
	default:
	}
	return nil
}

// Request is Quorum.Request over the network.
func (c *Client) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, uint64, error) {
	c.sequence++
	wrapped := decideRequest{c.quorumID, c.sequence, request.Key(), request.GetVersion(), request.AppendTo(nil), originOf(ctx)}
	var decided decideResponse
	if err := c.exchange(ctx, DecideKey, &wrapped, &decided); err != nil {
		return nil, 0, err
	}
	if decided.err != nil {
		return nil, 0, decided.err
	}
	response := request.ResponseKind()
	response.SetVersion(request.GetVersion())
	return response, decided.index, response.ReadFrom(decided.body)
}

// Follow is Quorum.Follow over the network.
func (c *Client) Follow(ctx context.Context, after uint64) (metadata.Update, error) {
	var response followResponse
	if err := c.exchange(ctx, FollowKey, &followRequest{c.quorumID, after}, &response); err != nil {
		return metadata.Update{}, err
	}
	return response.update, response.err
}
