package wire

import (
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// throttling is what it takes to set the throttle time of a frame that is
// already encoded, as a fetch's quota goes by the size of its answer.
type throttling struct {
	// message is what Encode was given. A frame that was coded by hand has
	// throttleAt instead, the place of the field in the buffer.
	message    kmsg.Response
	throttleAt int
	pause      time.Duration
}

// Throttle tells the client to pause, in the current frame if there is one and
// it has a field for that. It comes after the frame is encoded.
func (r *Response) Throttle(pause time.Duration) {
	ms := int32(pause.Milliseconds())
	if message, ok := r.message.(kmsg.SetThrottleResponse); ok {
		message.SetThrottle(ms)
		r.Encode(r.message)
	} else if r.throttleAt > 0 {
		binary.BigEndian.PutUint32(r.out.buf[r.throttleAt:], uint32(ms))
	}
	r.pause = pause
}

// EndThrottle returns the pause that the current frame was given, or 0, and
// lets go of the message, which the frame may outlive by far.
func (r *Response) EndThrottle() time.Duration {
	pause := r.pause
	r.throttling = throttling{}
	return pause
}

// throttleTime writes the field as 0.
func (r *Response) throttleTime() {
	r.throttleAt = len(r.out.buf)
	r.out.int32(0)
}
