package controller

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// subject is the topic whose only partition most tests are about.
const subject = "subject"

type ids = []int32

// cluster drives a controller through its public methods. It replays each entry
// as a broker would, and what it shows comes from that replay.
type cluster struct {
	t          *testing.T
	settings   Settings
	random     *rand.ChaCha8
	controller *Controller
	image      *metadata.Image
	events     []Event
	// onEntry, if set, is called after each entry with the events that came with it.
	onEntry func([]Event)
}

// newCluster has live brokers numbered from 1, and min.insync.replicas=2.
func newCluster(t *testing.T, brokers int32, adjust ...func(*Settings)) *cluster {
	c := &cluster{t: t, random: rand.NewChaCha8([32]byte{}), settings: Settings{
		MinInsyncReplicas: 2, DeleteTopics: true, SessionTicks: 8, ShortSessionTicks: 2, RecoveryWaitTicks: 5,
	}}
	for _, change := range adjust {
		change(&c.settings)
	}
	var err error
	if c.image, err = Found(c.settings, metadata.Quorum{ClusterID: "test"}); err != nil {
		t.Fatal(err)
	}
	c.failOver()
	for id := range brokers {
		c.join(c.registration(id + 1))
	}
	return c
}

func minISROf(n int) func(*Settings) { return func(s *Settings) { s.MinInsyncReplicas = n } }

// failOver puts a new controller in charge, under the present settings.
func (c *cluster) failOver() {
	controller, entry, err := Activate(c.settings, c.image, c.random)
	c.controller = controller
	c.commit(entry, err)
}

func (c *cluster) commit(entry *metadata.Entry, err error) {
	if err == nil && entry != nil {
		c.image, err = c.image.Advance(metadata.Update{Entries: []metadata.Entry{*entry}})
	}
	if err != nil {
		c.t.Fatal(err)
	}
	events := c.controller.Events()
	c.events = append(c.events, events...)
	if entry != nil && c.onEntry != nil {
		c.onEntry(events)
	}
}

func (c *cluster) handle(request kmsg.Request) kmsg.Response {
	response, entry, err := c.controller.Handle(request)
	c.commit(entry, err)
	return response
}

// registration is that of a new process which has its predecessor's directories
// and no proof of a clean stop.
func (c *cluster) registration(id int32) *kmsg.BrokerRegistrationRequest {
	r := &kmsg.BrokerRegistrationRequest{
		BrokerID: id, ClusterID: "test", IncarnationID: c.newID(), PreviousBrokerEpoch: kafka.NoEpoch,
		LogDirs: [][16]byte{c.newID(), c.newID()},
		Features: []kmsg.BrokerRegistrationRequestFeature{
			{Name: metadata.LevelFeature, MinSupportedVersion: metadata.MinLevel, MaxSupportedVersion: metadata.MaxLevel},
		},
	}
	if previous := c.image.Broker(id); previous != nil {
		for i, dir := range previous.Dirs {
			r.LogDirs[i] = dir
		}
	}
	return r
}

func (c *cluster) newID() (id [16]byte) {
	_, _ = c.random.Read(id[:]) // it cannot fail
	return id
}

func (c *cluster) register(r *kmsg.BrokerRegistrationRequest) kafka.ErrorCode {
	return kafka.ErrorCode(c.handle(r).(*kmsg.BrokerRegistrationResponse).ErrorCode)
}

func (c *cluster) join(r *kmsg.BrokerRegistrationRequest) {
	c.t.Helper()
	wantSame(c.t, "registration", c.register(r), kafka.None)
	c.beat(r.BrokerID)
}

func (c *cluster) restartUncleanly(brokers ...int32) {
	for _, id := range brokers {
		c.join(c.registration(id))
	}
}

func (c *cluster) restartCleanly(id int32) {
	r := c.registration(id)
	r.PreviousBrokerEpoch = c.image.Broker(id).Epoch
	c.join(r)
}

func (c *cluster) restartWiped(id int32) {
	r := c.registration(id)
	r.LogDirs[1] = c.newID()
	c.join(r)
}

func (c *cluster) heartbeat(id int32, wantShutdown bool) *kmsg.BrokerHeartbeatResponse {
	return c.handle(&kmsg.BrokerHeartbeatRequest{
		BrokerID: id, BrokerEpoch: c.image.Broker(id).Epoch, CurrentMetadataOffset: int64(c.image.Index()), WantShutdown: wantShutdown,
	}).(*kmsg.BrokerHeartbeatResponse)
}

func (c *cluster) beat(brokers ...int32) {
	for _, id := range brokers {
		c.heartbeat(id, false)
	}
}

// pass lets ticks go by, in which every unfenced broker but the silent ones sends heartbeats.
func (c *cluster) pass(ticks int, silent ...int32) {
	for range ticks {
		for _, broker := range c.image.Brokers() {
			if !broker.Fenced && !slices.Contains(silent, broker.ID) {
				c.beat(broker.ID)
			}
		}
		c.commit(c.controller.Tick())
	}
}

// lose has brokers fenced, one after the other.
func (c *cluster) lose(brokers ...int32) {
	for _, id := range brokers {
		c.pass(c.settings.SessionTicks+1, id)
	}
}

// assign creates the subject. A config is "key=value".
func (c *cluster) assign(replicas ids, configs ...string) *cluster {
	c.t.Helper()
	topic := kmsg.CreateTopicsRequestTopic{
		Topic: subject, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}},
	}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	wantSame(c.t, "creation", c.create(topic), kafka.None)
	return c
}

func (c *cluster) create(topic kmsg.CreateTopicsRequestTopic) kafka.ErrorCode {
	response := c.handle(&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topic}})
	return kafka.ErrorCode(response.(*kmsg.CreateTopicsResponse).Topics[0].ErrorCode)
}

func subjectIn(image *metadata.Image) metadata.Partition { return image.Topic(subject).Partitions[0] }

func (c *cluster) state() metadata.Partition { return subjectIn(c.image) }

// proposal is what the leader in an image would send.
func proposal(image *metadata.Image, isr ...int32) *kmsg.AlterPartitionRequest {
	p := subjectIn(image)
	change := isrChange{LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch}
	for _, id := range isr {
		member := kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{BrokerID: id, BrokerEpoch: kafka.NoEpoch}
		if broker := image.Broker(id); broker != nil {
			member.BrokerEpoch = broker.Epoch
		}
		change.NewEpochISR = append(change.NewEpochISR, member)
	}
	return &kmsg.AlterPartitionRequest{
		Version: 3, BrokerID: p.Leader, BrokerEpoch: image.Broker(p.Leader).Epoch,
		Topics: []kmsg.AlterPartitionRequestTopic{{TopicID: image.Topic(subject).ID, Partitions: []isrChange{change}}},
	}
}

func (c *cluster) propose(r *kmsg.AlterPartitionRequest) kafka.ErrorCode {
	response := c.handle(r).(*kmsg.AlterPartitionResponse)
	if response.ErrorCode != 0 {
		return kafka.ErrorCode(response.ErrorCode)
	}
	return kafka.ErrorCode(response.Topics[0].Partitions[0].ErrorCode)
}

func (c *cluster) setISR(isr ...int32) {
	c.t.Helper()
	wantSame(c.t, "the ISR change", c.propose(proposal(c.image, isr...)), kafka.None)
}

// logReport describes a log, given the epoch of each record, to the controller of an image.
func logReport(image *metadata.Image, id int32, epochs ...int32) *wire.ReportLogsRequest {
	log := wire.LogReport{
		TopicID: image.Topic(subject).ID, LeaderEpoch: subjectIn(image).LeaderEpoch, LastEpoch: kafka.NoEpoch, EndOffset: int64(len(epochs)),
	}
	for offset, epoch := range epochs {
		if epoch != log.LastEpoch {
			log.LastEpoch, log.Epochs = epoch, append(log.Epochs, wire.EpochStart{Epoch: epoch, Offset: int64(offset)})
		}
	}
	return &wire.ReportLogsRequest{BrokerID: id, BrokerEpoch: image.Broker(id).Epoch, Logs: []wire.LogReport{log}}
}

func (c *cluster) report(id int32, epochs ...int32) { c.handle(logReport(c.image, id, epochs...)) }

func (c *cluster) elect(electionType int8) kafka.ErrorCode {
	response := c.handle(&kmsg.ElectLeadersRequest{
		ElectionType: electionType, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: subject, Partitions: ids{0}}},
	})
	return kafka.ErrorCode(response.(*kmsg.ElectLeadersResponse).Topics[0].Partitions[0].ErrorCode)
}

// reassign cancels when it is given no target.
func (c *cluster) reassign(target ...int32) kafka.ErrorCode { return c.reassignAs(0, target) }

// reassignAs forbids a change of replication factor from version 1.
func (c *cluster) reassignAs(version int16, target ids) kafka.ErrorCode {
	response := c.handle(&kmsg.AlterPartitionAssignmentsRequest{Version: version, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: subject, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: target}},
	}}})
	return kafka.ErrorCode(response.(*kmsg.AlterPartitionAssignmentsResponse).Topics[0].Partitions[0].ErrorCode)
}

func (c *cluster) unregister(id int32) kafka.ErrorCode {
	return kafka.ErrorCode(c.handle(&kmsg.UnregisterBrokerRequest{BrokerID: id}).(*kmsg.UnregisterBrokerResponse).ErrorCode)
}

// describe gives the leader, its epoch after an @, and the lists that are not empty.
func describe(p metadata.Partition) string {
	text := fmt.Sprintf("%d@%d", p.Leader, p.LeaderEpoch)
	names := [...]string{"of", "isr", "elr", "last", "wiped", "adding", "removing"}
	for i, list := range [...]ids{p.Replicas, p.ISR, p.ELR, p.LastKnownELR, p.Wiped, p.Adding, p.Removing} {
		if len(list) > 0 {
			text += fmt.Sprintf(" %s%v", names[i], list)
		}
	}
	return text
}

func (c *cluster) want(state string) {
	c.t.Helper()
	wantSame(c.t, "the partition", describe(c.state()), state)
}

func (c *cluster) count(kind EventKind) (n int) {
	for _, event := range c.events {
		if event.Kind == kind {
			n++
		}
	}
	return n
}

func wantSame[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (c *cluster) must(code kafka.ErrorCode) {
	c.t.Helper()
	wantSame(c.t, "the code", code, kafka.None)
}
