package cli

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tidemark-broker/tidemark/internal/admin"
)

func clusterCommand() *cobra.Command {
	command := parent("cluster", "See the brokers and the controllers, and balance leaders")
	f := withClient(command)
	command.AddCommand(
		&cobra.Command{
			Use: "describe", Short: "Show the brokers, what they hold, and the quorum of controllers", Args: cobra.NoArgs,
			Example: "  tidemark cluster describe -b kafka1:9093 --tls-ca ca.pem --user admin", RunE: f.run(describeCluster),
		},
		&cobra.Command{
			Use: "elect", Short: "Give each partition's lead back to its first replica", Args: cobra.NoArgs,
			Example: "  tidemark cluster elect", RunE: f.run(electLeaders),
		},
		f.destructive(&cobra.Command{
			Use: "unregister BROKER", Short: "Make the cluster forget a broker that is gone for good", Args: cobra.ExactArgs(1),
			Example: "  tidemark cluster unregister 4", ValidArgsFunction: cobra.NoFileCompletions, RunE: f.run(unregisterBroker),
		}),
	)
	return command
}

type clusterReport struct {
	ID          string             `json:"id"`
	Brokers     []brokerReport     `json:"brokers"`
	Controllers []controllerReport `json:"controllers"`
	Unknown     []string           `json:"unknown"`
}

type brokerReport struct {
	ID       int32  `json:"id"`
	Address  string `json:"address"`
	Rack     string `json:"rack"`
	Live     bool   `json:"live"`
	Leads    int    `json:"leads"`
	Replicas int    `json:"replicas"`
}

type controllerReport struct {
	ID     int32 `json:"id"`
	Active bool  `json:"active"`
	// Behind counts entries of the metadata log.
	Behind *int64 `json:"behind"`
}

func describeCluster(s *session, _ []string) error {
	report, err := reportOnCluster(s)
	switch {
	case err != nil:
		return err
	case s.asJSON:
		return writeJSON(s.out, report)
	}
	defer s.noteUnknown(report.Unknown)
	return errors.Join(s.say("Cluster %s", report.ID), s.say(""),
		table(s.out, report.Brokers, "BROKER,ADDRESS,RACK,LIVE,LEADS,REPLICAS", func(b brokerReport) []any {
			return []any{b.ID, b.Address, b.Rack, b.Live, b.Leads, b.Replicas}
		}), s.say(""),
		table(s.out, report.Controllers, "CONTROLLER,ACTIVE,BEHIND", func(c controllerReport) []any { return []any{c.ID, c.Active, c.Behind} }))
}

func reportOnCluster(s *session) (clusterReport, error) {
	cluster, err := s.cluster.DescribeCluster(s.ctx, true)
	if err != nil {
		return clusterReport{}, err
	}
	topics, err := s.cluster.Topics(s.ctx)
	if err != nil {
		return clusterReport{}, err
	}
	leads, replicas := map[int32]int{}, map[int32]int{}
	for _, topic := range topics {
		for _, p := range topic.Partitions {
			leads[p.Leader]++
			for _, broker := range p.Replicas {
				replicas[broker]++
			}
		}
	}
	report := clusterReport{ID: cluster.ID, Controllers: []controllerReport{}, Unknown: []string{}}
	for _, b := range cluster.Brokers {
		broker := brokerReport{ID: b.ID, Address: net.JoinHostPort(b.Host, fmt.Sprint(b.Port)), Live: !b.Fenced, Leads: leads[b.ID], Replicas: replicas[b.ID]}
		if b.Rack != nil {
			broker.Rack = *b.Rack
		}
		report.Brokers = append(report.Brokers, broker)
	}
	quorum, err := s.cluster.Quorum(s.ctx)
	if err != nil {
		report.Unknown = append(report.Unknown, "The controllers: "+err.Error())
	}
	for _, voter := range quorum.CurrentVoters {
		controller := controllerReport{ID: voter.ReplicaID, Active: voter.ReplicaID == quorum.LeaderID}
		if voter.LogEndOffset >= 0 {
			controller.Behind = new(max(quorum.HighWatermark-voter.LogEndOffset, 0))
		}
		report.Controllers = append(report.Controllers, controller)
	}
	return report, nil
}

func electLeaders(s *session, _ []string) error {
	outcomes, err := s.cluster.ElectPreferred(s.ctx)
	if err != nil {
		return err
	}
	moved := []string{}
	for _, p := range slices.SortedFunc(maps.Keys(outcomes), admin.TopicPartition.Compare) {
		if outcomes[p] != nil {
			s.note(fmt.Sprintf("%s: %v", p, outcomes[p]))
		} else {
			moved = append(moved, p.String())
		}
	}
	if err := s.done(map[string][]string{"moved": moved}, "Moved the lead of %s.", counted(len(moved), "partition")); err != nil || len(moved) == len(outcomes) {
		return err
	}
	return exitStatus(1)
}

func unregisterBroker(s *session, args []string) error {
	id, err := strconv.ParseUint(args[0], 10, 31)
	if err != nil {
		return fmt.Errorf("%q is not a broker's id", args[0])
	}
	if err := s.confirm("Make the cluster forget broker %d?", id); err != nil {
		return err
	}
	if err := s.cluster.UnregisterBroker(s.ctx, int32(id)); err != nil {
		return err
	}
	return s.done(map[string]uint64{"unregistered": id}, "Unregistered broker %d.", id)
}
