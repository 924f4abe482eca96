package server

import (
	"math/bits"
	"sync"

	"golang.org/x/sys/unix"
)

// Regions of up to 1<<maxPooledClass bytes come in powers of two, and are reused.
const maxPooledClass = 23

// region is the memory of one large frame, mapped outside Go's heap. A page
// costs nothing until bytes arrive in it, so a frame is never grown or copied,
// and a mere claim takes only addresses. Nor does the garbage collector double
// it, or keep it after it is given back.
type region struct {
	bytes []byte
	// touched is how much of it has ever been written, and so is resident.
	touched int
}

// mapRegion returns a new region of at least size bytes.
func mapRegion(size int) (*region, error) {
	if class := sizeClass(size); class <= maxPooledClass {
		size = 1 << class
	}
	bytes, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, err
	}
	avoidHugePages(bytes)
	return &region{bytes: bytes}, nil
}

// regionPool keeps used regions, whose pages need not be faulted in again.
type regionPool struct {
	maxIdleBytes int

	mu        sync.Mutex
	idle      [maxPooledClass + 1][]*region
	idleBytes int
}

func sizeClass(size int) int { return bits.Len(uint(size - 1)) }

// get returns a used region of at least size bytes, or nil.
func (p *regionPool) get(size int) *region {
	if class := sizeClass(size); class <= maxPooledClass {
		return p.pop(class)
	}
	return nil
}

func (p *regionPool) pop(class int) *region {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.idle[class]
	if len(idle) == 0 {
		return nil
	}
	last := idle[len(idle)-1]
	p.idle[class] = idle[:len(idle)-1]
	p.idleBytes -= last.touched
	return last
}

func (p *regionPool) put(r *region) {
	class := sizeClass(len(r.bytes))
	p.mu.Lock()
	keep := class <= maxPooledClass && p.idleBytes+r.touched <= p.maxIdleBytes
	if keep {
		p.idle[class] = append(p.idle[class], r)
		p.idleBytes += r.touched
	}
	p.mu.Unlock()
	if !keep {
		r.unmap()
	}
}

// trim gives every idle region back to the kernel.
func (p *regionPool) trim() {
	for class := range maxPooledClass + 1 {
		for r := p.pop(class); r != nil; r = p.pop(class) {
			r.unmap()
		}
	}
}

func (r *region) unmap() {
	// This fails only for memory that Mmap did not return.
	_ = unix.Munmap(r.bytes)
}
