package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/pace"
)

// Broker is a member of the cluster.
type Broker struct {
	ID     int32
	Host   string
	Port   int32
	Rack   *string
	Fenced bool
}

// Cluster is a cluster's id and its brokers.
type Cluster struct {
	ID      string
	Brokers []Broker
}

// DescribeCluster lists the live brokers, and the fenced ones too if asked.
func (c *Client) DescribeCluster(ctx context.Context, withFenced bool) (Cluster, error) {
	request := kmsg.NewPtrDescribeClusterRequest()
	request.IncludeFencedBrokers = withFenced
	response, err := request.RequestWith(ctx, c.kafka)
	if err != nil {
		return Cluster{}, err
	}
	cluster := Cluster{ID: response.ClusterID}
	for _, b := range response.Brokers {
		cluster.Brokers = append(cluster.Brokers, Broker{b.NodeID, b.Host, b.Port, b.Rack, b.IsFenced})
	}
	slices.SortFunc(cluster.Brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	return cluster, refused(response.ErrorCode, response.ErrorMessage)
}

// AwaitBrokers returns once the cluster has that many live brokers, or fails when ctx ends.
func (c *Client) AwaitBrokers(ctx context.Context, wanted int) error {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	for found := 0; ; {
		if response, err := request.RequestWith(ctx, c.kafka); err == nil {
			found = len(response.Brokers)
		}
		if found >= wanted {
			return nil
		}
		if !pace.Sleep(ctx, retryPause) {
			return fmt.Errorf("expected %d brokers but found only %d", wanted, found)
		}
	}
}

// APIVersions asks one broker which requests it serves.
func (c *Client) APIVersions(ctx context.Context, broker int32) ([]kmsg.ApiVersionsResponseApiKey, error) {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "tidemark", "1"
	response, err := request.RequestWith(ctx, c.kafka.Broker(int(broker)))
	if err != nil {
		return nil, err
	}
	return response.ApiKeys, refused(response.ErrorCode, nil)
}

// UnregisterBroker makes the cluster forget a broker that is gone for good.
func (c *Client) UnregisterBroker(ctx context.Context, broker int32) error {
	request := kmsg.NewPtrUnregisterBrokerRequest()
	request.BrokerID = broker
	response, err := request.RequestWith(ctx, c.kafka)
	if err != nil {
		return err
	}
	return refused(response.ErrorCode, response.ErrorMessage)
}

// serves reports whether the cluster serves a request, which older ones may not.
func (c *Client) serves(ctx context.Context, key kmsg.Key) bool {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "tidemark", "1"
	response, err := request.RequestWith(ctx, c.kafka)
	return err == nil && slices.ContainsFunc(response.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool { return api.ApiKey == key.Int16() })
}
