package broker

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/pace"
	"github.com/tidemark-broker/tidemark/internal/partition"
)

const (
	// maxPartitionsPerRequest keeps a request to the controller, and its entry, small.
	maxPartitionsPerRequest = 2000
	// controllerTimeout is when an unanswered request is sent again, and
	// controllerPause the wait after a failure.
	controllerTimeout = 2 * time.Second
	controllerPause   = 50 * time.Millisecond
	// lagChecksPerLimit sets how late a laggard may be noticed.
	lagChecksPerLimit = 8
)

// changeISRs takes the leaders' proposals to the controller. What it grants
// comes back with the metadata, so only failures need an answer here.
func (b *Broker) changeISRs(ctx context.Context, brokerEpoch int64) {
	lagCheck := time.NewTicker(max(b.Config.ReplicaLagTime/lagChecksPerLimit, 10*time.Millisecond))
	defer lagCheck.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-lagCheck.C:
			b.Partitions.DropLaggards()
		case <-b.Partitions.Proposed():
			proposals := b.Partitions.TakeProposals(maxPartitionsPerRequest)
			if len(proposals) > 0 && !b.propose(ctx, brokerEpoch, proposals) {
				pace.Sleep(ctx, controllerPause)
			}
		}
	}
}

type partitionKey struct {
	topicID kafka.UUID
	index   int32
}

// propose reports whether all were granted.
func (b *Broker) propose(ctx context.Context, brokerEpoch int64, proposals []partition.Proposal) bool {
	codes := map[partitionKey]kafka.ErrorCode{}
	response, err := b.ask(ctx, alterPartitionRequest(b.Config.ID, brokerEpoch, proposals))
	if err == nil {
		altered := response.(*kmsg.AlterPartitionResponse)
		err = kafka.ErrorFromWire(altered.ErrorCode, nil)
		for _, topic := range altered.Topics {
			for _, p := range topic.Partitions {
				codes[partitionKey{topic.TopidID, p.Partition}] = kafka.ErrorCode(p.ErrorCode)
			}
		}
	}
	if err != nil && ctx.Err() == nil {
		b.Troubles.Warn("cannot change in-sync replicas without the controller", zap.Error(err))
	}
	var granted []partition.Proposal
	for _, proposal := range proposals {
		switch code, answered := codes[partitionKey{proposal.Partition.TopicID(), proposal.Partition.Name().Partition}]; {
		case !answered:
			proposal.Retry()
		case code != kafka.None:
			proposal.Refused()
		default:
			granted = append(granted, proposal)
		}
	}
	b.announce(granted)
	return len(granted) == len(proposals)
}

func (b *Broker) ask(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, controllerTimeout)
	defer cancel()
	return b.Controller.Request(ctx, request)
}

func alterPartitionRequest(self int32, brokerEpoch int64, proposals []partition.Proposal) kmsg.Request {
	request := kmsg.NewPtrAlterPartitionRequest()
	request.Version = 3 // the first in which members carry their broker epochs
	request.BrokerID, request.BrokerEpoch = self, brokerEpoch
	places := map[kafka.UUID]int{}
	for _, proposal := range proposals {
		p := kmsg.NewAlterPartitionRequestTopicPartition()
		p.Partition, p.LeaderEpoch, p.PartitionEpoch = proposal.Partition.Name().Partition, proposal.LeaderEpoch, proposal.PartitionEpoch
		for _, member := range proposal.Members {
			p.NewEpochISR = append(p.NewEpochISR, kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{BrokerID: member.ID, BrokerEpoch: member.BrokerEpoch})
		}
		id := proposal.Partition.TopicID()
		if _, listed := places[id]; !listed {
			places[id] = len(request.Topics)
			request.Topics = append(request.Topics, kmsg.AlterPartitionRequestTopic{TopicID: id})
		}
		topic := &request.Topics[places[id]]
		topic.Partitions = append(topic.Partitions, p)
	}
	return request
}

// announce gives one line for each kind of change, however many partitions it concerns.
func (b *Broker) announce(granted []partition.Proposal) {
	var shrunk, expanded []partition.Proposal
	for _, proposal := range granted {
		if proposal.Growth < 0 {
			shrunk = append(shrunk, proposal)
		} else if proposal.Growth > 0 {
			expanded = append(expanded, proposal)
		}
	}
	if len(shrunk) > 0 {
		b.shrinks.Add(float64(len(shrunk)))
		b.Log.Warn("lagging followers left the in-sync replicas", summarize(shrunk)...)
	}
	if len(expanded) > 0 {
		b.expansions.Add(float64(len(expanded)))
		b.Log.Info("followers joined the in-sync replicas", summarize(expanded)...)
	}
}

func summarize(proposals []partition.Proposal) []zap.Field {
	var isr []int32
	for _, member := range proposals[0].Members {
		isr = append(isr, member.ID)
	}
	return []zap.Field{zap.Int("partitions", len(proposals)), zap.Stringer("first", proposals[0].Partition.Name()), zap.Int32s("isr", isr)}
}
