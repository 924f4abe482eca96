package sim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

const (
	oneOwner promise = "no partition has two owners"

	mixedGroup = "mixed"
	// memberTimeout is the mixed group's session timeout, and its rebalance timeout.
	memberTimeout = 4 * time.Second
	// lease is how long a member goes on owning without word from its coordinator.
	// It ends well before the coordinator may give the member up.
	lease = 1500 * time.Millisecond
)

var errNoCoordinator = errors.New("the coordinator did not answer")

// ownership has members of both protocols share the orders while they come, go and
// crash, so that their group keeps changing its type. They are scripted, which tells
// exactly when each owns a partition, and lets them take their time to give one up.
type ownership struct {
	*run
	crew    *crew
	members []*owner
	// settling ends the coming and going.
	settling atomic.Bool

	// mu guards what each member owns, and gains.
	mu    sync.Mutex
	gains int
}

// protocol is one stay of a member in the group.
type protocol interface {
	// step makes the next request or two.
	step()
	leave()
}

// owner is a member's host, its link to the coordinator, and what it owns.
type owner struct {
	*ownership
	name   string
	host   host
	rng    *rand.Rand
	conn   *rawclient.Conn
	broker int32

	owned    []int32
	leaseEnd time.Time
}

func (o *ownership) start(r *run) {
	o.run, o.crew = r, r.newCrew()
	o.enlist("dynamic", 4*time.Second, 5*time.Second, func(m *owner, stay int) protocol {
		return &consumerProtocol{owner: m, id: fmt.Sprint(m.name, stay)}
	})
	o.enlist("static", 3*time.Second, 8*time.Second, func(m *owner, stay int) protocol {
		return &consumerProtocol{owner: m, id: fmt.Sprint(m.name, stay), instance: &m.name}
	})
	o.enlist("eager", 10*time.Second, time.Second, func(m *owner, _ int) protocol { return &classicProtocol{owner: m} })
	o.enlist("cooperative", 10*time.Second, time.Second, func(m *owner, _ int) protocol { return &classicProtocol{owner: m, cooperative: true} })
}

func (o *ownership) enlist(name string, longestStay, longestAbsence time.Duration, arrive func(m *owner, stay int) protocol) {
	m := &owner{ownership: o, name: name, host: o.host(name), rng: random(o.seed, name)}
	o.members, o.clientHosts = append(o.members, m), append(o.clientHosts, m.host)
	o.crew.add(func(ctx context.Context) {
		defer m.hangUp()
		for stay := 1; ; stay++ {
			for back := time.Now().Add(between(m.rng, 0, longestAbsence)); time.Now().Before(back) && !o.settling.Load(); {
				if !pause(ctx, moment) {
					return
				}
			}
			p, until := arrive(m, stay), time.Now().Add(between(m.rng, time.Second, longestStay))
			for time.Now().Before(until) || o.settling.Load() {
				if !pause(ctx, between(m.rng, 50*time.Millisecond, 400*time.Millisecond)) {
					return
				}
				p.step()
			}
			// One stay in eight ends in a crash.
			if m.keepOnly(nil); m.rng.IntN(8) > 0 {
				p.leave()
			}
		}
	})
}

func (o *ownership) finish() {
	o.settling.Store(true)
	o.await("every partition has an owner in the mixed group", func() bool {
		owned := 0
		for _, m := range o.members {
			owned += len(m.current())
		}
		return owned == orderPartitions
	})
	o.crew.dismiss()
	o.notef(mixedGroup, "partitions changed hands %d times", o.gains)
}

// check has nothing left to do, as each gain was checked when it happened.
func (*ownership) check(logs) {}

// current gives the partitions that m owns at this moment.
func (m *owner) current() []int32 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.ownedUnderLock())
}

func (m *owner) ownedUnderLock() []int32 {
	if !time.Now().Before(m.leaseEnd) {
		m.owned = nil
	}
	return m.owned
}

// gain renews the lease from the time that a request was sent, and takes what its answer assigned.
func (m *owner) gain(asked time.Time, assigned []int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ownedUnderLock()
	if m.leaseEnd = asked.Add(lease); !time.Now().Before(m.leaseEnd) {
		return
	}
	for _, partition := range assigned {
		if slices.Contains(m.owned, partition) {
			continue
		}
		m.notef(m.name, "gains partition %d from node%d", partition, m.broker)
		for _, other := range m.members {
			if slices.Contains(other.ownedUnderLock(), partition) {
				m.failf(oneOwner, "%s was given partition %d, which %s owns", m.name, partition, other.name)
			}
		}
		m.owned = append(m.owned, partition)
		m.gains++
	}
}

func (m *owner) keepOnly(partitions []int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.owned = slices.DeleteFunc(m.owned, func(partition int32) bool { return !slices.Contains(partitions, partition) })
}

func (m *owner) hangUp() {
	if m.conn != nil {
		m.conn.Close()
		m.conn = nil
	}
}

// askCoordinator makes one attempt. A deposed coordinator that has not heard the news
// renews sessions that its successor is timing out, in Kafka too, so its answers are dropped.
func askCoordinator[Response kmsg.Response](m *owner, wait time.Duration, request kmsg.Request, code func(Response) int16) (none Response, err error) {
	home := kafka.TopicPartition{Topic: kafka.OffsetsTopic, Partition: kafka.CoordinatorPartition(mixedGroup, offsetsPartitions)}
	if m.conn == nil {
		if m.broker = m.state(home).leader; m.broker == kafka.NoNode {
			return none, errNoCoordinator
		}
		ctx, cancel := context.WithTimeout(m.ctx, moment)
		defer cancel()
		socket, err := m.host.Dial(ctx, brokerAddress(m.broker))
		if err != nil {
			return none, errNoCoordinator
		}
		m.conn = rawclient.Over(socket)
	}
	m.conn.Timeout = wait
	if response, err := m.conn.Call(request); err == nil && m.state(home).leader == m.broker {
		if err := kerr.ErrorForCode(code(response.(Response))); !kerr.IsRetriable(err) {
			return response.(Response), err
		}
	}
	m.hangUp()
	return none, errNoCoordinator
}

// expect fails the run on any error but the given ones and a coordinator's silence.
func (m *owner) expect(err error, allowed ...error) {
	if err != nil && !errors.Is(err, errNoCoordinator) && !slices.Contains(allowed, err) {
		m.failf(clientsStayWell, "%s got %v", m.name, err)
	}
}
