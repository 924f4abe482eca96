package node_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/memnet"
	"github.com/tidemark-broker/tidemark/internal/node"
	"github.com/tidemark-broker/tidemark/internal/peer"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	threeVoters  = "controller.quorum.voters=1@n1:9093,2@n2:9093,3@n3:9093"
	threeServers = "controller.quorum.bootstrap.servers=n3:9093,n1:9093,n2:9093"

	combined       = "process.roles=broker,controller\nlisteners=PLAINTEXT://:9092,CONTROLLER://:9093"
	controllerOnly = "process.roles=controller\nlisteners=CONTROLLER://:9093"
	brokerOnly     = "process.roles=broker\nlisteners=PLAINTEXT://:9092"

	metadataDir = "/data/__tidemark_metadata"
)

// cluster is machines on a network in memory. Its clock is synctest's, so the
// times that tests assert are those of the protocol and not of this computer.
type cluster struct {
	t        *testing.T
	network  *memnet.Network
	machines []*machine
	log      *zap.Logger
	logs     *observer.ObservedLogs
}

// machine is a host with a disk, on which one node after another may run.
type machine struct {
	*cluster
	id       int32
	name     string
	host     *memnet.Host
	settings string
	disk     *vfs.Mem
	process  *process
}

// process is one run of a node.
type process struct {
	cancel  context.CancelFunc
	dead    atomic.Bool
	metrics *prometheus.Registry
	started chan struct{} // closed when node or err is set
	node    *node.Node
	err     error
}

func inCluster(t *testing.T, test func(*cluster)) {
	t.Helper()
	synctest.Test(t, func(bubble *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		c := &cluster{t: bubble, network: memnet.New(), log: zap.New(core), logs: logs}
		defer func() {
			if t.Failed() || bubble.Failed() {
				for _, line := range logs.All() {
					t.Log(line.Time.Format("04:05.000"), line.LoggerName, line.Message, line.ContextMap())
				}
			}
			for _, m := range c.machines {
				m.kill()
			}
		}()
		test(c)
	})
}

func (c *cluster) add(id int32, settings ...string) *machine {
	return c.addAt(fmt.Sprint("n", id), id, settings...)
}

func (c *cluster) addAt(name string, id int32, settings ...string) *machine {
	m := &machine{cluster: c, id: id, name: name, host: c.network.Host(name), disk: vfs.NewMem()}
	m.settings = fmt.Sprintf("node.id=%d\nlog.dirs=/data\ntidemark.http.address=:9080\ncontroller.listener.names=CONTROLLER\n"+
		"advertised.listeners=PLAINTEXT://%s:9092\n%s", id, name, strings.Join(settings, "\n"))
	c.machines = append(c.machines, m)
	return m
}

// three starts nodes 1 to 3 with the same settings.
func (c *cluster) three(settings ...string) []*machine {
	c.t.Helper()
	return startAll(c.add(1, settings...), c.add(2, settings...), c.add(3, settings...))
}

func startAll(machines ...*machine) []*machine {
	machines[0].t.Helper()
	for _, m := range machines {
		m.launch()
	}
	for _, m := range machines {
		m.mustStart()
	}
	return machines
}

func (m *machine) config() *config.Node {
	m.t.Helper()
	settings, err := config.Load([]byte(m.settings), nil)
	if err != nil {
		m.t.Fatal(err)
	}
	return settings
}

// launch begins a start, and does not wait for it.
func (m *machine) launch() *machine {
	m.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	p := &process{cancel: cancel, metrics: prometheus.NewRegistry(), started: make(chan struct{})}
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		if p.dead.Load() {
			return nil, net.ErrClosed
		}
		return m.host.Dial(ctx, address)
	}
	options := node.Options{
		Config: m.config(), Disk: m.disk, Listen: m.host.Listen, Dial: dial, Log: m.log.Named(m.name), Metrics: p.metrics,
	}
	go func() {
		defer close(p.started)
		p.node, p.err = node.Start(ctx, options)
	}()
	m.process = p
	return m
}

var errStillWaiting = errors.New("the start is still waiting")

func (m *machine) outcome() error {
	select {
	case <-m.process.started:
		return m.process.err
	case <-time.After(15 * time.Second):
		return errStillWaiting
	}
}

func (m *machine) mustStart() {
	m.t.Helper()
	if err := m.outcome(); err != nil {
		m.t.Fatalf("%s: %v", m.name, err)
	}
}

func (m *machine) mustWait() {
	m.t.Helper()
	if err := m.outcome(); !errors.Is(err, errStillWaiting) {
		m.t.Fatalf("the start of %s ended with %v", m.name, err)
	}
}

func (m *machine) mustRefuse(mentions ...string) {
	m.t.Helper()
	m.mustMention(fmt.Sprint(m.outcome()), mentions...)
}

func (c *cluster) mustMention(text string, parts ...string) {
	c.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			c.t.Errorf("%q lacks %q", text, part)
		}
	}
}

// stop is SIGTERM.
func (m *machine) stop() {
	m.t.Helper()
	if err := m.process.node.Stop(); err != nil {
		m.t.Errorf("stop %s: %v", m.name, err)
	}
	m.process = nil
}

// kill is kill -9: the connections close, and the disk keeps every byte.
func (m *machine) kill() { m.endWith(m.disk.Clone(), m.host.Kill) }

func (m *machine) wipe() { m.endWith(vfs.NewMem(), m.host.Kill) }

func (m *machine) losePower() {
	m.endWith(m.disk.Crash(nil), m.host.PowerOff)
	m.host.PowerOn()
}

func (m *machine) endWith(disk *vfs.Mem, silence func()) {
	if p := m.process; p != nil {
		p.dead.Store(true)
		silence()
		p.cancel()
		if <-p.started; p.node != nil {
			_ = p.node.Halt() // a killed process reports nothing
		}
	}
	m.process, m.disk = nil, disk
}

// freeze looks to the other nodes like SIGSTOP.
func (m *machine) freeze() { m.host.Pause() }

func (m *machine) isolate() { m.links(m.network.Cut) }

func (m *machine) reconnect() { m.links(m.network.Heal) }

func (m *machine) links(change func(from, to *memnet.Host)) {
	for _, other := range without(m.machines, m) {
		change(m.host, other.host)
		change(other.host, m.host)
	}
}

func without(machines []*machine, m *machine) []*machine {
	return slices.DeleteFunc(slices.Clone(machines), func(other *machine) bool { return other == m })
}

// within returns once a condition holds, and fails the test if that takes longer than limit.
func (c *cluster) within(limit time.Duration, what string, holds func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("not within %v: %s", limit, what)
		}
	}
}

func (c *cluster) logged(message string) *observer.ObservedLogs {
	return c.logs.FilterMessageSnippet(message)
}

func (c *cluster) mustNotHaveLogged(messages ...string) {
	c.t.Helper()
	for _, message := range messages {
		if lines := c.logged(message).All(); len(lines) > 0 {
			c.t.Errorf("%s logged %q", lines[0].LoggerName, lines[0].Message)
		}
	}
}

// mustStayCalm runs disturb, and checks that it led to no election and no fencing.
func (c *cluster) mustStayCalm(disturb func()) {
	c.t.Helper()
	time.Sleep(time.Second)
	elections, fencings := c.logged("has a leader").Len(), c.logged("fenced").Len()
	disturb()
	time.Sleep(5 * time.Second)
	if c.logged("has a leader").Len() != elections || c.logged("fenced").Len() != fencings {
		c.t.Error("there was a false alarm")
	}
}

func (m *machine) metric(name string) float64 {
	families, err := m.process.metrics.Gather()
	if err != nil {
		m.t.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == name {
			return family.GetMetric()[0].GetGauge().GetValue()
		}
	}
	return 0
}

// active waits for exactly one of machines to be the active controller.
func active(machines []*machine) *machine {
	machines[0].t.Helper()
	var found []*machine
	machines[0].within(5*time.Second, "one active controller", func() bool {
		found = slices.DeleteFunc(slices.Clone(machines), func(m *machine) bool { return m.metric("tidemark_controller_active") == 0 })
		return len(found) == 1
	})
	return found[0]
}

func (m *machine) get(path string) (status int, body string) {
	m.t.Helper()
	client := http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return m.network.Host("client").Dial(ctx, m.name+":9080")
		},
	}}
	response, err := client.Get("http://localhost:9080" + path)
	if err != nil {
		m.t.Fatal(err)
	}
	defer response.Body.Close()
	content, _ := io.ReadAll(response.Body) // a short body fails the caller's check
	return response.StatusCode, string(content)
}

func (m *machine) isReady() bool {
	status, _ := m.get("/readyz")
	return status == http.StatusOK
}

func (m *machine) requestAt(port int, request kmsg.Request) (kmsg.Response, error) {
	conn := peer.New(peer.Options{Dial: m.network.Host("client").Dial, Address: fmt.Sprint(m.name, ":", port)})
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return conn.Request(ctx, request)
}

func ask[Response kmsg.Response](m *machine, request kmsg.Request) Response {
	m.t.Helper()
	response, err := m.requestAt(9092, request)
	if err != nil {
		m.t.Fatal(err)
	}
	return response.(Response)
}

func (m *machine) create(topic string, partitions int32, replicas int16) error {
	response, err := m.requestAt(9092, &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 10_000, Topics: []kmsg.CreateTopicsRequestTopic{
		{Topic: topic, NumPartitions: partitions, ReplicationFactor: replicas},
	}})
	if err != nil {
		return err
	}
	result := response.(*kmsg.CreateTopicsResponse).Topics[0]
	return kafka.ErrorFromWire(result.ErrorCode, result.ErrorMessage)
}

func (m *machine) mustCreate(topic string, partitions int32, replicas int16) {
	m.t.Helper()
	if err := m.create(topic, partitions, replicas); err != nil {
		m.t.Fatalf("create %s through %s: %v", topic, m.name, err)
	}
}

func (m *machine) metadata() *kmsg.MetadataResponse {
	m.t.Helper()
	return ask[*kmsg.MetadataResponse](m, &kmsg.MetadataRequest{Version: 12})
}

func (m *machine) topics() map[string][]kmsg.MetadataResponseTopicPartition {
	m.t.Helper()
	topics := map[string][]kmsg.MetadataResponseTopicPartition{}
	for _, topic := range m.metadata().Topics {
		topics[*topic.Topic] = topic.Partitions
	}
	return topics
}

func (m *machine) mustHaveTopics(want ...string) {
	m.t.Helper()
	if got := slices.Sorted(maps.Keys(m.topics())); !slices.Equal(got, want) {
		m.t.Errorf("%s has the topics %q, want %q", m.name, got, want)
	}
}

// seesAll reports whether the node has partitions, and all of them pass a check.
func (m *machine) seesAll(check func(kmsg.MetadataResponseTopicPartition) bool) bool {
	partitions := slices.Concat(slices.Collect(maps.Values(m.topics()))...)
	return len(partitions) > 0 && !slices.ContainsFunc(partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return !check(p) })
}

func (m *machine) seesLeadersOtherThan(gone *machine) bool {
	return m.seesAll(func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader >= 0 && p.Leader != gone.id })
}

func (m *machine) awaitFullISRs() {
	m.t.Helper()
	m.within(15*time.Second, "full ISRs", func() bool {
		return m.seesAll(func(p kmsg.MetadataResponseTopicPartition) bool { return len(p.ISR) == len(p.Replicas) })
	})
}

func (m *machine) quorum() kmsg.DescribeQuorumResponseTopicPartition {
	m.t.Helper()
	response := ask[*kmsg.DescribeQuorumResponse](m, &kmsg.DescribeQuorumRequest{Version: 2, Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: kafka.MetadataTopic, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}})
	if err := kafka.ErrorFromWire(response.ErrorCode, response.ErrorMessage); err != nil {
		m.t.Fatal(err)
	}
	return response.Topics[0].Partitions[0]
}

func each(machines []*machine, do func(*machine)) {
	var all sync.WaitGroup
	for _, m := range machines {
		all.Go(func() { do(m) })
	}
	all.Wait()
}
