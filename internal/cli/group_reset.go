package cli

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-broker/tidemark/internal/admin"
)

func resetCommand(f *clientFlags) *cobra.Command {
	var to string
	var topics []string
	var dryRun bool
	command := &cobra.Command{
		Use: "reset GROUP --to WHERE", Short: "Move the offsets of a group that has no members", Args: cobra.ExactArgs(1),
		Long: "Move the offsets of a group that has no members. WHERE is earliest, latest, an offset, a shift such as\n" +
			"+10 or -10, a time such as 2026-03-01T12:00:00Z, or how long ago, such as 2h or 7d.",
		Example: "  tidemark group reset billing --to earliest --dry-run\n  tidemark group reset billing --to 2h --topic orders:0,1",
		RunE: f.run(func(s *session, args []string) (err error) {
			reset := admin.Reset{Group: args[0]}
			if reset.Partitions, err = partitionsToReset(s, reset.Group, topics); err != nil {
				return err
			}
			if err := aim(&reset, to); err != nil {
				return err
			}
			return resetGroup(s, reset, dryRun)
		}),
	}
	command.Flags().StringVar(&to, "to", "", "`where` to move to")
	command.Flags().StringArrayVar(&topics, "topic", nil, "only this `topic`, or topic:0,1 for some partitions; may be repeated (default all with an offset)")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "show the moves and change nothing")
	_ = command.MarkFlagRequired("to") // the flag exists
	return f.destructive(command)
}

func partitionsToReset(s *session, group string, topics []string) ([]admin.TopicPartition, error) {
	if len(topics) > 0 {
		return s.cluster.ChoosePartitions(s.ctx, topics)
	}
	partitions, err := s.cluster.CommittedPartitions(s.ctx, group)
	if err == nil && len(partitions) == 0 {
		err = fmt.Errorf("%s has no offsets; name a topic with --topic", group)
	}
	return partitions, err
}

func aim(reset *admin.Reset, where string) error {
	number, numberErr := strconv.ParseInt(where, 10, 64)
	moment, momentErr := time.Parse(time.RFC3339, where)
	age, ageErr := parseAge(where)
	switch {
	case where == "earliest":
		reset.Kind = admin.ToEarliest
	case where == "latest":
		reset.Kind = admin.ToLatest
	case numberErr == nil && strings.ContainsAny(where, "+-"):
		reset.Kind, reset.Shift = admin.ByShift, number
	case numberErr == nil:
		reset.Kind, reset.Offset = admin.ToOffset, number
	case momentErr == nil:
		reset.Kind, reset.Time = admin.ToTime, moment
	case ageErr == nil:
		reset.Kind, reset.Time = admin.ToTime, time.Now().Add(-age)
	default:
		return fmt.Errorf("--to is %q; give earliest, latest, an offset, +N or -N, a time such as 2026-03-01T12:00:00Z, or an age such as 2h", where)
	}
	return nil
}

func resetGroup(s *session, reset admin.Reset, dryRun bool) error {
	type row struct {
		Topic     string `json:"topic"`
		Partition int32  `json:"partition"`
		From      *int64 `json:"from"`
		To        int64  `json:"to"`
	}
	moves, err := s.cluster.PlanReset(s.ctx, reset)
	if err != nil {
		return err
	}
	rows := make([]row, len(moves))
	for i, move := range moves {
		rows[i] = row{move.Topic, move.Partition, known(move.From), move.To}
	}
	if err := list(s, rows, "TOPIC,PARTITION,FROM,TO", func(r row) []any { return []any{r.Topic, r.Partition, r.From, r.To} }); err != nil {
		return err
	}
	if dryRun {
		s.note("This was a dry run, and nothing was changed.")
		return nil
	}
	if err := s.confirm("Move %s of %s as shown?", counted(len(moves), "offset"), reset.Group); err != nil {
		return err
	}
	if err := s.cluster.ApplyReset(s.ctx, reset.Group, moves); err != nil {
		return fmt.Errorf("not all offsets were moved: %w", err)
	}
	s.note("Moved " + counted(len(moves), "offset") + ".")
	return nil
}
