package record

import (
	"sync"
	"weak"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// pool lends out a fixed number of values, first come first served. It makes
// them on demand, and reuses the last one returned, so a quiet node has few.
//
// Unlike a sync.Pool it bounds how many exist, and that is what bounds memory.
type pool[T any] struct {
	lent   chan struct{} // one element for each value that is out
	closed <-chan struct{}
	pinned bool // keep idle values from the garbage collector

	mu   sync.Mutex
	idle []idleValue[T]
}

type idleValue[T any] struct {
	value weak.Pointer[T]
	pin   *T
}

// get waits for a value, which is zero if it is new.
func (p *pool[T]) get() (*T, error) {
	select {
	case p.lent <- struct{}{}:
	default:
		select {
		case p.lent <- struct{}{}:
		case <-p.closed:
			return nil, kafka.RequestTimedOut.Errorf("the broker is stopping")
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 {
		last := p.idle[len(p.idle)-1]
		p.idle = p.idle[:len(p.idle)-1]
		if last.pin != nil {
			return last.pin, nil
		}
		if value := last.value.Value(); value != nil {
			return value, nil
		}
	}
	return new(T), nil
}

func (p *pool[T]) put(value *T) {
	entry := idleValue[T]{pin: value}
	if !p.pinned {
		entry = idleValue[T]{value: weak.Make(value)}
	}
	p.mu.Lock()
	p.idle = append(p.idle, entry)
	p.mu.Unlock()
	<-p.lent
}
