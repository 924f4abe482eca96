package peer

import (
	"bytes"
	"testing"
	"testing/iotest"

	"github.com/tidemark-broker/tidemark/internal/wire"
)

// A frame is what was sent, and its buffer is bounded by what arrived, whatever size it claims.
func FuzzResponseFrame(f *testing.F) {
	f.Add([]byte{0, 0, 0, 9, 0, 0, 0, 1, 1, 7, 1, 'x', 'y'})
	f.Add(append([]byte{0, 0xff, 0, 0}, make([]byte, 600)...))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var in frameReader
		frame, err := in.read(iotest.HalfReader(bytes.NewReader(stream)), defaultMaxResponseBytes)
		if len(in.buffer) > max(firstBufferBytes, growthFactor*len(stream)) {
			t.Fatalf("%d bytes took a buffer of %d", len(stream), len(in.buffer))
		}
		if err != nil {
			return
		}
		if !bytes.HasPrefix(stream[wire.SizeBytes:], frame) {
			t.Fatalf("got the frame %x", frame)
		}
		if body, err := skipTags(frame[correlationBytes:]); err == nil && !bytes.HasSuffix(frame, body) {
			t.Errorf("got the body %x of the frame %x", body, frame)
		}
	})
}
