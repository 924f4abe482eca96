package node_test

import (
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// produce writes a record to a topic's first partition, and returns its offset.
func (m *machine) produce(topic string) int64 {
	m.t.Helper()
	leader := m.topics()[topic][0].Leader
	for _, other := range m.machines {
		if other.id == leader {
			m = other
		}
	}
	request := &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 5000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: oneRecord()}}},
	}}
	result := ask[*kmsg.ProduceResponse](m, request).Topics[0].Partitions[0]
	if result.ErrorCode != 0 {
		m.t.Fatalf("produce to %s: error %d", m.name, result.ErrorCode)
	}
	return result.BaseOffset
}

func oneRecord() []byte {
	var batch record.Builder
	batch.Add(time.Now().UnixMilli(), nil, []byte("value"))
	return batch.Batch()
}

func TestASoleNodeKeepsItsDataThroughAnyEnd(t *testing.T) {
	inCluster(t, func(c *cluster) {
		began := time.Now()
		m := startAll(c.add(1, "log.flush.interval.messages=1"))[0]
		if took := time.Since(began); took > 0 {
			t.Errorf("the start waited %v for a timer", took)
		}
		m.mustCreate("t", 1, 1)
		clusterID := *m.metadata().ClusterID
		for i, end := range []func(){m.stop, m.kill, m.losePower, m.stop} {
			if offset := m.produce("t"); offset != int64(i) {
				t.Fatalf("record %d got offset %d", i, offset)
			}
			end()
			began = time.Now()
			startAll(m)
			c.within(0, "a leader", func() bool { return m.topics()["t"][0].Leader == 1 })
			if *m.metadata().ClusterID != clusterID || time.Since(began) > 0 {
				t.Errorf("after %v it is cluster %s", time.Since(began), *m.metadata().ClusterID)
			}
		}
		c.mustStayCalm(func() { time.Sleep(time.Minute) })
		m.mustHaveVoters(1)
	})
}

func TestEachListenerAdvertisesItsOwnAddress(t *testing.T) {
	inCluster(t, func(c *cluster) {
		m := startAll(c.add(1, "listeners=PLAINTEXT://:9092,OUTSIDE://:9094", "advertised.listeners=PLAINTEXT://inner:1,OUTSIDE://outer:2",
			"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,OUTSIDE:PLAINTEXT"))[0]
		for port, want := range map[int]string{9092: "inner", 9094: "outer"} {
			response, err := m.requestAt(port, &kmsg.MetadataRequest{Version: 12})
			if err != nil || response.(*kmsg.MetadataResponse).Brokers[0].Host != want {
				t.Errorf("port %d gives %+v, %v", port, response, err)
			}
		}
	})
}

func TestHTTPEndpoints(t *testing.T) {
	inCluster(t, func(c *cluster) {
		m := startAll(c.add(1))[0]
		for path, want := range map[string]string{"/healthz": "ok", "/readyz": "ready", "/metrics": "tidemark_controller_active 1"} {
			status, body := m.get(path)
			if c.mustMention(body, want); status != http.StatusOK {
				t.Errorf("%s gives %d", path, status)
			}
		}
	})
}

func TestASoleNodeOutlivesAFullDiskButNotAFailedSync(t *testing.T) {
	inCluster(t, func(c *cluster) {
		m := startAll(c.add(1))[0]
		m.onMetadata(vfs.OpWrite, func() error { return syscall.ENOSPC })
		if m.create("late", 1, 1) == nil || m.create("refused", 1, 1) == nil {
			t.Error("a change that is not on disk was acknowledged")
		}
		c.mustStayCalm(func() { time.Sleep(10 * time.Second); m.disk.SetFault(nil) })
		m.mustCreate("t", 1, 1)
		m.mustHaveTopics("late", "t")

		m.onMetadata(vfs.OpSync, func() error { return syscall.EIO })
		if m.create("u", 1, 1) == nil {
			t.Error("a change that was not synced was acknowledged")
		}
		<-m.process.node.Failed()
		c.mustMention(m.process.node.Stop().Error(), "metadata.wal")
	})
}
