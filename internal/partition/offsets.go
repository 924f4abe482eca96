package partition

import (
	"slices"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// The timestamps that ask ListOffsets for something other than a time.
const (
	LatestOffset          = -1
	EarliestOffset        = -2
	MaxTimestampOffset    = -3
	EarliestLocalOffset   = -4
	LatestTieredOffset    = -5
	EarliestPendingUpload = -6
)

// FindOffset answers one partition of a ListOffsets request. When nothing
// matches, every field of the result is -1.
func (v View) FindOffset(timestamp int64, isolation kafka.Isolation) (commitlog.Found, error) {
	visible := v.HighWatermark()
	if isolation == kafka.ReadCommitted {
		visible = v.lastStable
	}
	none := commitlog.Found{Offset: kafka.NoOffset, Timestamp: kafka.NoTimestamp, LeaderEpoch: kafka.NoEpoch}
	// Until then the last leader may have shown clients a higher mark than ours.
	caughtUp := v.HighWatermark() >= v.epochStart

	var (
		found   commitlog.Found
		matched bool
		err     error
	)
	switch timestamp {
	case EarliestOffset, EarliestLocalOffset:
		start := v.StartOffset()
		return commitlog.Found{Offset: start, Timestamp: kafka.NoTimestamp, LeaderEpoch: v.log.EpochAt(start)}, nil
	case LatestOffset:
		if !caughtUp {
			return none, kafka.OffsetNotAvailable
		}
		return commitlog.Found{Offset: visible, Timestamp: kafka.NoTimestamp, LeaderEpoch: v.LeaderEpoch}, nil
	case LatestTieredOffset, EarliestPendingUpload:
		return none, nil
	case MaxTimestampOffset:
		found, matched, err = v.log.FindMaxTimestamp()
		if err == nil && !matched {
			// No record has a time, so they all tie.
			start := v.StartOffset()
			found, matched = commitlog.Found{Offset: start, Timestamp: kafka.NoTimestamp, LeaderEpoch: v.log.EpochAt(start)}, true
		}
	default:
		found, matched, err = v.log.FindTimestamp(timestamp)
	}
	switch {
	case err != nil:
		return none, err
	case matched && found.Offset < visible:
		return found, nil
	case !caughtUp:
		return none, kafka.OffsetNotAvailable
	}
	return none, nil
}

// OffsetsBefore answers version 0 of ListOffsets, which knows only segment
// boundaries: the offsets at which a reader misses nothing from timestamp on,
// highest first.
func (v View) OffsetsBefore(timestamp int64) ([]int64, error) {
	found, err := v.FindOffset(timestamp, kafka.ReadUncommitted)
	if err != nil {
		return nil, err
	}
	last := found.Offset
	if last == kafka.NoOffset {
		last = v.HighWatermark()
	}
	offsets := []int64{v.StartOffset()}
	for _, boundary := range append(v.log.SegmentOffsets(), v.HighWatermark()) {
		if boundary > offsets[len(offsets)-1] && boundary <= last {
			offsets = append(offsets, boundary)
		}
	}
	slices.Reverse(offsets)
	return offsets, nil
}
