package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/admin"
)

type topicReport struct {
	Name       string            `json:"name"`
	ID         string            `json:"id"`
	Settings   map[string]string `json:"settings"`
	Partitions []partitionReport `json:"partitions"`
	Unknown    []string          `json:"unknown"`
}

type partitionReport struct {
	Partition     int32           `json:"partition"`
	Leader        *int64          `json:"leader"`
	Start         *int64          `json:"start"`
	LastStable    *int64          `json:"lastStable"`
	HighWatermark *int64          `json:"highWatermark"`
	Bytes         *int64          `json:"bytes"`
	Replicas      []replicaReport `json:"replicas"`
}

type replicaReport struct {
	Broker int32  `json:"broker"`
	InSync bool   `json:"inSync"`
	End    *int64 `json:"end"`
}

func describeTopic(s *session, args []string) error {
	report, err := reportOnTopic(s, args[0])
	switch {
	case err != nil:
		return err
	case s.asJSON:
		return writeJSON(s.out, report)
	}
	err = s.say("Topic %s, id %s, %s", report.Name, report.ID, counted(len(report.Partitions), "partition"))
	for _, key := range slices.Sorted(maps.Keys(report.Settings)) {
		err = errors.Join(err, s.say("  %s=%s", key, report.Settings[key]))
	}
	err = errors.Join(err, s.say(""), table(s.out, report.Partitions, "PARTITION,LEADER,START,LSO,HW,SIZE,BROKER:LEO", func(p partitionReport) []any {
		var ends []string
		for _, r := range p.Replicas {
			end := fmt.Sprint(r.Broker, ":", cell(r.End))
			if !r.InSync {
				end += "!"
			}
			ends = append(ends, end)
		}
		return []any{p.Partition, p.Leader, p.Start, p.LastStable, p.HighWatermark, sizeText(p.Bytes), strings.Join(ends, " ")}
	}))
	s.noteUnknown(report.Unknown)
	return err
}

func (s *session) noteUnknown(unknown []string) {
	for _, what := range unknown {
		s.note("Not known: " + what)
	}
}

func reportOnTopic(s *session, name string) (report topicReport, _ error) {
	topic, err := s.cluster.Topic(s.ctx, name)
	if err != nil {
		return report, fmt.Errorf("%s: %w", name, err)
	}
	states, unknown, err := s.cluster.PartitionStates(s.ctx, name)
	if err != nil {
		return report, err
	}
	report = topicReport{Name: name, ID: topic.ID.String(), Settings: map[string]string{}, Unknown: append([]string{}, unknown...)}
	settings, err := s.cluster.Settings(s.ctx, topicResource(name))
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		report.Unknown = append(report.Unknown, "The settings, which need DescribeConfigs on the topic.")
	} else if err != nil {
		return report, err
	}
	for _, setting := range settings {
		if setting.Source == kmsg.ConfigSourceDynamicTopicConfig && setting.Value != nil {
			report.Settings[setting.Name] = *setting.Value
		}
	}
	for _, state := range states {
		report.Partitions = append(report.Partitions, reportOnPartition(state))
	}
	return report, nil
}

func reportOnPartition(s admin.PartitionState) partitionReport {
	p := partitionReport{
		Partition: s.Partition, Leader: known(int64(s.Leader)),
		Start: known(s.Start), LastStable: known(s.LastStable), HighWatermark: known(s.HighWatermark), Bytes: known(s.Bytes),
	}
	for i, broker := range s.Replicas {
		p.Replicas = append(p.Replicas, replicaReport{Broker: broker, InSync: slices.Contains(s.ISR, broker), End: known(s.Ends[i])})
	}
	return p
}
