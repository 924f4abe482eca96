// Package wire puts frames and headers around kmsg's messages, and codes by
// hand the two that carry records, Produce and Fetch, and our own ReportLogs.
//
// It reads leniently (unknown tags and spare bytes pass) and writes exactly.
// Decoding never copies record bytes, and never allocates for a count that the
// input only claims.
package wire

import (
	"fmt"
	"math"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// SizeBytes is the length of the size that opens every frame and does not count itself.
const SizeBytes = 4

// RequestHeader is what precedes a request's body.
type RequestHeader struct {
	Key, Version  int16
	CorrelationID int32
	ClientID      string // empty if null
}

// Decode reads the header from a frame without its size, and returns the body.
// It allocates only if the client id differs from the one that h holds.
//
// Keys that Kafka does not define have the flexible header. An ApiVersions
// request of an unknown version gets no body, as its layout is unknown too.
func (h *RequestHeader) Decode(frame []byte) (body []byte, err error) {
	in := reader{rest: frame}
	h.Key, h.Version, h.CorrelationID = in.int16(), in.int16(), in.int32()
	if id := in.nullableString(); in.err == nil && string(id) != h.ClientID {
		h.ClientID = string(id)
	}
	if h.Key == int16(kmsg.ApiVersions) && h.Version > new(kmsg.ApiVersionsRequest).MaxVersion() {
		in.rest = nil
	} else {
		in.flexible = h.Key < 0 || h.Key > kmsg.MaxKey || h.Version >= firstFlexibleVersions()[h.Key]
		in.skipTags()
	}
	if in.err != nil {
		return nil, fmt.Errorf("request header: %w", in.err)
	}
	return in.rest, nil
}

// firstFlexibleVersions is a table by key, since asking kmsg allocates a request.
var firstFlexibleVersions = sync.OnceValue(func() *[kmsg.MaxKey + 1]int16 {
	var first [kmsg.MaxKey + 1]int16
	for key := range first {
		request := kmsg.RequestForKey(int16(key))
		if request == nil {
			continue
		}
		first[key] = math.MaxInt16
		for version := request.MaxVersion(); version >= 0; version-- {
			if request.SetVersion(version); request.IsFlexible() {
				first[key] = version
			}
		}
	}
	return &first
})
