package node_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The limits are those that docs/scale.md states.
func TestARequestIsRefusedByItsSizeBeforeItIsRead(t *testing.T) {
	for limit, keys := range map[int][]kmsg.Key{
		100 << 20: {kmsg.Produce},
		4 << 20:   {kmsg.JoinGroup, kmsg.SyncGroup, kmsg.ConsumerGroupHeartbeat, kmsg.OffsetCommit, kmsg.TxnOffsetCommit},
		2 << 20:   {kmsg.Fetch, kmsg.Metadata, kmsg.ListOffsets, kmsg.OffsetFetch, kmsg.CreateTopics},
		512 << 10: {kmsg.FindCoordinator, kmsg.DescribeGroups, kmsg.ConsumerGroupDescribe, kmsg.DeleteGroups, kmsg.DescribeTransactions},
		128 << 10: {kmsg.ApiVersions, kmsg.Heartbeat, kmsg.EndTxn, kmsg.ListGroups},
	} {
		inCluster(t, func(c *cluster) {
			m := c.sole()
			for _, key := range keys {
				if m.closesOnClaim(key, limit) || !m.closesOnClaim(key, limit+1) {
					t.Errorf("the limit of %s is not %d bytes", key.Name(), limit)
				}
			}
			refusals := c.logged("oversized").All()
			if len(refusals) != len(keys) {
				t.Errorf("%d refusals of %d are logged", len(refusals), len(keys))
			}
			for _, line := range refusals {
				c.mustMention(fmt.Sprint(line.ContextMap()["cause"]), fmt.Sprint(limit+1), fmt.Sprint(limit))
			}
		})
	}
}

// closesOnClaim sends only the size, key and version of a request.
func (m *machine) closesOnClaim(key kmsg.Key, size int) bool {
	conn, err := m.network.Host("client").Dial(m.t.Context(), m.name+":9092")
	m.must(err)
	defer conn.Close()
	start := binary.BigEndian.AppendUint32(nil, uint32(size))
	start = binary.BigEndian.AppendUint16(start, uint16(key))
	_, err = conn.Write(binary.BigEndian.AppendUint16(start, uint16(min(4, key.Request().MaxVersion()))))
	m.must(errors.Join(err, conn.SetReadDeadline(time.Now().Add(time.Millisecond))))
	_, err = io.ReadFull(conn, make([]byte, 1))
	return !errors.Is(err, os.ErrDeadlineExceeded)
}
