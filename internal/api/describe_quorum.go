package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// describeQuorumTimeout stands in for the timeout that the request lacks. It outlasts an election.
const describeQuorumTimeout = 5 * time.Second

func (a *API) describeQuorum(c call, request *kmsg.DescribeQuorumRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(c.ctx, describeQuorumTimeout)
	defer cancel()
	var response kmsg.Response
	var err error
	if a.onControllerListener(c) {
		response, _, err = a.Voter.Request(ctx, request)
	} else {
		response, err = a.Member.Ask(ctx, request)
	}
	if err != nil {
		return &kmsg.DescribeQuorumResponse{ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err)}
	}
	return response
}
