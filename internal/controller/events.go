package controller

import "github.com/tidemark-broker/tidemark/internal/kafka"

// EventKind names a kind of event, in a form fit for a metric's label.
type EventKind string

// The kinds of event. Ordinary elections are none: the image shows them.
const (
	BrokerFenced          EventKind = "broker_fenced"
	BrokerShuttingDown    EventKind = "broker_shutting_down"
	BrokerStopped         EventKind = "broker_stopped"
	BrokerUnregistered    EventKind = "broker_unregistered"
	UncleanRestart        EventKind = "unclean_restart"
	UncleanElection       EventKind = "unclean_election"
	LongestLogElection    EventKind = "longest_log_election"
	ReassignmentCompleted EventKind = "reassignment_completed"
)

// Event is a decision that the person on call should hear of.
type Event struct {
	Kind EventKind
	// Broker is the one that the event is about, or the partition's leader.
	Broker int32
	// Partition has an empty topic in an event about a broker.
	Partition kafka.TopicPartition
}

// Message is a constant sentence for the log.
func (k EventKind) Message() string {
	switch k {
	case BrokerFenced:
		return "fenced a broker whose heartbeats stopped"
	case BrokerShuttingDown:
		return "a broker is handing over its partitions"
	case BrokerStopped:
		return "a broker has handed over its partitions and may stop"
	case BrokerUnregistered:
		return "unregistered a broker"
	case UncleanRestart:
		return "a broker is back without proof of a clean stop, so its logs may be incomplete"
	case UncleanElection:
		return "elected a leader uncleanly; acknowledged records may be lost"
	case LongestLogElection:
		return "elected the replica with the longest log, as none was known to be complete"
	case ReassignmentCompleted:
		return "a partition's reassignment is complete"
	}
	return string(k)
}

// Alarming tells a warning from plain news.
func (k EventKind) Alarming() bool {
	return k == BrokerFenced || k == UncleanRestart || k == UncleanElection || k == LongestLogElection
}

// Events returns what has happened since the last call. The decisions behind
// them may not have committed yet.
func (c *Controller) Events() []Event {
	events := c.events
	c.events = nil
	return events
}
