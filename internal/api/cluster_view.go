package api

import (
	"cmp"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// clusterView is the cluster as the clients of one listener can reach it.
type clusterView struct {
	*metadata.Image
	listener string
	// host, unless empty, stands in for every broker's own.
	host string
}

// address is where a broker serves the view's listener.
type address struct {
	id     int32
	host   string
	port   int32
	rack   *string
	fenced bool
}

func (a *API) clusterFor(c call) clusterView {
	view := clusterView{Image: a.imageFor(c), listener: c.client.Listener}
	if a.HostFor != nil {
		view.host = a.HostFor(c.client, len(view.Brokers()))
	}
	return view
}

// image is the broker's, or the voter's where no broker has one.
func (a *API) image() *metadata.Image {
	if a.Broker != nil {
		if image := a.Broker.Image(); image.Index() > 0 || a.Voter == nil {
			return image
		}
	}
	return a.Voter.Image()
}

// imageFor shows a write on the controller listener, which need not wait for this node's broker.
func (a *API) imageFor(c call) *metadata.Image {
	image := a.image()
	if a.onControllerListener(c) && a.Voter.Image().Index() > image.Index() {
		return a.Voter.Image()
	}
	return image
}

func (a *API) onControllerListener(c call) bool { return a.kindOf(c.client.Listener) == controllers }

// addresses lists the brokers that have the listener, fenced ones too.
func (v clusterView) addresses() []address {
	var all []address
	for _, b := range v.Brokers() {
		if found, ok := v.addressOf(b); ok {
			all = append(all, found)
		}
	}
	return all
}

// live gives a broker's address if clients can use it.
func (v clusterView) live(id int32) (address, bool) {
	b := v.Broker(id)
	if b == nil || b.Fenced {
		return address{}, false
	}
	return v.addressOf(b)
}

func (v clusterView) addressOf(b *metadata.Broker) (address, bool) {
	endpoint, ok := b.Endpoint(v.listener)
	found := address{id: b.ID, host: cmp.Or(v.host, endpoint.Host), port: endpoint.Port, fenced: b.Fenced}
	if b.Rack != "" {
		found.rack = &b.Rack
	}
	return found, ok
}

// leaderOf gives a partition's leader, or the reason why clients can't be sent to one.
func (v clusterView) leaderOf(p *metadata.Partition) (int32, error) {
	if _, ok := v.live(p.Leader); ok {
		return p.Leader, nil
	}
	if b := v.Broker(p.Leader); b != nil && !b.Fenced {
		return kafka.NoNode, kafka.ListenerNotFound
	}
	return kafka.NoNode, kafka.LeaderNotAvailable
}

func (v clusterView) offlineReplicas(p *metadata.Partition) []int32 {
	var offline []int32
	for _, id := range p.Replicas {
		if _, ok := v.live(id); !ok {
			offline = append(offline, id)
		}
	}
	return offline
}

// controllerID names the broker that admin clients should write to. Any live
// one will do, since each forwards to the real controller.
func (v clusterView) controllerID(self int32) int32 {
	if _, ok := v.live(self); ok {
		return self
	}
	for _, b := range v.addresses() {
		if !b.fenced {
			return b.id
		}
	}
	return kafka.NoNode
}

// findTopic gives a topic, or the error that describes its absence.
func (v clusterView) findTopic(name string) (*metadata.Topic, error) {
	if topic := v.Topic(name); topic != nil {
		return topic, nil
	}
	if err := kafka.CheckTopicName(name); err != nil {
		return nil, err
	}
	return nil, kafka.UnknownTopicOrPartition
}
