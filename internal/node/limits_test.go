package node_test

import (
	"fmt"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/peer"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// connect returns a connection from a host. It takes no notice of throttle times.
func (m *machine) connect(host, clientID string) *peer.Conn {
	conn := peer.New(peer.Options{Dial: m.network.Host(host).Dial, Address: m.name + ":9092", ClientID: clientID})
	m.t.Cleanup(conn.Close)
	return conn
}

func (m *machine) setQuota(entityType string, name *string, key string, value float64) {
	m.t.Helper()
	result := ask[*kmsg.AlterClientQuotasResponse](m, &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: entityType, Name: name}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: value, Remove: value == 0}},
	}}}).Entries[0]
	if err := kafka.ErrorFromWire(result.ErrorCode, result.ErrorMessage); err != nil {
		m.t.Fatal(err)
	}
}

func (c *cluster) wantAbout(what string, got, want time.Duration) {
	c.t.Helper()
	if math.Abs(float64(got-want)) > 0.12*float64(want) {
		c.t.Errorf("%s took %v, want about %v", what, got, want)
	}
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

// writeKilobytes writes to t in batches of 10, and reports whether it was told to pause.
func (m *machine) writeKilobytes(conn *peer.Conn, count int) (throttled bool) {
	for range count / 10 {
		response, err := conn.Request(m.t.Context(), &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 10_000, Topics: []kmsg.ProduceRequestTopic{
			{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: recordsOfNow(10)}}},
		}})
		if err != nil || response.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode != 0 {
			m.t.Errorf("a write got %+v and %v", response, err)
			break
		}
		throttled = throttled || response.(*kmsg.ProduceResponse).ThrottleMillis > 0
	}
	return throttled
}

func (m *machine) readKilobytes(conn *peer.Conn, count int) (throttled bool) {
	for offset := int64(0); offset < int64(count); {
		request, p := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
		p.FetchOffset, p.PartitionMaxBytes = offset, math.MaxInt32
		request.Version, request.Topics = 12, []kmsg.FetchRequestTopic{{Topic: "t", Partitions: []kmsg.FetchRequestTopicPartition{p}}}
		response, err := conn.Request(m.t.Context(), request)
		if err != nil {
			m.t.Fatal(err)
		}
		fetched := response.(*kmsg.FetchResponse)
		offset += int64(len(fetched.Topics[0].Partitions[0].RecordBatches) / len(recordsOfNow(10)) * 10)
		throttled = throttled || fetched.ThrottleMillis > 0
	}
	return throttled
}

func TestAClientThatIgnoresItsPausesIsHeldToItsQuota(t *testing.T) {
	inCluster(t, func(c *cluster) {
		brokers := c.replicasOfT("3")
		leader := brokers[0]
		for _, key := range []string{"producer_byte_rate", "consumer_byte_rate"} {
			// The default would bind the followers too, if they were clients.
			brokers[1].setQuota("client-id", nil, key, 1)
			brokers[1].setQuota("client-id", new("slow"), key, 50_000)
			brokers[1].setQuota("client-id", new("fast"), key, 1e9)
		}
		slow, fast := leader.connect("client", "slow"), leader.connect("client", "fast")
		var all sync.WaitGroup
		c.wantAbout("writing 300 kB over two connections", timed(func() {
			all.Go(func() { leader.writeKilobytes(leader.connect("client", "slow"), 150) })
			all.Go(func() {
				if took := timed(func() { leader.writeKilobytes(fast, 200) }); took > 500*time.Millisecond {
					c.t.Errorf("another client's writes took %v", took)
				}
			})
			if !leader.writeKilobytes(slow, 150) {
				c.t.Error("the writer was not told to pause")
			}
			all.Wait()
		}), 6*time.Second)
		c.wantAbout("reading 500 kB", timed(func() {
			if !leader.readKilobytes(slow, 500) || leader.readKilobytes(fast, 500) {
				c.t.Error("the wrong reader was told to pause")
			}
		}), 10*time.Second)
	})
}

func TestAQuotaOutlivesARestartAndEndsWithItsRemoval(t *testing.T) {
	inCluster(t, func(c *cluster) {
		m := c.sole()
		m.mustCreate("t", 1, 1)
		m.setQuota("user", new("ANONYMOUS"), "producer_byte_rate", 1)
		m.stop()
		startAll(m)
		muted := m.connect("client", "a")
		if !m.writeKilobytes(muted, 10) {
			c.t.Error("the quota is gone")
		}
		var waiting sync.WaitGroup
		waiting.Go(func() { _, _ = muted.Request(c.t.Context(), &kmsg.MetadataRequest{Version: 12}) })
		m.setQuota("user", new("ANONYMOUS"), "producer_byte_rate", 0)
		if m.writeKilobytes(m.connect("client", "a"), 100) {
			c.t.Error("the quota is still there")
		}
		if took := timed(func() { m.stop(); waiting.Wait() }); took > time.Second {
			c.t.Errorf("a muted connection made the stop take %v", took)
		}
	})
}

// admits opens connections from a host, keeps them, and counts those that are served.
func (m *machine) admits(host string, tries int) (served int) {
	time.Sleep(time.Millisecond) // so that those which were closed are gone
	for range tries {
		if _, err := m.connect(host, "app").Request(m.t.Context(), &kmsg.MetadataRequest{Version: 12}); err == nil {
			served++
		}
	}
	return served
}

func (m *machine) mustAdmit(host string, want int) {
	m.t.Helper()
	if got := m.admits(host, want+2); got != want {
		m.t.Errorf("%s took %d connections from %s, want %d", m.name, got, host, want)
	}
}

// probeConnections makes a change, after which two hosts in turn get so many connections.
func probeConnections(first, second int, settings ...string) func(*cluster) {
	return func(c *cluster) {
		m := c.sole()
		m.alter(m, settings...)
		m.mustAdmit("x", first)
		m.mustAdmit("y", second)
		if c.logged("one too many").Len() == 0 {
			c.t.Error("no refusal was logged")
		}
	}
}

func probeAddressOverrides(c *cluster) {
	m := c.sole("max.connections.per.ip=1")
	socket, err := c.network.Host("x").Dial(c.t.Context(), "n1:9092")
	if err != nil {
		c.t.Fatal(err)
	}
	_ = socket.Close()
	m.alter(nil, fmt.Sprintf("max.connections.per.ip.overrides=%s:3", socket.LocalAddr().(*net.TCPAddr).IP))
	m.mustAdmit("x", 3)
	m.mustAdmit("y", 1)
}

func TestLimitsOfAListenerAndOfAnAddressesRate(t *testing.T) {
	inCluster(t, probeConnections(2, 0, "listener.name.plaintext.max.connections=2", "max.connections=9"))
	inCluster(t, func(c *cluster) {
		m := c.sole()
		m.setQuota("ip", nil, "connection_creation_rate", 2)
		m.mustAdmit("x", 2)
		m.mustAdmit("y", 2)
		time.Sleep(time.Second)
		m.mustAdmit("x", 2)
	})
}

func TestNodesConnectToABrokerThatIsFull(t *testing.T) {
	inCluster(t, func(c *cluster) {
		brokers := c.replicasOfT("3", "max.connections=3")
		leader := brokers[0]
		writer := leader.connect("client", "app")
		leader.writeKilobytes(writer, 10)
		leader.mustAdmit("x", 2)
		brokers[1].stop()
		// Connections that say nothing may not take the room for proving oneself a node.
		for range 100 {
			socket, err := c.network.Host("y").Dial(c.t.Context(), leader.name+":9092")
			if err != nil {
				c.t.Fatal(err)
			}
			defer socket.Close()
		}
		startAll(brokers[1])
		if took := timed(brokers[2].awaitFullISRs); took > 2*time.Second {
			c.t.Errorf("the follower took %v to return", took)
		}
		leader.writeKilobytes(writer, 10)
		c.within(6*time.Second, "three clients and two followers", func() bool { return leader.metric("tidemark_connections_open") == 5 })
	})
}

func TestReplicationThrottleSlowsOnlyReplicasThatAreOutOfSync(t *testing.T) {
	for _, side := range []string{"leader", "follower"} {
		t.Run(side, func(t *testing.T) {
			inCluster(t, func(c *cluster) {
				brokers := c.replicasOfT("2")
				leader, returning := brokers[0], brokers[1]
				writer := leader.connect("client", "app")
				isInSync := func() bool { return slices.Contains(leader.topics()["t"][0].ISR, returning.id) }
				fallBehind := func() {
					returning.stop()
					if took := timed(func() { leader.writeKilobytes(writer, 500) }); took > time.Second {
						c.t.Errorf("writes to the replicas in sync took %v", took)
					}
					startAll(returning)
				}
				catchUp := func() time.Duration { return timed(func() { c.within(time.Minute, "a return", isInSync) }) }
				leader.alter(nil, side+".replication.throttled.rate=50000")
				leader.alter("t", side+".replication.throttled.replicas=*")
				fallBehind()
				c.wantAbout("copying 500 kB", catchUp(), 10*time.Second)

				leader.alter(nil, side+".replication.throttled.rate=1")
				fallBehind()
				if time.Sleep(5 * time.Second); isInSync() {
					c.t.Error("the replica came back at a byte a second")
				}
				leader.alter("t", fmt.Sprintf("%s.replication.throttled.replicas=0:%d,1:%d,1:%d", side, brokers[2].id, leader.id, returning.id))
				if took := catchUp(); took > time.Second {
					c.t.Errorf("a replica that is off the list took %v", took)
				}
			})
		})
	}
}

func TestAThrottledMoveBetweenDirectoriesUnderWrites(t *testing.T) {
	inCluster(t, func(c *cluster) {
		m := c.sole("log.dirs=/data,/more")
		m.mustCreate("t", 1, 1)
		writer := m.connect("client", "app")
		m.writeKilobytes(writer, 400)
		m.alter(m, "replica.alter.log.dirs.io.max.bytes.per.second=100000")
		ask[*kmsg.AlterReplicaLogDirsResponse](m, &kmsg.AlterReplicaLogDirsRequest{Version: 2, Dirs: []kmsg.AlterReplicaLogDirsRequestDir{
			{Dir: "/more", Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: "t", Partitions: []int32{0}}}},
		}})
		written := int64(400)
		c.wantAbout("moving 400 kB", timed(func() {
			for len(ask[*kmsg.DescribeLogDirsResponse](m, &kmsg.DescribeLogDirsRequest{Version: 4}).Dirs[0].Topics) > 0 {
				m.mustWrite("t", recordsOfNow(1))
				written++
				time.Sleep(100 * time.Millisecond)
			}
		}), 4*time.Second)
		m.losePower()
		startAll(m)
		if next := m.mustWrite("t", recordsOfNow(1)); next != written {
			c.t.Errorf("the log ends at %d after a power loss, want %d", next, written)
		}
	})
}

func TestAStalledDeletionDoesNotDelayAFailover(t *testing.T) {
	inCluster(t, func(c *cluster) {
		brokers := c.replicasOfT("2")
		brokers[0].mustCreate("large", 6, 3)
		for _, m := range brokers {
			m.disk.SetFault(func(op vfs.Op, path string) error {
				if op == vfs.OpRename && (strings.HasSuffix(path, "-delete") || m == brokers[1] && strings.HasSuffix(path, "t-0/leader-epoch-checkpoint")) {
					time.Sleep(10 * time.Second)
				}
				return nil
			})
		}
		ask[*kmsg.DeleteTopicsResponse](brokers[0], &kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: 10_000, TopicNames: []string{"large"}})
		brokers[0].freeze()
		if took := timed(brokers[1].awaitLead); took > 4*time.Second {
			c.t.Errorf("the failover took %v", took)
		}
		time.Sleep(2 * time.Minute) // a stop would wait for the disk on a mutex, which halts the clock
	})
}
