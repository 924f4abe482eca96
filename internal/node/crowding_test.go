package node_test

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// uploadSlowly sends part of a large Produce, just fast enough not to be taken
// for stalled, until stop is closed.
func (m *machine) uploadSlowly(stop <-chan struct{}) {
	socket, err := m.network.Host("client").Dial(m.t.Context(), m.name+":9092")
	if err != nil {
		m.t.Error(err)
		return
	}
	defer socket.Close()
	header := binary.BigEndian.AppendUint32(nil, 7<<20)
	header = binary.BigEndian.AppendUint32(header, uint32(kmsg.Produce)<<16|7)
	for part := slices.Concat(header, make([]byte, 2<<20)); ; part = make([]byte, 16<<10) {
		if _, err := socket.Write(part); err != nil {
			return
		}
		select {
		case <-stop:
			return
		case <-time.After(500 * time.Millisecond):
		}
	}
}

func TestFollowersCatchUpWhileClientsHoldTheLeadersMemory(t *testing.T) {
	inCluster(t, func(c *cluster) {
		nodes := c.three(combined, threeVoters, "queued.max.request.bytes=1048576")
		leader, follower := nodes[0], nodes[1]
		leader.mustCreate("t", 150, 3)
		stop := make(chan struct{})
		defer close(stop)
		go leader.uploadSlowly(stop)
		go leader.uploadSlowly(stop)

		follower.stop()
		startAll(follower)
		follower.awaitFullISRs()
	})
}
