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
