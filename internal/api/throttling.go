package api

import (
	"context"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/quota"
	"github.com/tidemark-broker/tidemark/internal/server"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

const (
	// connectionWork is charged to a request quota for reading a request and writing its answer.
	connectionWork = 20 * time.Microsecond
	// maxTimed bounds the requests that are timed at once, as each keeps a thread while it waits.
	maxTimed = 256
)

// throttling charges requests to their clients' quotas.
type throttling struct {
	ledger *quota.Ledger
	timed  atomic.Int32
	paused *prometheus.CounterVec
}

func newThrottling(options Options) *throttling {
	paused := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "tidemark_quota_throttle_seconds_total",
		Help: "Time for which connections were told to pause, by the quota that they passed.",
	}, []string{"quota"})
	options.Metrics.MustRegister(paused)
	return &throttling{ledger: quota.NewLedger(options.Config.Limits.QuotaWindow), paused: paused}
}

// quotaRules is nil unless some quota is set.
func (a *API) quotaRules() *quota.Rules {
	if a.Broker == nil {
		return nil
	}
	return a.Broker.Quotas()
}

func quotaClient(c call) quota.Client {
	return quota.Client{User: strings.TrimPrefix(c.client.Principal, "User:"), ID: c.clientID}
}

// serveWithinQuotas is e.serve, with a pause in the answer if the client has passed a quota.
func (a *API) serveWithinQuotas(e *endpoint, c call, request *server.Request, out *wire.Response) (server.Later, error) {
	rules := a.quotaRules()
	if rules == nil || a.isExempt(e, c, request) {
		return e.serve(a, c, request, out)
	}
	t, client := a.throttling, quotaClient(c)
	var written, read quota.Limit
	switch e.key {
	case kmsg.Produce:
		written = rules.Find(quota.Produce, client)
	case kmsg.Fetch:
		read = rules.Find(quota.Fetch, client)
	default:
	}
	work := rules.Find(quota.Request, client)
	if !work.IsSet() && !written.IsSet() && !read.IsSet() {
		return e.serve(a, c, request, out)
	}

	var (
		later server.Later
		err   error
	)
	used := t.timeIf(work.IsSet(), func() { later, err = e.serve(a, c, request, out) })
	if e.key == kmsg.Fetch && c.client.Peer {
		return later, err // a follower's first fetch
	}
	now := time.Now()
	pause := max(
		t.count(quota.Request, t.ledger.SpendTime(work, used+connectionWork, now)),
		t.count(quota.Produce, t.ledger.SpendBytes(written, int64(len(request.Body)), now)))
	if later == nil {
		t.finish(out, pause, read)
		return nil, err
	}
	// The next Produce does not wait for this one's answer, so the muting cannot either.
	out.Throttle(pause)
	return func(ctx context.Context, out *wire.Response) error {
		err := later(ctx, out)
		t.finish(out, pause-time.Since(now), read)
		return err
	}, err
}

// isExempt covers the cluster's own work, and logging in, before which the user is unknown.
func (a *API) isExempt(e *endpoint, c call, request *server.Request) bool {
	switch e.key {
	case kmsg.Produce:
		return false
	case kmsg.Fetch:
		return c.client.Peer
	case kmsg.SASLHandshake, kmsg.SASLAuthenticate:
		return true
	default:
		return a.onControllerListener(c) || isOnlyForNodes(request) && a.accessOf(c).May(acl.ClusterAction, acl.Cluster())
	}
}

// finish charges an answer's size, and puts the longer of the two pauses into it.
func (t *throttling) finish(out *wire.Response, pause time.Duration, read quota.Limit) {
	if read.IsSet() {
		pause = max(pause, t.count(quota.Fetch, t.ledger.SpendBytes(read, out.FrameBytes(), time.Now())))
	}
	// A shorter one cannot be told, and stays owed.
	if pause >= time.Millisecond {
		out.Throttle(pause)
	}
}

func (t *throttling) count(kind quota.Kind, pause time.Duration) time.Duration {
	if pause < time.Millisecond {
		return 0
	}
	t.paused.WithLabelValues(kind.Key()).Add(pause.Seconds())
	return pause
}

// timeIf runs work and, if wanted, returns the processor time that it took.
// The clock on the wall would count waiting for replicas or the controller too.
func (t *throttling) timeIf(wanted bool, work func()) time.Duration {
	if wanted {
		defer t.timed.Add(-1)
		wanted = t.timed.Add(1) <= maxTimed
	}
	if !wanted {
		work()
		return 0
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := threadTime()
	work()
	return threadTime() - before
}

func threadTime() time.Duration {
	var reading unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &reading) // without this clock, connectionWork alone is charged
	return time.Duration(reading.Nano())
}

// fitFetchToQuota keeps one answer from being many seconds' worth of the client's quota.
func (a *API) fitFetchToQuota(c call, request *kmsg.FetchRequest) {
	if rules := a.quotaRules(); rules != nil && !c.client.Peer {
		if limit := rules.Find(quota.Fetch, quotaClient(c)); limit.IsSet() {
			request.MaxBytes = min(request.MaxBytes, int32(limit.ReadBytes()))
		}
	}
}
