//go:build clients

package compat

import (
	"context"
	"fmt"
	"strconv"
	"testing"
)

func TestClientKcat(t *testing.T) {
	testClient(t, kcat{}, features{codecs: allCodecs(), idempotent: true, cooperative: true, static: true})
}

type kcat struct{}

// createTopic relies on auto-creation and the broker's num.partitions: kcat has no admin requests.
func (kcat) createTopic(ctx context.Context, job job) error {
	_, err := execute(ctx, "", "kcat", "-b", job.Broker, "-L", "-t", job.Topic)
	return err
}

func (kcat) produce(ctx context.Context, job job, records []record) error {
	_, err := execute(ctx, keyedLines("", records), "kcat", "-b", job.Broker, "-P", "-t", job.Topic,
		"-K", "\t", "-H", headerKey+"="+headerValue, "-z", job.Codec, "-X", "enable.idempotence=true")
	return err
}

func (kcat) consume(ctx context.Context, job job) ([]record, error) {
	arguments := []string{
		"-b", job.Broker, "-G", job.Group, "-c", strconv.Itoa(job.Count), "-f", `%T\t%p\t%o\t%h\t%k\t%s\n`,
		"-X", "client.id=" + job.ClientID, "-X", "auto.offset.reset=earliest", "-X", "check.crcs=true",
		"-X", fmt.Sprintf("heartbeat.interval.ms=%d", heartbeatInterval.Milliseconds()),
	}
	if job.Cooperative {
		arguments = append(arguments, "-X", "partition.assignment.strategy=cooperative-sticky")
	}
	if job.Instance != "" {
		arguments = append(arguments, "-X", "group.instance.id="+job.Instance)
	}
	output, err := execute(ctx, "", "kcat", append(arguments, job.Topic)...)
	if err != nil {
		return nil, err
	}
	return parseRecords(output)
}
