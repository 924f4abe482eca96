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

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// Settings come from the file of the node that the controller runs on.
type Settings struct {
	NumPartitions     int32
	ReplicationFactor int16
	MinInsyncReplicas int
	DeleteTopics      bool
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
}

// Controller is the active controller of one Raft term.
type Controller struct {
	settings Settings
	random   io.Reader
	working  *metadata.Image
	sessions map[int32]*session
	events   []Event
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
// entry if the published defaults differ from settings.
func Activate(settings Settings, committed *metadata.Image, random io.Reader) (*Controller, *metadata.Entry, error) {
	c := &Controller{settings: settings, random: random, working: committed, sessions: make(map[int32]*session)}
	for _, broker := range committed.Brokers() {
		if !broker.Fenced {
			c.sessions[broker.ID] = new(session)
		}
	}
	d := newDraft(committed)
	d.publishMinISR(settings.MinInsyncReplicas)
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
	d := newDraft(c.working)
	var response kmsg.Response
	switch r := request.(type) {
	case *kmsg.BrokerRegistrationRequest:
		response = c.register(d, r)
	case *kmsg.BrokerHeartbeatRequest:
		response = c.heartbeat(d, r)
	case *kmsg.AllocateProducerIDsRequest:
		response = allocateProducerIDs(d, r)
	case *kmsg.CreateTopicsRequest:
		response = c.createTopics(d, r)
	case *kmsg.DeleteTopicsRequest:
		response = c.deleteTopics(d, r)
	case *kmsg.CreatePartitionsRequest:
		response = createPartitions(d, r)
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

func (c *Controller) adopt(d *draft) (*metadata.Entry, error) {
	if d.err != nil || d.trial || len(d.records) == 0 {
		return nil, d.err
	}
	c.working = d.image
	return &metadata.Entry{Index: d.index, Data: metadata.Encode(d.records...)}, nil
}

// draft is one entry in the making. Each step of a decision sees the earlier ones in image.
type draft struct {
	index   uint64
	image   *metadata.Image
	records []metadata.Record
	// trial is set for a request that only asks what would happen.
	trial bool
	// err is set by a record that does not fit, which must never reach the log.
	err error
}

func newDraft(image *metadata.Image) *draft { return &draft{index: image.Index() + 1, image: image} }

func (d *draft) add(records ...metadata.Record) {
	image, err := d.image.Apply(d.index, records...)
	if err != nil {
		d.err = err
		return
	}
	d.image, d.records = image, append(d.records, records...)
}

// publishMinISR makes leaders and the controller agree on the default. An ELR
// means something only under the minimum that it formed under, so a change ends it.
func (d *draft) publishMinISR(minimum int) {
	before, value := d.image, strconv.Itoa(minimum)
	if before.ControllerConfigs()[metadata.MinISRKey] == value {
		return
	}
	d.add(&metadata.SetConfig{Scope: metadata.ControllerScope, Key: metadata.MinISRKey, Value: value})
	d.changePartitions(func(topic *metadata.Topic, index int32, p *metadata.Partition) {
		if before.MinISR(topic, index) != d.image.MinISR(topic, index) {
			p.ELR, p.LastKnownELR = nil, union(p.LastKnownELR, p.ELR)
		}
	})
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
