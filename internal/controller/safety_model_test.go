package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// modelRecord is unique by its serial number.
type modelRecord struct {
	epoch  int32
	serial int
}

// modelReplica is a broker that follows the replication protocol for the
// subject, by an image that may be out of date.
type modelReplica struct {
	id  int32
	log []modelRecord
	// view is nil while no process runs.
	view *metadata.Image
	// next is the registration that the next process will send.
	next *kmsg.BrokerRegistrationRequest
	// lostUnseen is set from a loss of records until the registration that shows it.
	lostUnseen bool
	// lead is nil unless view makes it the leader.
	lead *modelLead
}

type modelLead struct {
	epoch                     int32
	epochStart, highWatermark int
	followers                 map[int32]modelFetch
	// proposed holds all who were proposed for the ISR at partition epoch proposedAt.
	proposed   ids
	proposedAt int32
}

// modelFetch is what a leader knows from a follower's last fetch.
type modelFetch struct {
	end         int
	brokerEpoch int64
}

func (r *modelReplica) brokerEpoch() int64 { return r.view.Broker(r.id).Epoch }

// see applies a newer image.
func (r *modelReplica) see(image *metadata.Image) {
	if self := image.Broker(r.id); self == nil || r.view != nil && self.Epoch != r.brokerEpoch() {
		r.view, r.lead = nil, nil
		return
	}
	r.view = image
	p := subjectIn(image)
	switch {
	case !slices.Contains(p.Replicas, r.id):
		r.log, r.lead = nil, nil
	case p.Leader != r.id:
		r.lead = nil
	case r.lead == nil || r.lead.epoch != p.LeaderEpoch:
		r.lead = &modelLead{epoch: p.LeaderEpoch, epochStart: len(r.log), followers: make(map[int32]modelFetch)}
	case p.PartitionEpoch > r.lead.proposedAt:
		r.lead.proposed = nil
	}
}

// fetch truncates to what the leader has, and copies at most limit records.
func (r *modelReplica) fetch(leader *modelReplica, limit int) {
	if leader.lead == nil || leader.lead.epoch != subjectIn(r.view).LeaderEpoch || !slices.Contains(subjectIn(leader.view).Replicas, r.id) {
		return
	}
	r.log = slices.Clone(leader.log[:min(sharedPrefix(r.log, leader.log)+limit, len(leader.log))])
	leader.lead.followers[r.id] = modelFetch{len(r.log), r.brokerEpoch()}
}

// committed moves a leader's high watermark, and returns the records below it.
func (r *modelReplica) committed() []modelRecord {
	if p := subjectIn(r.view); len(p.ISR) >= r.view.MinISR(r.view.Topic(subject), 0) {
		end := len(r.log)
		for _, id := range without(union(p.ISR, r.lead.proposed), r.id) {
			end = min(end, r.lead.followers[id].end)
		}
		r.lead.highWatermark = max(r.lead.highWatermark, end)
	}
	return r.log[:r.lead.highWatermark]
}

// propose asks to take a follower out of the ISR or into it, or else for the ISR as it is.
func (r *modelReplica) propose(follower int32) *kmsg.AlterPartitionRequest {
	p := subjectIn(r.view)
	isr := p.ISR
	fetch, fetched := r.lead.followers[follower]
	joins := !slices.Contains(isr, follower) && fetched && fetch.end >= max(r.lead.highWatermark, r.lead.epochStart)
	if joins {
		isr = union(isr, ids{follower})
	} else if follower != r.id {
		isr = without(isr, follower)
	}
	r.lead.proposed, r.lead.proposedAt = union(r.lead.proposed, isr), p.PartitionEpoch
	request := proposal(r.view, isr...)
	if joins {
		request.Topics[0].Partitions[0].NewEpochISR[len(isr)-1].BrokerEpoch = fetch.brokerEpoch
	}
	return request
}

func (r *modelReplica) epochs() (epochs ids) {
	for _, record := range r.log {
		epochs = append(epochs, record.epoch)
	}
	return epochs
}

func sharedPrefix(a, b []modelRecord) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
