package node_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// liveProbes shows, for each dynamic broker setting that is no default for
// topics, that a running node obeys a change. The partition package checks the rest.
func liveProbes() map[string]func(*cluster) {
	return map[string]func(*cluster){
		"max.connections":                       probeConnections(2, 0, "max.connections=2"),
		"max.connections.per.ip":                probeConnections(2, 2, "max.connections.per.ip=2"),
		"max.connections.per.ip.overrides":      probeAddressOverrides,
		"max.connection.creation.rate":          probeConnections(3, 0, "max.connection.creation.rate=3"),
		"group.consumer.assignment.interval.ms": probeAssignmentInterval,

		"transaction.partition.verification.enable": probeVerification,

		"num.replica.fetchers":                probeFetchers,
		"producer.id.expiration.ms":           probeProducerExpiry,
		"log.cleaner.threads":                 probeHeldCleaner("log.cleaner.threads=0", "log.cleaner.threads=2"),
		"log.cleaner.backoff.ms":              probeHeldCleaner("log.cleaner.backoff.ms=86400000", "log.cleaner.backoff.ms=1000"),
		"log.cleaner.io.max.bytes.per.second": probeHeldCleaner("log.cleaner.io.max.bytes.per.second=1", "log.cleaner.io.max.bytes.per.second=1e9"),
		"log.cleaner.dedupe.buffer.size":      probeKeyMap("log.cleaner.dedupe.buffer.size=1000"),
		"log.cleaner.io.buffer.load.factor":   probeKeyMap("log.cleaner.io.buffer.load.factor=0.1"),
		"log.cleaner.io.buffer.size":          probeCleanersReads,
	}
}

func TestEveryDynamicBrokerSettingActsWithoutARestart(t *testing.T) {
	settings, err := config.Load(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range settings.DescribeBroker(config.Layers{}) {
		if entry.ReadOnly || !entry.Honoured || isTopicDefault(settings, entry.Key) {
			continue
		}
		t.Run(entry.Key, func(t *testing.T) {
			probe := liveProbes()[entry.Key]
			if probe == nil {
				t.Fatal("nothing shows that a change acts: read it from Broker.Settings, and add a probe")
			}
			inCluster(t, probe)
		})
	}
}

func isTopicDefault(settings *config.Node, key string) bool {
	return slices.ContainsFunc(settings.DescribeTopic(config.Layers{Broker: map[string]string{key: ""}}), func(e config.Entry) bool {
		return e.Source == config.SourceBroker
	})
}

// probeFetchers changes their number while writes are being copied.
func probeFetchers(c *cluster) {
	const voter = "controller.quorum.voters=4@n4:9093"
	c.add(4, controllerOnly, voter, "min.insync.replicas=3").launch()
	nodes := c.three(brokerOnly, voter)
	leader := nodes[0]
	leader.mustCreate("t", 30, 3)
	connections := func() int {
		time.Sleep(time.Second)
		return int(leader.metric("tidemark_connections_open"))
	}
	for _, fetchers := range []int{3, 1, 2} {
		each(nodes[:2], func(m *machine) {
			if m != leader {
				m.alter(nil, fmt.Sprint("num.replica.fetchers=", fetchers))
				return
			}
			for range 20 {
				leader.mustAnswerAWrite("t", kafka.None)
			}
		})
		if got := connections(); got != 2*fetchers {
			c.t.Errorf("two followers with %d fetchers each have %d connections", fetchers, got)
		}
		leader.mustAnswerAWrite("t", kafka.None)
	}
}

func probeProducerExpiry(c *cluster) {
	m := c.sole("producer.id.expiration.check.interval.ms=1000")
	m.mustCreate("t", 1, 1)
	var builder record.Builder
	builder.SetProducer(7, 0, 0)
	builder.Add(time.Now().UnixMilli(), nil, nil)
	isRemembered := func() bool {
		time.Sleep(5 * time.Second)
		return m.mustWrite("t", builder.Batch()) == 0
	}
	m.mustWrite("t", builder.Batch())
	before := isRemembered()
	m.alter(m, "producer.id.expiration.ms=1000")
	if after := isRemembered(); !before || after {
		c.t.Errorf("a repeat was recognized: %v before the change, and %v after", before, after)
	}
}

// cleanerNotices is longer than the cleaner's longest sleep.
const cleanerNotices = 16 * time.Second

// dirty makes a compacted topic whose one sealed segment has 100 keys, and gives the cleaner time.
func (m *machine) dirty(topic string) {
	m.t.Helper()
	m.mustCreate(topic, 1, 1)
	m.alter(topic, "cleanup.policy=compact", "segment.ms=1")
	for key := range 101 {
		var builder record.Builder
		builder.Add(time.Now().UnixMilli()+int64(key/100*2), fmt.Append(nil, key), make([]byte, 1000))
		m.mustWrite(topic, builder.Batch())
	}
	time.Sleep(cleanerNotices)
}

// probeHeldCleaner starts with a setting that keeps any cleaning from finishing.
func probeHeldCleaner(hold, release string) func(*cluster) {
	return func(c *cluster) {
		m := c.sole(hold)
		time.Sleep(time.Second) // the first round waits for no backoff
		m.dirty("t")
		c.mustNotHaveLogged("compacted a partition")
		m.alter(nil, release)
		// A throttled cleaning has a sleep of its own to finish.
		c.within(2*cleanerNotices, "a cleaning", func() bool { return c.logged("compacted a partition").Len() > 0 })
	}
}

// probeKeyMap makes a change that leaves too little room for 100 keys.
func probeKeyMap(change string) func(*cluster) {
	return func(c *cluster) {
		m := c.sole("log.cleaner.dedupe.buffer.size=10000")
		overflowed := func(topic string) bool {
			m.dirty(topic)
			return c.logged("compacted a partition").FilterField(zap.Bool("key_map_full", true)).Len() > 0
		}
		before := overflowed("before")
		m.alter(m, change)
		if after := overflowed("after"); before || !after {
			c.t.Errorf("the map was full: %v before the change, and %v after", before, after)
		}
	}
}

func probeCleanersReads(c *cluster) {
	m := c.sole()
	var reads atomic.Int64
	m.disk.SetFault(func(op vfs.Op, path string) error {
		if op == vfs.OpRead && strings.HasSuffix(path, ".log") {
			reads.Add(1)
		}
		return nil
	})
	m.dirty("before")
	before := reads.Swap(0)
	m.alter(m, "log.cleaner.io.buffer.size=4096")
	m.dirty("after")
	if after := reads.Load(); before == 0 || after < 4*before {
		c.t.Errorf("a cleaning took %d reads with a large buffer, and %d with a small one", before, after)
	}
}

func TestNoStoredValueStopsAStart(t *testing.T) {
	for _, extreme := range [][]string{{"-9223372036854775808", "-2147483648", "-1", "0", "1"}, {"9223372036854775807", "2147483647", "1"}} {
		inCluster(t, func(c *cluster) {
			m := c.sole()
			m.dirty("t")
			var stored int
			for _, entry := range m.config().DescribeBroker(config.Layers{}) {
				// The lowest limits on connections would keep this test out, but not the node from starting.
				if strings.HasPrefix(entry.Key, "max.connection") && extreme[0][0] == '-' {
					continue
				}
				if !entry.ReadOnly && slices.ContainsFunc(extreme, func(value string) bool { return m.tryAlter(nil, entry.Key+"="+value) == nil }) {
					stored++
				}
			}
			if stored < 50 {
				c.t.Fatalf("only %d values were stored", stored)
			}
			for _, end := range []func(){m.stop, m.losePower} {
				end()
				startAll(m)
				time.Sleep(time.Second)
			}
			m.alter("t", "max.message.bytes=1000")
		})
	}
}
