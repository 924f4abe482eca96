// Package controller decides how a cluster's metadata changes: which brokers
// are live, which topics exist, where partitions go and who leads them.
//
// It has no goroutine, clock or I/O. Each call decides against a working image,
// the committed one plus the controller's own earlier decisions, and gives at
// most one entry. The caller appends entries in order, holds every answer until
// the working image's index has committed, and discards the controller when
// its term ends.
package controller

import (
	"io"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// Settings come from the file of the node that the controller runs on.
type Settings struct {
	NumPartitions     int32
	ReplicationFactor int16
	MinInsyncReplicas int
	DeleteTopics      bool
	// MaxBrokerPartitions is how many replicas a broker may be given; 0 is any number.
	MaxBrokerPartitions int
	// SessionTicks is how many whole ticks a broker may stay silent.
	SessionTicks int
	// ShortSessionTicks is what Suspect leaves of a session.
	ShortSessionTicks int
	// PreferredCheckTicks is how often preferred leaders get their partitions back; 0 is never.
	PreferredCheckTicks int
	// RecoveryWaitTicks is how long a longest-log election waits for replicas
	// that were not among the last eligible ones.
	RecoveryWaitTicks int
	// UncleanElections applies where neither the topic nor the cluster sets unclean.leader.election.enable.
	UncleanElections bool
	GroupBounds      config.GroupBounds
}

// Controller is the active controller of one Raft term.
type Controller struct {
	settings Settings
	random   io.Reader
	working  *metadata.Image
	sessions map[int32]*session
	events   []Event
	// voterLevels holds the highest format level that each voter was last seen to read.
	voterLevels map[int32]int16
	// ticks is this controller's only clock.
	ticks int
	// recoveries holds what replicas have reported of leaderless partitions.
	recoveries map[partitionID]*recovery
	// recoveryDeadlines are the ticks at which some recovery's wait ends, in order.
	recoveryDeadlines []int
	// preferredAt is the index at which the last check for preferred leaders looked.
	preferredAt uint64
}

// Found returns the image that a new cluster starts from, at index 1.
func Found(settings Settings, quorum metadata.Quorum) (*metadata.Image, error) {
	d := newDraft(metadata.Empty())
	d.add(&metadata.FormatLevel{Level: metadata.MaxLevel}, &quorum)
	d.publishMinISR(settings.MinInsyncReplicas)
	return d.image, d.err
}

// Activate takes over from the image at the end of the log. Every unfenced
// broker gets a whole session. Topic ids are drawn from random. There is an
// entry if settings differ from the last controller's in a way that matters.
func Activate(settings Settings, committed *metadata.Image, random io.Reader) (*Controller, *metadata.Entry, error) {
	c := &Controller{settings: settings, random: random, working: committed, voterLevels: make(map[int32]int16)}
	c.sessions, c.recoveries = make(map[int32]*session), make(map[partitionID]*recovery)
	for _, broker := range committed.Brokers() {
		if !broker.Fenced {
			c.sessions[broker.ID] = new(session)
		}
	}
	d := newDraft(committed)
	d.publishMinISR(settings.MinInsyncReplicas)
	d.changePartitions(c.settle)
	entry, err := c.adopt(d)
	return c, entry, err
}

// Image is the working image.
func (c *Controller) Image() *metadata.Image { return c.working }

// Committed shows the controller a committed image. If nothing is pending it
// becomes the working one, so that the two share their memory.
func (c *Controller) Committed(image *metadata.Image) {
	if image.Index() == c.working.Index() {
		c.working = image
	}
}

// Handle decides on a request. The entry is nil when nothing changes, as it
// is with any error. Refusals go in the response, where it has room for them.
func (c *Controller) Handle(request kmsg.Request) (kmsg.Response, *metadata.Entry, error) {
	if err := checkNamedPartitions(c.working, request); err != nil {
		return nil, nil, err
	}
	d := newDraft(c.working)
	var response kmsg.Response
	switch r := request.(type) {
	case *kmsg.BrokerRegistrationRequest:
		response = c.register(d, r)
	case *kmsg.BrokerHeartbeatRequest:
		response = c.heartbeat(d, r)
	case *kmsg.UnregisterBrokerRequest:
		response = c.unregister(d, r)
	case *kmsg.AlterPartitionRequest:
		response = c.alterPartitions(d, r)
	case *wire.ReportLogsRequest:
		response = c.reportLogs(d, r)
	case *kmsg.ElectLeadersRequest:
		response = c.electLeaders(d, r)
	case *kmsg.AlterPartitionAssignmentsRequest:
		response = c.alterReassignments(d, r)
	case *kmsg.AllocateProducerIDsRequest:
		response = allocateProducerIDs(d, r)
	case *kmsg.CreateACLsRequest:
		response = c.createACLs(d, r)
	case *kmsg.DeleteACLsRequest:
		response = c.deleteACLs(d, r)
	case *kmsg.CreateTopicsRequest:
		response = c.createTopics(d, r)
	case *kmsg.DeleteTopicsRequest:
		response = c.deleteTopics(d, r)
	case *kmsg.CreatePartitionsRequest:
		response = c.createPartitions(d, r)
	case *kmsg.UpdateFeaturesRequest:
		response = c.updateFeatures(d, r)
	case *kmsg.AlterClientQuotasRequest:
		response = c.alterClientQuotas(d, r)
	case *kmsg.AlterUserSCRAMCredentialsRequest:
		response = c.alterScramUsers(d, r)
	case *kmsg.AlterConfigsRequest:
		response = c.alterConfigs(d, r)
	case *kmsg.IncrementalAlterConfigsRequest:
		response = c.incrementalAlterConfigs(d, r)
	default:
		return nil, nil, kafka.InvalidRequest.Errorf("The controller does not serve %s.", kmsg.NameForKey(request.Key()))
	}
	entry, err := c.adopt(d)
	if err != nil {
		return nil, nil, err
	}
	response.SetVersion(request.GetVersion())
	return response, entry, nil
}

// Tick lets time pass: sessions and waits end, and preferred leaders return.
// Unless one of those is due, it looks at no partition.
func (c *Controller) Tick() (*metadata.Entry, error) {
	c.ticks++
	d := newDraft(c.working)
	c.endSilentSessions(d)
	c.endRecoveryWaits(d)
	if every := c.settings.PreferredCheckTicks; every > 0 && c.ticks%every == 0 && c.preferredAt != d.image.Index() {
		d.changePartitions(func(p *partition) { p.electPreferred() })
		c.preferredAt = d.image.Index()
	}
	return c.adopt(d)
}

func (c *Controller) adopt(d *draft) (*metadata.Entry, error) {
	if d.flush(); d.err != nil || d.trial || len(d.records) == 0 {
		return nil, d.err
	}
	c.working, c.events = d.image, append(c.events, d.events...)
	c.forgetEndedRecoveries()
	return &metadata.Entry{Index: d.index, Data: metadata.Encode(d.records...)}, nil
}

// publishMinISR makes leaders and the controller agree on the default.
func (d *draft) publishMinISR(minimum int) {
	if value := strconv.Itoa(minimum); d.image.ControllerConfigs()[metadata.MinISRKey] != value {
		d.setConfigs(&metadata.SetConfig{Scope: metadata.ControllerScope, Key: metadata.MinISRKey, Value: value})
	}
}

// producerIDBlock is how many ids a broker gets at once, as from Kafka's controller.
const producerIDBlock = 1000

func allocateProducerIDs(d *draft, r *kmsg.AllocateProducerIDsRequest) kmsg.Response {
	response := kmsg.NewPtrAllocateProducerIDsResponse()
	if _, err := registration(d.image, r.BrokerID, r.BrokerEpoch); err != nil {
		response.ErrorCode = kafka.WireCode(err)
		return response
	}
	response.ProducerIDStart, response.ProducerIDLen = d.image.NextProducerID(), producerIDBlock
	d.add(&metadata.ProducerIDs{Next: response.ProducerIDStart + producerIDBlock})
	return response
}
