package admin

import (
	"context"
	"iter"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Production says how to write records.
type Production struct {
	Topic string
	// OneByOne waits for each record before the next, and makes its failure the error of the whole.
	OneByOne bool
	// Failed is told of each record that was not written, unless OneByOne. Calls don't overlap.
	Failed func(*kgo.Record, error)
}

// Produce writes records until they end or give an error, and waits for the outcome of all that it sent.
// Keys go to the partitions that Java's producer would choose.
func (c *Client) Produce(ctx context.Context, how Production, records iter.Seq2[*kgo.Record, error]) error {
	producer, err := c.newClient(append([]kgo.Opt{kgo.DefaultProduceTopic(how.Topic)}, c.settings.producer...)...)
	if err != nil {
		return err
	}
	defer producer.Close()
	// Flush does not wait for the outcome of a record that the client refuses by itself.
	var outcomes sync.WaitGroup
	for record, readErr := range records {
		if err = readErr; err == nil && how.OneByOne {
			err = explained(producer.ProduceSync(ctx, record).FirstErr(), "")
		} else if err == nil {
			outcomes.Add(1)
			producer.Produce(ctx, record, func(record *kgo.Record, err error) {
				defer outcomes.Done()
				if err != nil {
					how.Failed(record, explained(err, ""))
				}
			})
		}
		if err != nil {
			break
		}
	}
	if err := producer.Flush(ctx); err != nil {
		return err
	}
	outcomes.Wait()
	return err
}
