package txnlink

import (
	"context"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Allocator durably reserves a block of ids for this process.
type Allocator interface {
	AllocateProducerIDs(ctx context.Context) (first int64, count int32, err error)
}

// ProducerIDs hands out producer ids. It is safe for concurrent use. What is
// left of a block is lost with the process.
type ProducerIDs struct {
	allocator Allocator
	// block is taken by one caller at a time. Unlike a mutex, it can be waited for with a deadline.
	block chan block
}

type block struct{ next, end int64 }

// NewProducerIDs returns a source that asks for its first block when it is first used.
func NewProducerIDs(allocator Allocator) *ProducerIDs {
	p := &ProducerIDs{allocator: allocator, block: make(chan block, 1)}
	p.block <- block{}
	return p
}

// Next returns a new producer id. If it cannot get one before ctx ends, it
// fails with kafka.CoordinatorLoadInProgress, which makes clients ask again.
func (p *ProducerIDs) Next(ctx context.Context) (int64, error) {
	var b block
	select {
	case b = <-p.block:
		defer func() { p.block <- b }()
	case <-ctx.Done():
		return kafka.NoProducerID, unavailable(ctx.Err())
	}
	if b.next == b.end {
		first, count, err := p.allocator.AllocateProducerIDs(ctx)
		if err != nil {
			return kafka.NoProducerID, unavailable(err)
		}
		b = block{first, first + int64(count)}
	}
	b.next++
	return b.next - 1, nil
}

func unavailable(cause error) error {
	return kafka.CoordinatorLoadInProgress.Errorf("No producer ids are at hand: %v", cause)
}
