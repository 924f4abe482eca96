package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	crowdTopics             = 100
	crowdPartitionsPerTopic = 100
	crowdCommitters         = 16
)

func scrapeSuite() suite {
	const subject = "Scrape of 10,000 partitions and 10,000 lagging groups"
	return suite{name: "scrape", tidemarkOnly: true, rounds: 1, workloads: []workload{{
		name: "scrape", ownNode: true, run: scrapeCrowd,
		figures: []figure{
			{subject, "ms, the first", lower, 0, 0}, {subject, "ms, the slowest of the next five", lower, 0, 0},
			{subject, "CPU ms, their mean", lower, 0, 0}, {subject, "series", lower, 0, 0},
		},
	}}}
}

// A crowd is many topics, and as many groups as they have partitions. Each
// partition has two records, of which its group has committed one.
type crowd struct{ topics, groups []string }

// populate makes a crowd on the round's running nodes: at full scale, 10,000 partitions and 10,000 groups.
func populate(ctx context.Context, r *round) (crowd, error) {
	defer r.closeClients()
	client, err := r.client()
	if err != nil {
		return crowd{}, err
	}
	var c crowd
	for i := range r.scaled(crowdTopics) {
		topic := fmt.Sprintf("%s-%03d", r.topic, i)
		if _, err := kadm.NewClient(client).CreateTopic(ctx, crowdPartitionsPerTopic, int16(len(r.nodes)), nil, topic); err != nil {
			return crowd{}, err
		}
		var records []*kgo.Record
		for partition := range int32(crowdPartitionsPerTopic) {
			c.groups = append(c.groups, fmt.Sprintf("group-%05d", len(c.groups)))
			records = append(records, &kgo.Record{Topic: topic, Partition: partition}, &kgo.Record{Topic: topic, Partition: partition})
		}
		if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return crowd{}, err
		}
		c.topics = append(c.topics, topic)
	}
	committers, ctx := errgroup.WithContext(ctx)
	committers.SetLimit(crowdCommitters)
	for i, group := range c.groups {
		committers.Go(func() error {
			var offsets kadm.Offsets
			offsets.AddOffset(c.topics[i/crowdPartitionsPerTopic], int32(i%crowdPartitionsPerTopic), 1, -1)
			return kadm.NewClient(client).CommitAllOffsets(ctx, group, offsets)
		})
	}
	return c, committers.Wait()
}

func scrapeCrowd(ctx context.Context, r *round) ([]float64, error) {
	if err := r.nodes[0].Restart(); err != nil {
		return nil, err
	}
	c, err := populate(ctx, r)
	if err != nil {
		return nil, err
	}
	// The first scrape reads every partition's log for a time.
	const later = 5
	var first, slowest, cpu time.Duration
	var page []byte
	for i := range 1 + later {
		took, err := r.measure(func() (err error) {
			page, err = download(ctx, "http://"+r.nodes[0].HTTPAddr+"/metrics")
			return err
		})
		switch {
		case err != nil:
			return nil, err
		case i == 0:
			first = took.elapsed
		default:
			slowest, cpu = max(slowest, took.elapsed), cpu+took.cpu
		}
	}
	for _, name := range []string{"group_partition_lag_records", "group_partition_lag_seconds", "group_lag_records", "partition_high_watermark"} {
		if got := bytes.Count(page, []byte("\ntidemark_"+name+"{")); got < len(c.groups) {
			return nil, fmt.Errorf("the scrape has %d series of %s, want %d", got, name, len(c.groups))
		}
	}
	series := bytes.Count(page, []byte("\n")) - bytes.Count(page, []byte("\n#")) - 1
	return []float64{1000 * first.Seconds(), 1000 * slowest.Seconds(), 1000 * cpu.Seconds() / later, float64(series)}, nil
}

// download asks for gzip, as Prometheus does.
func download(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s got %s: %.200s", url, response.Status, page)
	}
	return page, err
}
