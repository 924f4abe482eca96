package sim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

const adminTimeout = 2 * time.Second

// admin moves replicas and leaders and creates and deletes topics, with no regard for the faults.
type admin struct {
	*run
	crew    *crew
	rng     *rand.Rand
	raw     *kgo.Client
	client  *kadm.Client
	movable []kafka.TopicPartition
	// attempts counts the topics asked for. The lists hold those whose fate was confirmed.
	attempts         int
	created, deleted []string
}

func (a *admin) start(r *run) {
	a.run, a.crew, a.rng, a.raw = r, r.newCrew(), random(r.seed, "admin"), r.client("admin")
	a.client = kadm.NewClient(a.raw)
	a.client.SetTimeoutMillis(int32(adminTimeout.Milliseconds() / 2))
	a.movable = append(slices.Clone(r.partitions), kafka.TopicPartition{Topic: kafka.OffsetsTopic}, kafka.TopicPartition{Topic: kafka.OffsetsTopic, Partition: 1})
	// Some seeds leave the faults to themselves, and some keep the controller busy.
	maxGap := oneOf(a.rng, 1500*time.Millisecond, 4*time.Second, 20*time.Second)
	a.crew.add(func(ctx context.Context) {
		for pause(ctx, between(a.rng, 0, maxGap)) {
			oneOf(a.rng, a.reassign, a.reassign, a.reassign, a.reassignAndCancel, a.electPreferred, a.createTopic, a.createTopic, a.deleteTopic)(ctx)
		}
	})
}

// attempt notes the outcome of a request. It may fail for want of a controller
// or for one of the given reasons, and for no other.
func (r *run) attempt(ctx context.Context, what string, request func(context.Context) error, reasons ...error) (succeeded bool) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	r.notef("admin", "%s", what)
	err := request(ctx)
	if code, refused := errors.AsType[*kerr.Error](err); refused && !code.Retriable && !slices.Contains(reasons, error(code)) {
		r.failf(clientsStayWell, "%s: %v", what, err)
	} else if err != nil {
		r.notef("admin", "%s: %v", what, err)
	}
	return err == nil
}

// alter changes a topic's settings, which are keys and values in turn.
func (r *run) alter(ctx context.Context, client *kgo.Client, topic string, settings ...string) (succeeded bool) {
	var changes []kadm.AlterConfig
	for setting := range slices.Chunk(settings, 2) {
		changes = append(changes, kadm.AlterConfig{Name: setting[0], Value: &setting[1]})
	}
	return r.attempt(ctx, fmt.Sprintf("set %v on %s", settings, topic), func(ctx context.Context) error {
		results, err := kadm.NewClient(client).AlterTopicConfigs(ctx, changes, topic)
		if err != nil {
			return err
		}
		return results[0].Err
	})
}

// mustAlter is alter for a cluster without faults.
func (r *run) mustAlter(client *kgo.Client, topic string, settings ...string) {
	r.await(topic+" has its new settings", func() bool { return r.alter(r.ctx, client, topic, settings...) })
}

// mustAlterLast first lets a change that its sender gave up on arrive, which could otherwise undo this one.
func (r *run) mustAlterLast(client *kgo.Client, topic string, settings ...string) {
	r.sleep(time.Second)
	r.mustAlter(client, topic, settings...)
}

func (a *admin) reassign(ctx context.Context) { a.move(ctx, oneOf(a.rng, a.movable...)) }

// move never asks for fewer replicas than the minimum ISR, which would weaken the promise.
func (a *admin) move(ctx context.Context, tp kafka.TopicPartition) {
	var target []int32
	for _, index := range a.rng.Perm(len(a.brokerNodes()))[:oneOf(a.rng, a.minISR, a.replicas, a.replicas)] {
		target = append(target, int32(index+1))
	}
	a.attempt(ctx, fmt.Sprintf("reassign %v to %v", tp, target), a.assignment(tp, target))
}

func (a *admin) reassignAndCancel(ctx context.Context) {
	tp := oneOf(a.rng, a.movable...)
	a.move(ctx, tp)
	pause(ctx, oneOf(a.rng, 0, between(a.rng, 0, time.Second)))
	a.attempt(ctx, fmt.Sprint("cancel the reassignment of ", tp), a.assignment(tp, nil), kerr.NoReassignmentInProgress, kerr.InvalidReplicaAssignment)
}

func (a *admin) assignment(tp kafka.TopicPartition, target []int32) func(context.Context) error {
	return func(ctx context.Context) error {
		results, err := a.client.AlterPartitionAssignments(ctx, kadm.AlterPartitionAssignmentsReq{tp.Topic: {tp.Partition: target}})
		return errors.Join(err, results.Error())
	}
}

func (a *admin) electPreferred(ctx context.Context) {
	a.attempt(ctx, "elect the preferred leaders", func(ctx context.Context) error {
		_, err := a.client.ElectLeaders(ctx, kadm.ElectPreferredReplica, nil)
		return err
	})
}

func (a *admin) createTopic(ctx context.Context) {
	a.attempts++
	name := fmt.Sprint("extra", a.attempts)
	create := func(ctx context.Context) error {
		response, err := a.newTopic(name, 1).RequestWith(ctx, a.raw)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.Topics[0].ErrorCode)
	}
	// The client's own retry may find the topic there, and no broker may be fit to lead it.
	if a.attempt(ctx, "create "+name, create, kerr.TopicAlreadyExists, kerr.InvalidReplicationFactor) {
		a.created = append(a.created, name)
	}
}

func (a *admin) deleteTopic(ctx context.Context) {
	if len(a.created) == 0 {
		return
	}
	name := a.created[0]
	a.created = a.created[1:]
	remove := func(ctx context.Context) error {
		_, err := a.client.DeleteTopic(ctx, name)
		return err
	}
	if a.attempt(ctx, "delete "+name, remove) {
		a.deleted = append(a.deleted, name)
	}
}

func (a *admin) finish() {
	a.crew.dismiss()
	var all kadm.TopicsSet
	for _, tp := range a.movable {
		all.Add(tp.Topic, tp.Partition)
	}
	a.await("all reassignments are complete", func() bool {
		pending, err := a.client.ListPartitionReassignments(a.ctx, all)
		return err == nil && len(pending.Sorted()) == 0
	})
}

func (a *admin) check(final logs) {
	for _, name := range a.created {
		if _, exists := final[kafka.TopicPartition{Topic: name}]; !exists {
			a.failf(topicsSurvive, "%s is gone", name)
		}
	}
	for _, name := range a.deleted {
		tp := kafka.TopicPartition{Topic: name}
		for _, m := range a.brokerNodes() {
			_, described := m.sight().states[tp]
			if _, stored := m.storedLog(tp); described || stored {
				a.failf(topicsSurvive, "%v still has %s", m, name)
			}
		}
	}
}
