package coordinator

import (
	"encoding/hex"
	"maps"
	"os"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// The file is the segment of __consumer_offsets that Kafka 4.4 wrote
// for these groups, which committed to partition 0 of the topic "orders".
func TestAPartitionThatKafkaWroteIsServed(t *testing.T) {
	want := map[string]int64{
		"classic":       1, // It is stable.
		"kip-848":       2, // It has a member of that protocol.
		"converted":     3, // It was classic and emptied, until a KIP-848 member joined.
		"committed":     4, // This was sent in a transaction.
		"aborted":       5, // A later offset was sent in a transaction that aborted.
		"own-retention": 6, // OffsetCommit v4 gave this a retention time.
		// A group named "deleted" was deleted.
	}
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, kafka.Uncompressed)
		h.leadOn("testdata/kafka-4.4.0.segment", "291b2cfd479d4d948babbd5c5f765409")
		if got := h.everyGroupsOffset(); !maps.Equal(got, want) {
			t.Errorf("the offsets are %v, want %v", got, want)
		}
		if got, _ := h.Describe(t.Context(), []string{"classic", "converted"}); got[0].Phase != group.Stable || got[1].Phase != group.Dead {
			t.Errorf("the classic groups are %+v", got)
		}
		got, _ := h.DescribeConsumerGroups(t.Context(), []string{"kip-848", "converted"})
		for _, g := range got {
			if len(g.Members) != 1 || g.Members[0].Classic != nil || !slices.Equal(g.Members[0].Topics, []string{"orders"}) {
				t.Errorf("a consumer group is %+v", g)
			}
		}
		if h.lines.Len() > 0 {
			t.Errorf("the log has %v", h.lines.All())
		}
	})
}

// leadOn loads a segment file, in an image that gives "orders" the id in its records.
func (h *harness) leadOn(path, topicID string) {
	data, err := os.ReadFile(path)
	h.want(err, nil)
	for len(data) > 0 {
		var batch record.Batch
		batch, data, err = record.Next(data)
		h.want(err, nil)
		h.log.batches = append(h.log.batches, batch)
	}
	var id kafka.UUID
	_, err = hex.Decode(id[:], []byte(topicID))
	h.want(err, nil)
	h.lead(&metadata.DeleteTopic{ID: h.image.Topic("orders").ID}, &metadata.CreateTopic{ID: id, Name: "orders"}, &metadata.SetPartition{TopicID: id})
}

func (h *harness) everyGroupsOffset() map[string]int64 {
	groups, err := h.List(h.t.Context())
	h.want(err, nil)
	offsets := map[string]int64{}
	for _, g := range groups {
		fetches := []group.Fetch{{Group: g.ID, Offsets: commitOf("orders", 0).Offsets}}
		h.want(h.Fetch(h.t.Context(), fetches)[0], nil)
		offsets[g.ID] = fetches[0].Offsets[0].Offset.Offset
	}
	return offsets
}
