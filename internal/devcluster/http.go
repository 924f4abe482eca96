package devcluster

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/web"
)

// APIPath is what all of the routes start with.
const APIPath = "/api/dev/"

// answerWithin leaves time to answer before the HTTP server gives up.
const answerWithin = 25 * time.Second

// Status is the cluster's brokers, and the faults in force.
type Status struct {
	Brokers  []BrokerStatus   `json:"brokers"`
	Failures []PendingFailure `json:"failures"`
	LostAcks int              `json:"lostAcks"`
}

// BrokerStatus is one broker's part of a Status.
type BrokerStatus struct {
	ID        int    `json:"id"`
	Address   string `json:"address"`
	Running   bool   `json:"running"`
	Isolated  bool   `json:"isolated"`
	Held      bool   `json:"held"`
	LatencyMs int64  `json:"latencyMs"`
}

// PendingFailure is what is left of a Fail.
type PendingFailure struct {
	Request string `json:"request"`
	Error   string `json:"error"`
	Count   int    `json:"count"`
}

// Status tells how things stand.
func (c *Cluster) Status() Status {
	status := Status{Failures: []PendingFailure{}}
	for _, b := range c.brokers {
		r := b.current.Load()
		status.Brokers = append(status.Brokers, BrokerStatus{
			ID: b.id, Address: b.address(), Running: r != nil && !r.hasFailed(),
			Isolated: b.isolation.isShut(), Held: b.hold.isShut(), LatencyMs: b.latency.length().Milliseconds(),
		})
	}
	c.script.mu.Lock()
	defer c.script.mu.Unlock()
	status.LostAcks = c.script.lostAcks
	for _, key := range slices.Sorted(maps.Keys(c.script.failures)) {
		if f := c.script.failures[key]; f.count > 0 {
			status.Failures = append(status.Failures, PendingFailure{key.Name(), f.code.Error(), f.count})
		}
	}
	return status
}

// Located answers the question for a leader or a coordinator.
type Located struct {
	Broker int `json:"broker"`
}

// API serves the routes under APIPath. It belongs behind web.Guard.
func (c *Cluster) API() http.Handler {
	mux := http.NewServeMux()
	handle := func(method, path string, answer func(*http.Request) (any, error)) {
		mux.HandleFunc(method+" "+APIPath+path, func(w http.ResponseWriter, r *http.Request) { respond(w, r, answer) })
	}
	handle(http.MethodGet, "status", func(*http.Request) (any, error) { return c.Status(), nil })
	handle(http.MethodGet, "leader", func(r *http.Request) (any, error) {
		index, err := strconv.Atoi(r.FormValue("partition"))
		if err != nil {
			return nil, mistakef("give a topic and a partition, as in ?topic=orders&partition=0")
		}
		id, err := c.Leader(r.Context(), r.FormValue("topic"), index)
		return Located{id}, err
	})
	handle(http.MethodGet, "coordinator", func(r *http.Request) (any, error) {
		id, err := c.Coordinator(r.Context(), r.FormValue("group"))
		return Located{id}, err
	})
	faults := c.faultRoutes()
	for name, inflict := range faults {
		handle(http.MethodPost, "faults/"+name, func(r *http.Request) (any, error) {
			if err := inflict(r); err != nil {
				return nil, err
			}
			return c.Status(), nil
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		web.WriteError(w, http.StatusNotFound, fmt.Errorf("there is no %s %s; under %s, GET status, leader or coordinator, or POST faults/ and one of %s",
			r.Method, r.URL.Path, APIPath, strings.Join(slices.Sorted(maps.Keys(faults)), ", ")))
	})
	return mux
}

func respond(w http.ResponseWriter, r *http.Request, answer func(*http.Request) (any, error)) {
	// A caller that hangs up must not leave a restart or a reset half done.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), answerWithin)
	defer cancel()
	switch value, err := answer(r.WithContext(ctx)); {
	case err == nil:
		web.WriteJSON(w, http.StatusOK, value)
	case isMistake(err):
		web.WriteError(w, http.StatusBadRequest, err)
	default:
		web.WriteError(w, http.StatusServiceUnavailable, err)
	}
}

// The bodies of the faults.
type (
	brokerBody struct {
		Broker int `json:"broker"`
	}
	delayBody struct {
		Broker    int  `json:"broker"`
		LatencyMs *int `json:"latencyMs"`
	}
	leaderBody struct {
		Topic     string `json:"topic"`
		Partition int    `json:"partition"`
		To        int    `json:"to"`
	}
	coordinatorBody struct {
		Group           string `json:"group"`
		TransactionalID string `json:"transactionalId"`
		To              int    `json:"to"`
	}
	countBody struct {
		Count *int `json:"count"`
	}
	failBody struct {
		Request string `json:"request"`
		Error   string `json:"error"`
		countBody
	}
)

func (b countBody) count() int {
	if b.Count == nil {
		return 1
	}
	return *b.Count
}

func withBody[Body any](inflict func(context.Context, Body) error) func(*http.Request) error {
	return func(r *http.Request) error {
		var body Body
		if err := web.ReadJSON(r, &body); err != nil {
			return mistake{err}
		}
		return inflict(r.Context(), body)
	}
}

func (c *Cluster) faultRoutes() map[string]func(*http.Request) error {
	onBroker := func(inflict func(context.Context, int) error) func(*http.Request) error {
		return withBody(func(ctx context.Context, b brokerBody) error { return inflict(ctx, b.Broker) })
	}
	return map[string]func(*http.Request) error{
		"stop": onBroker(c.Stop), "crash": onBroker(c.Crash), "restart": onBroker(c.Restart),
		"isolate": onBroker(c.Isolate), "hold": onBroker(c.Hold), "heal": onBroker(c.Heal),
		"delay": withBody(func(ctx context.Context, b delayBody) error {
			if b.LatencyMs == nil || *b.LatencyMs < 0 || *b.LatencyMs > math.MaxInt32 {
				return mistakef("give latencyMs, from 0 to %d", math.MaxInt32)
			}
			return c.Delay(ctx, b.Broker, time.Duration(*b.LatencyMs)*time.Millisecond)
		}),
		"move-leader": withBody(func(ctx context.Context, b leaderBody) error { return c.MoveLeader(ctx, b.Topic, b.Partition, b.To) }),
		"move-coordinator": withBody(func(ctx context.Context, b coordinatorBody) error {
			switch {
			case (b.Group == "") == (b.TransactionalID == ""):
				return mistakef("give either a group or a transactionalId")
			case b.Group == "":
				return c.moveCoordinator(ctx, kafka.TransactionStateTopic, b.TransactionalID, b.To)
			}
			return c.MoveCoordinator(ctx, b.Group, b.To)
		}),
		"fail":      withBody(func(ctx context.Context, b failBody) error { return c.Fail(ctx, b.Request, b.Error, b.count()) }),
		"lose-acks": withBody(func(ctx context.Context, b countBody) error { return c.LoseAcks(ctx, b.count()) }),
		"reset":     withBody(func(ctx context.Context, _ struct{}) error { return c.Reset(ctx) }),
	}
}
