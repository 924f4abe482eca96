package admin

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Quorum is the state of the controllers' metadata log.
type Quorum = kmsg.DescribeQuorumResponseTopicPartition

// Quorum describes the controllers.
func (c *Client) Quorum(ctx context.Context) (Quorum, error) {
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}}}
	response, err := request.RequestWith(ctx, c.kafka)
	if err != nil {
		return Quorum{}, err
	}
	topic, err := only(response.Topics, refused(response.ErrorCode, response.ErrorMessage))
	quorum, err := only(topic.Partitions, err)
	if err != nil {
		return Quorum{}, err
	}
	return quorum, refused(quorum.ErrorCode, quorum.ErrorMessage)
}
