package group

import (
	"testing"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func (h *harness) stageAs(producerID int64, memberID string, generation int32, offsets ...PartitionOffset) error {
	return h.Commit(h.now, &Commit{
		Group: testGroup, Identity: Identity{MemberID: memberID}, Generation: generation, RetentionMs: -1,
		Offsets: offsets, StagedBy: &Producer{ID: producerID},
	})
}

func (h *harness) stage(producerID, offset int64) {
	h.t.Helper()
	h.wantError(h.stageAs(producerID, "", -1, offsetAt("orders", 0, offset)), nil)
}

// stable gives the code and offset that a reader who requires stability gets.
func (h *harness) stable(partition int32) (kafka.ErrorCode, int64) {
	fetch := Fetch{Group: testGroup, RequireStable: true, Offsets: []PartitionOffset{offsetAt("orders", partition, 0)}}
	h.wantError(h.Fetch(&fetch), nil)
	return fetch.Offsets[0].Code, fetch.Offsets[0].Offset.Offset
}

func (h *harness) wantStable(partition int32, code kafka.ErrorCode, offset int64) {
	h.t.Helper()
	if gotCode, got := h.stable(partition); gotCode != code || got != offset {
		h.t.Fatalf("partition %d has %v and offset %d, want %v and %d", partition, gotCode, got, code, offset)
	}
}

func TestStagedOffsetsAreUnstableUntilTheLastMarker(t *testing.T) {
	h := newHarness(t)
	h.wantError(h.commit("", -1, offsetAt("orders", 0, 1), offsetAt("orders", 1, 1)), nil)
	h.stage(7, 2)
	h.stage(8, 3)
	h.wantEqual(h.committed(), map[string]int64{"orders-0": 1, "orders-1": 1})
	h.wantStable(0, kafka.UnstableOffsetCommit, kafka.NoOffset)
	h.wantStable(1, kafka.None, 1)

	h.ApplyMarker(8, true)
	h.wantEqual(h.committed()["orders-0"], int64(3))
	h.wantStable(0, kafka.UnstableOffsetCommit, kafka.NoOffset)
	h.ApplyMarker(7, true)
	h.wantStable(0, kafka.None, 3)
}

func TestDeletionsDropStagedOffsets(t *testing.T) {
	for name, remove := range map[string]func(*harness){
		"of the group": func(h *harness) { h.wantError(h.Delete(h.now, testGroup), nil) },
		"of the offset": func(h *harness) {
			h.wantError(h.DeleteOffsets(h.now, testGroup, []PartitionOffset{offsetAt("orders", 0, 0)}), nil)
		},
		"of the topic": func(h *harness) {
			h.DeleteStaleOffsets(h.now) // finds nothing, and must remember what is staged
			h.createTopic("orders", 3)
			h.TopicsDeleted(h.now, []string{"orders"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			h.stage(7, 2)
			remove(h)
			h.wantStable(0, kafka.None, kafka.NoOffset)
			h.ApplyMarker(7, true)
			h.wantStable(0, kafka.None, kafka.NoOffset)
		})
	}
}

func TestExpirySparesAPartitionWithAStagedOffset(t *testing.T) {
	h := newHarness(t, func(s *Settings) { s.OffsetsRetention, s.RetentionCheckInterval = time.Hour, time.Minute })
	h.wantError(h.commit("", -1, offsetAt("orders", 0, 1), offsetAt("orders", 1, 1)), nil)
	h.stage(7, 2)
	h.pass(2 * time.Hour)
	h.wantEqual(h.committed(), map[string]int64{"orders-0": 1})
	h.ApplyMarker(7, false)
	h.pass(time.Minute)
	h.wantGroup(Dead, 0)
}

func TestATransactionChecksTheMemberOnlyIfItNamesOne(t *testing.T) {
	h := newHarness(t)
	leader := h.reply(h.join(""), nil).MemberID
	h.wantGroup(CompletingRebalance, 1)
	h.wantError(h.stageAs(7, "", -1, offsetAt("orders", 0, 1)), nil)
	h.wantError(h.stageAs(7, leader, 1, offsetAt("orders", 0, 1)), nil)
	h.wantError(h.stageAs(7, leader, 2, offsetAt("orders", 0, 1)), kafka.IllegalGeneration)
	h.wantError(h.stageAs(7, "stranger", 1, offsetAt("orders", 0, 1)), kafka.UnknownMemberID)
}
