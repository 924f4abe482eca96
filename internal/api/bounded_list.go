package api

import (
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/server"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// maxListed bounds the topics or resources that one request names. With names
// of a usual length the frame's cap binds first. But an entry can be a single
// byte, and its answer takes hundreds in memory.
const maxListed = 100_000

// boundedList guards a request whose body starts with its list. A list that is
// too long costs the connection, as a frame does, and is never decoded.
func boundedList(serve serveFunc) serveFunc {
	return func(a *API, c call, raw *server.Request, out *wire.Response) (server.Later, error) {
		if listed := leadingListLength(raw); listed > maxListed {
			return nil, fmt.Errorf("%s request lists %d entries, and the limit is %d", kmsg.NameForKey(raw.Key), listed, maxListed)
		}
		return serve(a, c, raw, out)
	}
}

// leadingListLength is not positive for a null list, or a length that is cut short.
func leadingListLength(raw *server.Request) int64 {
	request := kmsg.RequestForKey(raw.Key)
	request.SetVersion(raw.Version)
	switch {
	case request.IsFlexible():
		lengthPlusOne, _ := binary.Uvarint(raw.Body)
		return int64(lengthPlusOne) - 1
	case len(raw.Body) >= 4:
		return int64(int32(binary.BigEndian.Uint32(raw.Body)))
	}
	return 0
}
