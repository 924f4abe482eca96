package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// ResetKind says where a reset moves a group to.
type ResetKind int8

// The kinds of reset.
const (
	ToEarliest ResetKind = iota
	ToLatest
	ToCurrent // the commit, or the end if there is none
	ToTime    // the first record from Reset.Time on, or the end
	ToOffset  // Reset.Offset
	ToOffsets // Reset.Offsets
	ByShift   // the commit plus Reset.Shift
)

// Reset is a wish to move a group's offsets.
type Reset struct {
	Group      string
	Partitions []TopicPartition
	Kind       ResetKind
	Time       time.Time
	Offset     int64
	Offsets    map[TopicPartition]int64
	Shift      int64
}

// Move is where a reset takes one partition.
type Move struct {
	TopicPartition
	From int64 // the commit, or NoOffset
	To   int64
	// Wanted differs from To if it lies outside the log. It is NoOffset if no record is as late as the time.
	Wanted int64
}

// ActiveGroupError refuses to reset a group whose members would overwrite the result.
type ActiveGroupError struct{ Group, State string }

func (e *ActiveGroupError) Error() string {
	return fmt.Sprintf("the group %q is %s; stop its consumers first", e.Group, e.State)
}

// PlanReset works out a reset and changes nothing. The group need not exist.
func (c *Client) PlanReset(ctx context.Context, reset Reset) ([]Move, error) {
	group, err := c.Group(ctx, reset.Group)
	switch {
	case errors.Is(err, kerr.GroupIDNotFound):
	case err != nil:
		return nil, err
	case group.State != "Empty":
		return nil, &ActiveGroupError{group.Name, group.State}
	}
	committed, commitErr := c.Committed(ctx, reset.Group)
	starts, startErr := listOffsets(ctx, c.admin.ListStartOffsets, reset.Partitions)
	ends, endErr := listOffsets(ctx, c.admin.ListEndOffsets, reset.Partitions)
	var timed map[TopicPartition]kadm.ListedOffset
	if err = cmp.Or(commitErr, startErr, endErr); err == nil && reset.Kind == ToTime {
		timed, err = listOffsets(ctx, func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
			return c.admin.ListOffsetsAfterMilli(ctx, max(reset.Time.UnixMilli(), 0), topics...)
		}, reset.Partitions)
	}
	if err != nil {
		return nil, err
	}

	moves := make([]Move, len(reset.Partitions))
	for i, p := range reset.Partitions {
		move := Move{TopicPartition: p, From: NoOffset}
		if commit, found := committed[p]; found {
			move.From = commit.At
		}
		if err := move.aim(reset, starts[p].Offset, ends[p].Offset, timed[p]); err != nil {
			return nil, err
		}
		moves[i] = move
	}
	return moves, nil
}

func (m *Move) aim(reset Reset, start, end int64, timed kadm.ListedOffset) error {
	switch {
	case reset.Kind == ToEarliest:
		m.Wanted = start
	case reset.Kind == ToLatest, reset.Kind == ToCurrent && m.From == NoOffset:
		m.Wanted = end
	case reset.Kind == ToCurrent:
		m.Wanted, m.To = m.From, m.From
		return nil
	case reset.Kind == ToTime && timed.Timestamp < 0:
		m.Wanted, m.To = NoOffset, end
		return nil
	case reset.Kind == ToTime:
		m.Wanted = timed.Offset
	case reset.Kind == ToOffset:
		m.Wanted = reset.Offset
	case reset.Kind == ToOffsets:
		m.Wanted = reset.Offsets[m.TopicPartition]
	case m.From == NoOffset:
		return fmt.Errorf("%s has no committed offset to shift", m.TopicPartition)
	default:
		// Capped, so that the sum can't overflow to the other end of the log.
		m.Wanted = m.From + min(reset.Shift, 1<<62)
	}
	m.To = min(max(m.Wanted, start), end)
	return nil
}

// ApplyReset commits the offsets of a plan.
func (c *Client) ApplyReset(ctx context.Context, group string, moves []Move) error {
	if len(moves) == 0 {
		return nil
	}
	var offsets kadm.Offsets
	for _, move := range moves {
		offsets.AddOffset(move.Topic, move.Partition, move.To, -1)
	}
	return explained(c.admin.CommitAllOffsets(ctx, group, offsets), "")
}
