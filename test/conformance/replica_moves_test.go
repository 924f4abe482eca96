package conformance

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	alterReplicaLogDirsVersion = 2

	moveLogDirNotFound code = 57
)

func (c *client) moveReplica(version int16, topic string, partition int32, dir string) code {
	c.t.Helper()
	answered := only(c.t, call(c, version, &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{
		{Dir: dir, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: topic, Partitions: []int32{partition}}}},
	}}).Topics)
	wantEqual(c.t, "the topic", answered.Topic, topic)
	return code(only(c.t, answered.Partitions).ErrorCode)
}

// awaitPlaces waits until a partition is in these directories, each with whether it has the future replica.
func (c *client) awaitPlaces(topic string, partition int32, want map[string]bool) {
	c.t.Helper()
	eventually(c.t, "a replica's directories", func() error {
		got := map[string]bool{}
		request := &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: topic, Partitions: []int32{partition}}}}
		for _, dir := range call(c, describeLogDirsVersion, request).Dirs {
			for _, listed := range dir.Topics {
				for _, p := range listed.Partitions {
					got[dir.Dir] = p.IsFuture
				}
			}
		}
		if !reflect.DeepEqual(got, want) {
			return fmt.Errorf("got %v, want %v", got, want)
		}
		return nil
	})
}

func TestABrokerWithTwoDirectoriesAndLimits(t *testing.T) {
	t.Parallel()
	first, second := filepath.Join(t.TempDir(), "data"), filepath.Join(t.TempDir(), "data")
	node := startNode(t, map[string]string{"log.dirs": first + "," + second})
	self := brokerResource(node.ID)

	t.Run("a replica that is not there yet", func(t *testing.T) {
		c, name := connectTo(t, node.Addr), uniqueName()
		for partition := range int32(3) {
			wantEqual(t, "an unknown topic", c.moveReplica(alterReplicaLogDirsVersion, name, partition, second), unknownTopicOrPartition)
		}
		c.createNamedTopic(name, 3)
		for partition := range int32(3) {
			c.awaitPlaces(name, partition, map[string]bool{second: false})
		}
		wantEqual(t, "an unknown partition", c.moveReplica(alterReplicaLogDirsVersion, name, 3, second), unknownTopicOrPartition)
		wantEqual(t, "an unknown directory", c.moveReplica(alterReplicaLogDirsVersion, name, 0, second+"-not"), moveLogDirNotFound)
		wantEqual(t, "any", c.moveReplica(alterReplicaLogDirsVersion, name, 0, "any"), moveLogDirNotFound)
	})
	t.Run("a move", func(t *testing.T) { testMovingAReplica(t, connectTo(t, node.Addr), self, first, second) })
	t.Run("connections from one address", func(t *testing.T) {
		c := connectTo(t, node.Addr)
		c.wantVerdict(edits(self, "max.connections.per.ip=0"), invalidRequest)
		c.wantVerdict(edits(self, "max.connections.per.ip.overrides=127.0.0.1:many"), invalidRequest)
		isServed := func() error {
			other := c.another()
			defer other.conn.Close()
			_, err := other.conn.Call(apiVersionsRequest())
			return err
		}
		c.edit(self, "max.connections.per.ip=1")
		eventually(t, "a refusal", func() error {
			if isServed() == nil {
				return errors.New("a second connection is served")
			}
			return nil
		})
		c.edit(self, "max.connections.per.ip.overrides=localhost:100")
		eventually(t, "the override", isServed)
	})
}

func testMovingAReplica(t *testing.T, c *client, self configResource, first, second string) {
	const rate = "replica.alter.log.dirs.io.max.bytes.per.second"
	log := c.createTopic(1, "segment.bytes=1048576")
	for range 5 {
		c.produce(log, 0, batchOfSize(t, 600_000))
	}
	for version := oldestServed(t, 1); version <= alterReplicaLogDirsVersion; version++ {
		for _, dir := range []string{second, first, first} {
			wantEqual(t, "a move", c.moveReplica(version, log.name, 0, dir), none)
			c.awaitPlaces(log.name, 0, map[string]bool{dir: false})
		}
	}

	c.edit(self, rate+"=1")
	c.awaitOwnSettings(self, settingValues{rate: "1"})
	for _, target := range []string{first, second} {
		wantEqual(t, "a slow move", c.moveReplica(alterReplicaLogDirsVersion, log.name, 0, second), none)
		c.produce(log, 0, batchOf("meanwhile"))
		c.awaitPlaces(log.name, 0, map[string]bool{first: false, second: true})
		if wantEqual(t, "where it is to be", c.moveReplica(alterReplicaLogDirsVersion, log.name, 0, target), none); target == second {
			c.edit(self, rate+"=1000000000")
		}
		c.awaitPlaces(log.name, 0, map[string]bool{target: false})
	}
	c.produce(log, 0, batchOf("afterwards"))
	wantEqual(t, "the last records", values(c.readLog(log, 0))[5:], []string{"meanwhile", "meanwhile", "afterwards"})
}
