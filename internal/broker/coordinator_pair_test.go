package broker_test

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/broker"
	"github.com/tidemark-broker/tidemark/internal/coordinator"
	"github.com/tidemark-broker/tidemark/internal/fetch"
	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/partition/partitiontest"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/txnlink"
)

const (
	failoverGroup   = "billing"
	failoverSession = 10 * time.Second
)

var errNoNetwork = errors.New("this test has no network")

type absentController struct{}

func (absentController) Request(context.Context, kmsg.Request) (kmsg.Response, error) {
	return nil, errNoNetwork
}

// coordinatorHost is a broker with real partitions and a real coordinator.
type coordinatorHost struct {
	*broker.Broker
	t  *testing.T
	id int32
}

// coordinatorPair is two brokers that share one offsets partition, which needs
// both in sync. The test is their controller, and copies their records by hand.
type coordinatorPair struct {
	t     *testing.T
	a, b  coordinatorHost
	image *metadata.Image
	state metadata.Partition
}

func withCoordinatorPair(t *testing.T, test func(*coordinatorPair)) {
	synctest.Test(t, func(t *testing.T) {
		p := &coordinatorPair{t: t, a: newCoordinatorHost(t, 1), b: newCoordinatorHost(t, 2), image: metadata.Empty()}
		p.state = metadata.Partition{Replicas: []int32{1, 2}, ISR: []int32{1, 2}, Leader: 1}
		offsets, orders := kafka.UUID{1}, kafka.UUID{2}
		p.publish(
			&metadata.Broker{ID: 1, Epoch: partitiontest.BrokerEpoch}, &metadata.Broker{ID: 2, Epoch: partitiontest.BrokerEpoch},
			&metadata.CreateTopic{ID: orders, Name: "orders"}, &metadata.SetPartition{TopicID: orders, State: partitiontest.Alone(0)},
			&metadata.CreateTopic{ID: offsets, Name: kafka.OffsetsTopic}, &metadata.SetPartition{TopicID: offsets, State: p.state},
			&metadata.SetConfig{Scope: metadata.TopicScope, TopicID: offsets, Key: metadata.MinISRKey, Value: "2"},
		)
		test(p)
	})
}

func newCoordinatorHost(t *testing.T, id int32) coordinatorHost {
	host := partitiontest.NewAs(t, id)
	host.Config.GroupInitialRebalanceDelay = 0
	metrics, log := prometheus.NewRegistry(), zap.NewNop()
	coordinating := coordinator.Options{Config: host.Config, Codecs: record.NewCodecs(), Log: log, Metrics: metrics}
	link := txnlink.New(txnlink.Options{Config: host.Config, Troubles: log})
	b := broker.New(broker.Options{
		Transactions: coordinator.NewTransactions(coordinating, nil, link), TxnLink: link,
		Config: host.Config, Partitions: host.Manager, Controller: absentController{}, Log: log, Troubles: log, Metrics: metrics,
		Fetches: fetch.NewService(host.Manager, fetch.Options{}),
		Groups:  coordinator.NewGroups(coordinating),
		Dial:    func(context.Context, string) (net.Conn, error) { return nil, errNoNetwork },
	})
	t.Cleanup(b.Close)
	return coordinatorHost{Broker: b, t: t, id: id}
}

func (p *coordinatorPair) want(got, want error) {
	p.t.Helper()
	if !errors.Is(got, want) {
		p.t.Fatalf("got error %v, want %v", got, want)
	}
}

func (p *coordinatorPair) publish(records ...metadata.Record) {
	p.t.Helper()
	var err error
	p.image, err = p.image.Apply(p.image.Index()+1, records...)
	p.want(err, nil)
	p.want(p.a.Apply(p.image, partitiontest.BrokerEpoch), nil)
	p.want(p.b.Apply(p.image, partitiontest.BrokerEpoch), nil)
	synctest.Wait()
}

func (p *coordinatorPair) setISR(members ...int32) {
	p.t.Helper()
	p.state.ISR = members
	p.state.PartitionEpoch++
	p.publish(&metadata.SetPartition{TopicID: p.image.Topic(kafka.OffsetsTopic).ID, State: p.state})
}

func (p *coordinatorPair) elect(leader coordinatorHost) {
	p.t.Helper()
	p.state.Leader = leader.id
	p.state.LeaderEpoch++
	p.setISR(p.state.ISR...)
}

func (p *coordinatorPair) replicaOn(h coordinatorHost) *partition.Partition {
	p.t.Helper()
	replica, err := h.Partitions.ByName(kafka.OffsetsTopic, 0)
	p.want(err, nil)
	return replica
}

// replicate makes the follower's log the leader's, and tells the leader so.
func (p *coordinatorPair) replicate() {
	p.t.Helper()
	leader, follower := p.a, p.b
	if p.state.Leader != leader.id {
		leader, follower = follower, leader
	}
	who := partition.Follower{ID: follower.id, BrokerEpoch: partitiontest.BrokerEpoch}
	view, err := p.replicaOn(leader).ViewFor(who, p.state.LeaderEpoch)
	p.want(err, nil)
	replica, _ := p.replicaOn(follower).Following()
	extent, err := replica.Extent()
	p.want(err, nil)
	if epoch, end := view.EpochEnd(extent.LastEpoch); extent.End > 0 && end < extent.End {
		extent.End, _, err = replica.Reconcile(epoch, end)
		p.want(err, nil)
	}
	from, err := view.Locate(extent.End)
	p.want(err, nil)
	section, end, err := view.Read(from, 1<<20, true)
	p.want(err, nil)
	defer section.Release()
	batches, err := section.AppendTo(nil)
	p.want(err, nil)
	p.want(replica.Extend(batches, partition.Marks{HighWatermark: view.HighWatermark()}), nil)
	p.replicaOn(leader).Reached(who, &view, partition.Progress{End: end.Offset, Position: end})
}

// held starts a request, and checks that it waits.
func (p *coordinatorPair) held(request func() error) <-chan error {
	p.t.Helper()
	outcome := make(chan error, 1)
	go func() { outcome <- request() }()
	synctest.Wait()
	if len(outcome) > 0 {
		p.t.Fatalf("the request did not wait, and gave error %v", <-outcome)
	}
	return outcome
}

// replicated runs a request that must wait for the follower, and then succeed.
func (p *coordinatorPair) replicated(request func() error) {
	p.t.Helper()
	outcome := p.held(request)
	p.replicate()
	p.want(<-outcome, nil)
}

// stableMember forms a group of one on the first broker, in generation 1.
func (p *coordinatorPair) stableMember() group.Identity {
	p.t.Helper()
	member := group.Identity{MemberID: p.a.join().MemberID}
	p.replicated(func() error { return p.a.sync(member).Err })
	return member
}

func (p *coordinatorPair) wantOffset(h coordinatorHost, want int64) {
	p.t.Helper()
	if got, err := h.offset(); got != want || err != nil {
		p.t.Fatalf("broker %d has offset %d (error %v), want %d", h.id, got, err, want)
	}
}

func (h coordinatorHost) join() group.Reply {
	return h.Groups.Join(h.t.Context(), &group.Join{
		Group: failoverGroup, SessionTimeout: failoverSession, RebalanceTimeout: time.Minute,
		ProtocolType: "consumer", Protocols: []group.Protocol{{Name: "range"}},
	})
}

func (h coordinatorHost) sync(member group.Identity) group.Reply {
	return h.Groups.Sync(h.t.Context(), &group.Sync{
		Group: failoverGroup, Identity: member, Generation: 1, Assignments: map[string][]byte{member.MemberID: []byte("all")},
	})
}

func (h coordinatorHost) heartbeat(member group.Identity) error {
	return h.Groups.Heartbeat(h.t.Context(), failoverGroup, member, 1)
}

func (h coordinatorHost) commit(member group.Identity, offset int64) error {
	return h.Groups.Commit(h.t.Context(), &group.Commit{
		Group: failoverGroup, Identity: member, Generation: 1, RetentionMs: -1,
		Offsets: []group.PartitionOffset{{TopicPartition: kafka.TopicPartition{Topic: "orders"}, Offset: group.Offset{Offset: offset}}},
	})
}

func (h coordinatorHost) offset() (int64, error) {
	fetches := []group.Fetch{{Group: failoverGroup, Offsets: []group.PartitionOffset{{TopicPartition: kafka.TopicPartition{Topic: "orders"}}}}}
	err := h.Groups.Fetch(h.t.Context(), fetches)[0]
	return fetches[0].Offsets[0].Offset.Offset, err
}
