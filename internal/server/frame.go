package server

import (
	"encoding/binary"

	"github.com/tidemark-broker/tidemark/internal/wire"
)

const (
	// admitBytes is a frame's size, key and version.
	admitBytes = wire.SizeBytes + 4
	// minFrameBytes is a header with a null client id.
	minFrameBytes = 10

	// maxOrdinaryBytes is the most that a request may cost, read and decoded,
	// without counting as heavy.
	maxOrdinaryBytes = 8 << 20
	// freeDecodingBytes is the decoding cost up to which the budget is not asked.
	freeDecodingBytes = 128 << 10
	// A large frame is charged ahead of what has arrived by this factor, up to
	// this many bytes.
	chargeAheadFactor, maxChargeAhead = 3, 1 << 20
	// progressBytes is how much of a large frame counts as a sign of life, so
	// that a trickle does not.
	progressBytes = 16 << 10
)

// frame is the request that is being read or handled. The zero value is none.
type frame struct {
	size         int
	key, version int16
	policy       Policy
	// decodingBytes is the memory that Handle may take.
	decodingBytes int64
	// turns is the semaphore in which a Lengthy request has its place.
	turns chan struct{}

	// Only a frame that outgrows the read buffer has a region.
	region   *region
	received int
	charged  int // how much of the region the budget covers
}

// nextFrame returns a whole frame without its size, valid until dropFrame.
// After errWouldBlock it carries on where it stopped.
func (c *connection) nextFrame() ([]byte, error) {
	if c.frame.size == 0 {
		if err := c.beginFrame(); err != nil {
			return nil, err
		}
	}
	if c.frame.region == nil {
		size := c.frame.size
		if err := c.require(min(size, readBufferBytes)); err != nil {
			return nil, err
		}
		if size <= readBufferBytes {
			return c.input.take(size), nil
		}
		if err := c.moveToRegion(); err != nil {
			return nil, err
		}
	}
	return c.fillRegion()
}

// beginFrame judges a frame by its first bytes, and waits for its turn. That
// wait comes before any charge, so no memory is held for a pending answer.
func (c *connection) beginFrame() error {
	if err := c.require(wire.SizeBytes); err != nil {
		return err
	}
	if c.sasl != nil && c.sasl.bare {
		return c.beginBareFrame()
	}
	size, err := c.frameSize(c.input.unread[:wire.SizeBytes])
	if err != nil {
		return err
	}
	if err := c.require(admitBytes); err != nil {
		return err
	}
	first := c.input.unread[wire.SizeBytes:]
	key, version := int16(binary.BigEndian.Uint16(first)), int16(binary.BigEndian.Uint16(first[2:]))
	policy, err := c.callAdmit(key, version)
	if err != nil {
		return requestFailure(err, reasonNotServed, key, version)
	}
	if policy.MaxBytes > 0 && size > policy.MaxBytes {
		tooLarge := reasonOversized.errorf("a frame of %d bytes is above this request's limit of %d", size, policy.MaxBytes)
		return requestFailure(tooLarge, reasonOversized, key, version)
	}
	c.input.take(wire.SizeBytes)
	c.frame = frame{size: size, key: key, version: version, policy: policy, decodingBytes: int64(size) * int64(policy.Amplification)}
	if err := c.awaitTurn(policy); err != nil {
		return err
	}
	return c.awaitUnmuted()
}

func (c *connection) frameSize(prefix []byte) (int, error) {
	if !c.proven {
		if err := foreignProtocol(prefix); err != nil {
			return 0, err
		}
	}
	size, limit := int(int32(binary.BigEndian.Uint32(prefix))), c.server.options.MaxRequestBytes
	switch {
	case size < minFrameBytes:
		return 0, reasonMalformed.errorf("a frame of %d bytes cannot hold a request header", size)
	case size > limit:
		return 0, reasonOversized.errorf("a frame of %d bytes is above socket.request.max.bytes=%d", size, limit)
	}
	return size, nil
}

// moveToRegion carries a frame that has filled the read buffer over to memory
// that can hold all of it.
func (c *connection) moveToRegion() (err error) {
	f := &c.frame
	f.received = len(c.input.unread)
	if err := c.chargeAhead(); err != nil {
		return err
	}
	if f.region = c.usedRegion(); f.region == nil {
		if f.region, err = mapRegion(f.size); err != nil {
			return reasonNoMemory.errorf("map %d bytes: %w", f.size, err)
		}
	}
	copy(f.region.bytes, c.input.take(f.received))
	c.releaseReadBuffer()
	return nil
}

// usedRegion takes a region from the pool, if the budget has room for the pages that it already holds.
func (c *connection) usedRegion() *region {
	f := &c.frame
	used := c.server.regions.get(f.size)
	if used == nil || used.touched <= f.charged {
		return used
	}
	if !c.claim.tryAcquire(int64(used.touched - f.charged)) {
		c.server.regions.put(used)
		return nil
	}
	f.charged = used.touched
	return used
}

func (c *connection) fillRegion() ([]byte, error) {
	f := &c.frame
	for f.received < f.size {
		if f.received == f.charged {
			if err := c.chargeAhead(); err != nil {
				return nil, err
			}
		}
		n, err := c.read(f.region.bytes[f.received:min(f.charged, f.size)])
		if err != nil {
			return nil, err
		}
		if (f.received+n)/progressBytes > f.received/progressBytes {
			c.noteProgress()
		}
		f.received += n
	}
	return f.region.bytes[:f.size:f.size], nil
}

// chargeAhead pays for the next part of a large frame.
func (c *connection) chargeAhead() error {
	f := &c.frame
	target := f.received + min(f.size-f.received, chargeAheadFactor*f.received, maxChargeAhead)
	if err := c.charge(int64(target - f.charged)); err != nil {
		return err
	}
	f.charged = target
	return nil
}

func (c *connection) chargeDecoding() error {
	f := &c.frame
	if f.policy.DecodingBytes != nil {
		f.decodingBytes = int64(f.policy.DecodingBytes(f.version, c.request.Body))
	}
	if f.decodingBytes > freeDecodingBytes {
		return c.charge(f.decodingBytes)
	}
	return nil
}

// charge takes memory for the frame from its budget, and waits if it must.
func (c *connection) charge(bytes int64) error {
	if c.options.Unbudgeted {
		return nil
	}
	// Writing can block, so it is over before any memory is held.
	c.flush()
	if c.claim.budget.Load() == nil {
		budget := &c.server.ordinary
		if c.client.Peer {
			budget = &c.server.peers
		} else if int64(c.frame.size)+c.frame.decodingBytes > maxOrdinaryBytes {
			budget = &c.server.heavy
		}
		c.claim.open(budget, c.proven)
	}
	err := c.claim.acquire(c.ctx, bytes, stallTimeout)
	c.noteProgress()
	switch {
	case err == nil:
		return nil
	case c.ctx.Err() != nil:
		return c.interrupted()
	}
	return requestFailure(err, reasonNoMemory, c.frame.key, c.frame.version)
}

// dropFrame gives back whatever the frame holds.
func (c *connection) dropFrame() {
	if region := c.frame.region; region != nil {
		region.touched = max(region.touched, c.frame.received)
		c.server.regions.put(region)
	}
	if c.frame.turns != nil {
		<-c.frame.turns
	}
	c.claim.release()
	c.frame, c.request.Body = frame{}, nil
}
