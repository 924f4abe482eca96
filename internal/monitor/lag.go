package monitor

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/insight"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/peer"
)

const (
	// patience is how long a scrape waits for the partitions' leaders.
	patience = time.Second
	// readingTime is how long each leader may read its logs for one scrape.
	readingTime = 250 * time.Millisecond
	// askTimeout outlasts the scrape, so that a slow login can finish and serve the next.
	askTimeout = 10 * time.Second
	// maxAsked keeps a request under the receiver's cap, even with the longest names.
	maxAsked = 2000
	// firstMeasuringLevel is the format level of the first release that answers MeasureLag.
	firstMeasuringLevel = 2
)

// backlogs has one entry for all the groups at a position. A remembered time holds even while the leader is silent.
type backlogs map[group.Position]insight.Backlog

// age gives a lag in seconds, if it is known.
func age(backlog insight.Backlog, now time.Time) (seconds float64, known bool) {
	if backlog.Drained || backlog.OldestMs == 0 {
		return 0, backlog.Drained
	}
	return float64(max(now.UnixMilli()-backlog.OldestMs, 0)) / 1000, true
}

// lagMeter asks the leaders of partitions what lies ahead of committed offsets.
type lagMeter struct {
	config *config.Node
	local  func(insight.MeasureLag) insight.Backlogs
	dial   peer.Dial

	lifetime    context.Context
	endLifetime context.CancelFunc
	askers      sync.WaitGroup

	// turn is held for a whole measurement, and guards the fields after it.
	turn    chan struct{}
	leaders map[int32]*leader
	// last spares the leaders a read for every group that has not moved.
	last backlogs
}

// leader is the way to one broker.
type leader struct {
	// conn is nil for this broker.
	conn    *peer.Conn
	address string
	// busy is set while a question is open. No scrape waits for a broker that owes an earlier one.
	busy atomic.Bool
}

// inquiry is one scrape's business with one leader.
type inquiry struct {
	positions []group.Position
	asked     []insight.Position
	answers   []insight.Backlog
}

func newLagMeter(settings *config.Node, local func(insight.MeasureLag) insight.Backlogs, dial peer.Dial) *lagMeter {
	m := &lagMeter{config: settings, local: local, dial: dial, turn: make(chan struct{}, 1), leaders: map[int32]*leader{}}
	m.lifetime, m.endLifetime = context.WithCancel(context.Background())
	return m
}

// measure takes positions that exist in image.
func (m *lagMeter) measure(image *metadata.Image, groups []group.Progress) backlogs {
	m.turn <- struct{}{}
	defer func() { <-m.turn }()
	if m.lifetime.Err() != nil {
		return nil
	}
	found, inquiries := m.plan(image, groups)
	answered, open := make(chan *inquiry, len(inquiries)), 0
	for id, q := range inquiries {
		if to := m.leader(image.Broker(id)); to != nil && to.busy.CompareAndSwap(false, true) {
			open++
			m.askers.Go(func() {
				q.answers = m.ask(to, q.asked)
				to.busy.Store(false)
				answered <- q
			})
		}
	}
	m.last = found
	timeout := time.After(patience)
	for range open {
		select {
		case q := <-answered:
			for i, backlog := range q.answers {
				if q.asked[i].Timed {
					backlog.OldestMs = found[q.positions[i]].OldestMs
				}
				found[q.positions[i]] = backlog
			}
		case <-timeout:
			return found
		}
	}
	return found
}

// plan sorts the distinct positions by leader. It starts each one's backlog with the time that is remembered.
func (m *lagMeter) plan(image *metadata.Image, groups []group.Progress) (backlogs, map[int32]*inquiry) {
	found, inquiries := make(backlogs, len(m.last)), map[int32]*inquiry{}
	for _, g := range groups {
		for _, p := range g.Positions {
			found[p] = insight.Backlog{OldestMs: m.last[p].OldestMs}
		}
	}
	// A map's order varies, so it is not always the same groups for which the reading time runs out.
	for p, remembered := range found {
		id := image.Topic(p.Topic).Partitions[p.Partition].Leader
		if inquiries[id] == nil {
			inquiries[id] = &inquiry{}
		}
		q := inquiries[id]
		q.positions = append(q.positions, p)
		q.asked = append(q.asked, insight.Position{Topic: p.Topic, Partition: p.Partition, Offset: p.Offset, Timed: remembered.OldestMs != 0})
	}
	return found, inquiries
}

// leader is nil for a broker that cannot be asked.
func (m *lagMeter) leader(broker *metadata.Broker) *leader {
	if broker == nil || broker.MaxLevel < firstMeasuringLevel {
		return nil
	}
	var address string
	if broker.ID != m.config.ID {
		endpoint, found := broker.Endpoint(m.config.InterBrokerListener)
		if !found {
			return nil
		}
		address = endpoint.Address()
	}
	if known := m.leaders[broker.ID]; known != nil && known.address == address {
		return known
	} else if known != nil {
		known.conn.Close()
	}
	to := &leader{address: address}
	if address != "" {
		to.conn = peer.New(peer.Options{Dial: m.dial, Address: address, ClientID: "tidemark-lag"})
	}
	m.leaders[broker.ID] = to
	return to
}

// ask gives the answers for as many of the first positions as it can.
func (m *lagMeter) ask(to *leader, positions []insight.Position) (answers []insight.Backlog) {
	ctx, cancel := context.WithTimeout(m.lifetime, askTimeout)
	defer cancel()
	readUntil := time.Now().Add(readingTime)
	for some := range slices.Chunk(positions, maxAsked) {
		question := insight.MeasureLag{Positions: some, ReadMs: time.Until(readUntil).Milliseconds()}
		answer, err := m.exchange(ctx, to, question)
		if err != nil && !errors.Is(err, peer.ErrNotSent) {
			// The other end may have closed the connection since the last scrape.
			answer, err = m.exchange(ctx, to, question)
		}
		if err != nil || len(answer.Backlogs) != len(some) {
			break
		}
		answers = append(answers, answer.Backlogs...)
	}
	return answers
}

func (m *lagMeter) exchange(ctx context.Context, to *leader, question insight.MeasureLag) (insight.Backlogs, error) {
	if to.conn == nil {
		return m.local(question), nil
	}
	response, err := to.conn.Request(ctx, &insight.Request[insight.MeasureLag, insight.Backlogs]{Question: question})
	if err != nil {
		return insight.Backlogs{}, err
	}
	return response.(*insight.Response[insight.MeasureLag, insight.Backlogs]).Answer, nil
}

func (m *lagMeter) close() {
	m.endLifetime()
	m.turn <- struct{}{}
	defer func() { <-m.turn }()
	m.askers.Wait()
	for _, to := range m.leaders {
		if to.conn != nil {
			to.conn.Close()
		}
	}
}
