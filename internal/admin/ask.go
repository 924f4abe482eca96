package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tidemark-broker/tidemark/internal/insight"
)

// ErrNotTidemark is the answer to a question that only Tidemark's own requests can ask.
var ErrNotTidemark = errors.New("the brokers do not serve Tidemark's own requests")

// answerTimeout keeps a frozen broker from hiding what the others say.
const answerTimeout = 5 * time.Second

// insightOptions let a client send the private requests.
func insightOptions() []kgo.Opt {
	versions := kversion.Stable()
	for _, key := range insight.Keys() {
		versions.SetMaxKeyVersion(key, 0)
	}
	return []kgo.Opt{kgo.MaxVersions(versions), kgo.SoftwareNameAndVersion(insight.Software, "1")}
}

// ask puts a question to one broker.
func ask[Q insight.Question[A], A any](ctx context.Context, c *Client, broker int32, question Q) (answer A, _ error) {
	request := &insight.Request[Q, A]{Question: question}
	greeting := kmsg.NewPtrApiVersionsRequest()
	greeting.ClientSoftwareName, greeting.ClientSoftwareVersion = insight.Software, "1"
	served, err := greeting.RequestWith(ctx, c.kafka.Broker(int(broker)))
	if err != nil {
		return answer, err
	}
	if !slices.ContainsFunc(served.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool { return api.ApiKey == request.Key() }) {
		return answer, ErrNotTidemark
	}
	response, err := c.kafka.Broker(int(broker)).Request(ctx, request)
	if err != nil {
		return answer, err
	}
	return response.(*insight.Response[Q, A]).Answer, nil
}

// askAll puts a question to every live broker. It gives the answers that came, and why the others did not.
func askAll[Q insight.Question[A], A any](ctx context.Context, c *Client, timeout time.Duration, question Q) (map[int32]A, error) {
	cluster, err := c.DescribeCluster(ctx, false)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answers, failures := make([]A, len(cluster.Brokers)), make([]error, len(cluster.Brokers))
	var asking sync.WaitGroup
	for i, broker := range cluster.Brokers {
		asking.Go(func() { answers[i], failures[i] = ask(ctx, c, broker.ID, question) })
	}
	asking.Wait()
	byBroker := map[int32]A{}
	for i, broker := range cluster.Brokers {
		if failures[i] == nil {
			byBroker[broker.ID] = answers[i]
		} else if err == nil {
			err = fmt.Errorf("broker %d: %w", broker.ID, failures[i])
		}
	}
	return byBroker, err
}
