package sim

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

const (
	brokerPort     = 9092
	controllerPort = 9093
	// cleanupInterval is how often a node looks for logs to compact or to shorten.
	cleanupInterval = 400 * time.Millisecond
)

// shape says what a cluster is made of.
type shape struct {
	// Node ids start at 1, and go to the kinds in this order.
	combined, brokers, controllers int
	replicas, minISR               int
	// flushes is flush.messages=1 on every topic.
	flushes bool
	// segmentBytes is 0 for the default.
	segmentBytes int
	// latency keeps messages in flight when a fault strikes. Without it, nodes race each other instead.
	latency time.Duration
	// settings go into every node's file.
	settings map[string]any
	// mayLoseRecords is for scripts that go beyond the promise on purpose.
	mayLoseRecords bool
}

// threeNodes is the usual cluster. Its leaders move only when a script moves them.
func threeNodes() shape {
	return shape{combined: 3, replicas: 3, minISR: 2, latency: time.Millisecond, settings: map[string]any{
		"replica.lag.time.max.ms":      10_000,
		"auto.leader.rebalance.enable": false,
	}}
}

// separateController is for scripts in which most brokers are down at once.
func separateController() shape {
	s := threeNodes()
	s.combined, s.brokers, s.controllers = 0, 3, 1
	return s
}

func drawShape(rng *rand.Rand) shape {
	s := threeNodes()
	switch rng.IntN(20) {
	case 0, 1, 2:
		s.brokers = 1
	case 3, 4:
		s.combined, s.brokers, s.controllers = 0, 3, 3
	case 5:
		s = separateController()
	case 6:
		s.combined = 5
	case 7:
		s.combined, s.replicas, s.minISR = 5, 5, 3
	}
	s.flushes = rng.IntN(4) == 0
	s.segmentBytes = oneOf(rng, 0, 2000, 6000)
	s.latency = oneOf(rng, 0, time.Millisecond, time.Millisecond, 8*time.Millisecond)
	s.settings = map[string]any{
		"replica.lag.time.max.ms":                         oneOf(rng, 600, 1000, 2500),
		"broker.session.timeout.ms":                       oneOf(rng, 1000, 2000),
		"replica.high.watermark.checkpoint.interval.ms":   oneOf(rng, 500, 5000),
		"metadata.log.max.record.bytes.between.snapshots": oneOf(rng, 1000, 20<<20),
		"auto.leader.rebalance.enable":                    oneOf(rng, true, false),
		"leader.imbalance.check.interval.seconds":         3,
		"num.replica.fetchers":                            oneOf(rng, 1, 1, 2),
		"replica.fetch.max.bytes":                         oneOf(rng, 1000, 1<<20, 1<<20),
	}
	return s
}

func oneOf[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func (s shape) nodes() int  { return s.combined + s.brokers + s.controllers }
func (s shape) voters() int { return s.combined + s.controllers }

func (s shape) isBroker(id int32) bool { return int(id) <= s.combined+s.brokers }
func (s shape) isVoter(id int32) bool  { return int(id) <= s.combined || !s.isBroker(id) }

func (s shape) String() string {
	return fmt.Sprintf("%d combined nodes, %d brokers, %d controllers; %d replicas, %d in sync; flushes=%t segmentBytes=%d latency=%v %v",
		s.combined, s.brokers, s.controllers, s.replicas, s.minISR, s.flushes, s.segmentBytes, s.latency, s.settings)
}

func brokerHost(id int32) string     { return fmt.Sprint("broker", id) }
func controllerHost(id int32) string { return fmt.Sprint("controller", id) }
func brokerAddress(id int32) string  { return fmt.Sprint(brokerHost(id), ":", brokerPort) }
func rackOf(id int32) string         { return fmt.Sprint("rack", id) }

// properties is a node's server.properties.
func (s shape) properties(id int32) []byte {
	var voters, roles, listeners []string
	for voter := int32(1); int(voter) <= s.nodes(); voter++ {
		if s.isVoter(voter) {
			voters = append(voters, fmt.Sprintf("%d@%s:%d", voter, controllerHost(voter), controllerPort))
		}
	}
	if s.isBroker(id) {
		roles, listeners = append(roles, "broker"), append(listeners, "PLAINTEXT://"+brokerAddress(id))
	}
	if s.isVoter(id) {
		roles, listeners = append(roles, "controller"), append(listeners, fmt.Sprintf("CONTROLLER://%s:%d", controllerHost(id), controllerPort))
	}
	settings := map[string]any{
		"node.id":                                  id,
		"process.roles":                            strings.Join(roles, ","),
		"listeners":                                strings.Join(listeners, ","),
		"controller.listener.names":                "CONTROLLER",
		"controller.quorum.voters":                 strings.Join(voters, ","),
		"log.dirs":                                 dataDir,
		"broker.rack":                              rackOf(id),
		"replica.selector.class":                   "org.apache.kafka.common.replica.RackAwareReplicaSelector",
		"auto.create.topics.enable":                false,
		"min.insync.replicas":                      s.minISR,
		"offsets.topic.replication.factor":         s.replicas,
		"offsets.topic.num.partitions":             offsetsPartitions,
		"transaction.state.log.num.partitions":     1,
		"transaction.state.log.replication.factor": s.replicas,
		"transaction.state.log.min.isr":            s.minISR,
		"group.initial.rebalance.delay.ms":         0,
		"group.min.session.timeout.ms":             memberTimeout.Milliseconds(),
		"group.consumer.session.timeout.ms":        memberTimeout.Milliseconds(),
		"group.consumer.heartbeat.interval.ms":     moment.Milliseconds(),
		"group.consumer.assignment.interval.ms":    moment.Milliseconds(),
		"log.cleaner.backoff.ms":                   cleanupInterval.Milliseconds(),
		"log.retention.check.interval.ms":          cleanupInterval.Milliseconds(),
	}
	if s.flushes {
		settings["log.flush.interval.messages"] = 1
	}
	maps.Copy(settings, s.settings)
	var file []byte
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		file = fmt.Appendf(file, "%s=%v\n", key, settings[key])
	}
	return file
}
