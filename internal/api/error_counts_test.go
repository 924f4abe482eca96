package api

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestCountingErrorsAllocatesNothing(t *testing.T) {
	var counts errorCounts
	response := &kmsg.OffsetCommitResponse{Topics: []kmsg.OffsetCommitResponseTopic{
		{Partitions: []kmsg.OffsetCommitResponseTopicPartition{{}, {ErrorCode: 3}, {ErrorCode: 3}, {ErrorCode: -1}}},
	}}
	counts.addAll(response)
	if known, unknown := counts.byCode[3].Load(), counts.byCode[0].Load(); known != 2 || unknown != 1 {
		t.Errorf("counted %d and %d errors, want 2 and 1", known, unknown)
	}
	if allocations := testing.AllocsPerRun(10, func() { counts.addAll(response) }); allocations > 0 {
		t.Errorf("counting allocates %v times", allocations)
	}
}

func TestErrorsAreCountedWithAndWithoutReflection(t *testing.T) {
	for _, response := range []kmsg.Response{
		&kmsg.HeartbeatResponse{ErrorCode: 27},
		&kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: 27},
		&kmsg.LeaveGroupResponse{Members: []kmsg.LeaveGroupResponseMember{{}, {ErrorCode: 27}}},
	} {
		var counts errorCounts
		counts.addAll(response)
		if got := counts.byCode[27].Load(); got != 1 {
			t.Errorf("counted %d errors in a %T, want 1", got, response)
		}
		if allocations := testing.AllocsPerRun(10, func() { counts.addAll(response) }); allocations > 0 {
			t.Errorf("counting in a %T allocates %v times", response, allocations)
		}
	}
}
