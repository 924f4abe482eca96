package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-broker/tidemark/internal/admin"
)

func groupCommand() *cobra.Command {
	command := parent("group", "See why a consumer group lags, and reset or delete it")
	f := withClient(command)
	command.AddCommand(&cobra.Command{Use: "list", Short: "List the consumer groups", Example: "  tidemark group list", Args: cobra.NoArgs, RunE: f.run(listGroups)})
	for _, named := range []*cobra.Command{
		{
			Use: "lag GROUP", Short: "Show how far a group is behind in each partition, and who reads it", Args: cobra.ExactArgs(1),
			Example: "  tidemark group lag billing\n  tidemark group lag billing --json | jq 'map(.lag) | add'", RunE: f.run(showLag),
		},
		{
			Use: "why GROUP", Short: "Say why a group is not moving, and what to do", Args: cobra.ExactArgs(1),
			Example: "  tidemark group why billing", RunE: f.run(explainGroup),
		},
		resetCommand(f),
		deleteGroupsCommand(f),
	} {
		named.ValidArgsFunction = f.completing(groupNames)
		command.AddCommand(named)
	}
	return command
}

func groupNames(s *session) (names []string, _ error) {
	groups, err := s.cluster.Groups(s.ctx)
	for _, group := range groups {
		names = append(names, group.Group)
	}
	return names, err
}

func listGroups(s *session, _ []string) error {
	type summary struct {
		Name        string `json:"name"`
		Protocol    string `json:"protocol"`
		State       string `json:"state"`
		Coordinator int32  `json:"coordinator"`
	}
	groups, err := s.cluster.Groups(s.ctx)
	if err != nil {
		return err
	}
	summaries := make([]summary, len(groups))
	for i, g := range groups {
		summaries[i] = summary{g.Group, strings.ToLower(g.GroupType), g.State, g.Coordinator}
	}
	return list(s, summaries, "GROUP,PROTOCOL,STATE,COORDINATOR", func(g summary) []any { return []any{g.Name, g.Protocol, g.State, g.Coordinator} })
}

func showLag(s *session, args []string) error {
	type row struct {
		Topic     string `json:"topic"`
		Partition int32  `json:"partition"`
		Committed *int64 `json:"committed"`
		End       *int64 `json:"end"`
		Lag       *int64 `json:"lag"`
		Client    string `json:"client"`
		Host      string `json:"host"`
	}
	group, err := s.cluster.Group(s.ctx, args[0])
	if err != nil {
		return aboutGroup(args[0], err)
	}
	lags, err := s.cluster.Lag(s.ctx, group)
	if err != nil {
		return err
	}
	rows := make([]row, len(lags))
	for i, lag := range lags {
		rows[i] = row{Topic: lag.Topic, Partition: lag.Partition, Committed: known(lag.Committed), End: known(lag.End)}
		if records, isKnown := lag.Records(); isKnown {
			rows[i].Lag = &records
		}
		if lag.Owner != nil {
			rows[i].Client, rows[i].Host = lag.Owner.ClientID, strings.TrimPrefix(lag.Owner.Host, "/")
		}
	}
	return list(s, rows, "TOPIC,PARTITION,COMMITTED,END,LAG,CLIENT,HOST", func(r row) []any {
		return []any{r.Topic, r.Partition, r.Committed, r.End, r.Lag, r.Client, r.Host}
	})
}

// aboutGroup rewords the broker's refusal, which is of one protocol alone.
func aboutGroup(name string, err error) error {
	if errors.Is(err, kerr.GroupIDNotFound) {
		return fmt.Errorf("the group %q was not found", name)
	}
	return err
}

func explainGroup(s *session, args []string) error {
	verdict, err := s.cluster.Why(s.ctx, args[0])
	switch {
	case err != nil:
		return aboutGroup(args[0], err)
	case s.asJSON:
		return writeJSON(s.out, verdict)
	}
	err = s.say("%s", verdict.Summary)
	for _, finding := range verdict.Findings {
		err = errors.Join(err, s.say(""), s.say("%s", finding.Reason), s.say("  What to do: %s", finding.Remedy))
	}
	s.noteUnknown(verdict.Unknown)
	return err
}

func deleteGroupsCommand(f *clientFlags) *cobra.Command {
	var idle string
	command := &cobra.Command{
		Use: "delete {GROUP... | --idle TIME}", Short: "Delete groups that have no members, with their offsets",
		Example: "  tidemark group delete billing\n  tidemark group delete --idle 30d",
		Args: func(_ *cobra.Command, args []string) error {
			if (idle == "") == (len(args) == 0) {
				return errors.New("name the groups, or give --idle, but not both")
			}
			return nil
		},
		RunE: f.run(func(s *session, names []string) (err error) {
			if idle != "" {
				if names, err = idleGroups(s, idle); err != nil {
					return err
				}
			}
			return deleteGroups(s, names)
		}),
	}
	command.Flags().StringVar(&idle, "idle", "", "delete every group that has had no member and no commit for this `time`, as in 12h or 30d")
	return f.destructive(command)
}

func idleGroups(s *session, text string) ([]string, error) {
	idle, err := parseAge(text)
	if err != nil {
		return nil, fmt.Errorf("--idle: %w", err)
	}
	names, err := s.cluster.IdleGroups(s.ctx, idle)
	if errors.Is(err, admin.ErrNotTidemark) {
		return nil, errors.New("only Tidemark tells when a group last committed, so against Kafka --idle cannot be used")
	}
	return names, err
}

// parseAge takes whole days too.
func parseAge(text string) (time.Duration, error) {
	spelled := text
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 32); err == nil && strings.HasSuffix(text, "d") {
		spelled = fmt.Sprint(24*days, "h")
	}
	age, err := time.ParseDuration(spelled)
	if err != nil || age < 0 {
		return 0, fmt.Errorf("%q is not a length of time such as 90m, 12h or 30d", text)
	}
	return age, nil
}

// deleteGroups goes on past a group that is refused, such as one that has just gained a member.
func deleteGroups(s *session, names []string) error {
	if len(names) > 0 {
		if err := s.confirm("Delete the offsets of %s, %q?", counted(len(names), "group"), names); err != nil {
			return err
		}
	}
	deleted := []string{}
	for _, name := range names {
		if err := s.cluster.DeleteGroup(s.ctx, name); err != nil {
			s.note(fmt.Sprintf("%s: %v", name, err))
		} else {
			deleted = append(deleted, name)
		}
	}
	if err := s.done(map[string][]string{"deleted": deleted}, "Deleted %s.", counted(len(deleted), "group")); err != nil || len(deleted) == len(names) {
		return err
	}
	return exitStatus(1)
}
