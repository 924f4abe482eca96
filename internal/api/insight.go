package api

import (
	"context"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/insight"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/server"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// answerQuestion adapts the handler of one of our tools' own requests, which does its own authorization.
func answerQuestion[Q insight.Question[A], A any](handle func(*API, call, Q) A) serveFunc {
	return func(a *API, c call, raw *server.Request, _ *wire.Response) (server.Later, error) {
		var request insight.Request[Q, A]
		if err := request.ReadFrom(raw.Body); err != nil {
			return nil, fmt.Errorf("malformed %s request: %w", nameOf(c.route.key), err)
		}
		// The connection's reader stays free to notice that the client has given up.
		return func(ctx context.Context, out *wire.Response) error {
			c.ctx = ctx
			out.Encode(&insight.Response[Q, A]{Answer: handle(a, c, request.Question)})
			return nil
		}, nil
	}
}

func (a *API) describeReplicas(c call, question insight.DescribeReplicas) (answer insight.Replicas) {
	x, image := a.accessOf(c), a.image()
	slices.Sort(question.Topics)
	for _, p := range a.Partitions.Hosted() {
		name, topic := p.Name(), image.TopicByID(p.TopicID())
		_, named := slices.BinarySearch(question.Topics, name.Topic)
		if !named && len(question.Topics) > 0 || !x.May(acl.Describe, acl.Topic(name.Topic)) {
			continue
		}
		if topic != nil && int(name.Partition) < len(topic.Partitions) {
			replica := p.Describe()
			replica.MinISR = topic.Partitions[name.Partition].MinISR(image.ConfiguredMinISR(topic))
			answer.Replicas = append(answer.Replicas, replica)
		}
	}
	return answer
}

func (a *API) describeActivity(c call, question insight.DescribeActivity) insight.Activities {
	x := a.accessOf(c)
	slices.Sort(question.Groups)
	groups, err := a.Groups.Activities(c.ctx, slices.Compact(question.Groups))
	return insight.Activities{
		ErrorCode: kafka.WireCode(err),
		Groups:    slices.DeleteFunc(groups, func(g insight.Activity) bool { return !x.May(acl.Describe, acl.Group(g.Group)) }),
	}
}

func (a *API) compactTopic(c call, question insight.CompactTopic) (answer insight.Compactions) {
	x := a.accessOf(c)
	err := x.require(acl.Alter, acl.Topic(question.Topic))
	if err == nil {
		answer.Partitions, err = a.CompactNow(c.ctx, question.Topic)
	}
	answer.ErrorCode, answer.ErrorMessage = kafka.WireCode(err), kafka.WireMessage(err)
	x.recordChange(answer.ErrorCode, "topic compacted", zap.String("topic", clipped(question.Topic)))
	return answer
}

func (a *API) measureLag(_ call, question insight.MeasureLag) insight.Backlogs {
	return a.Partitions.MeasureLag(question)
}
