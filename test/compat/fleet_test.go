package compat

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

// A fleet is a cluster that belongs to one test.
type fleet struct {
	*cluster.Cluster
	site
}

func startFleet(t *testing.T, layout cluster.Layout, overrides map[string]string) *fleet {
	t.Helper()
	return startSecuredFleet(t, layout, overrides, rawclient.Access{})
}

func startSecuredFleet(t *testing.T, layout cluster.Layout, overrides map[string]string, access rawclient.Access) *fleet {
	t.Helper()
	settings := map[string]string{"min.insync.replicas": "2", "offsets.topic.num.partitions": "3"}
	maps.Copy(settings, overrides)
	started, err := cluster.StartSecuredCluster(kindUnderTest(), layout, settings, access)
	must(t, "starting the cluster", err)
	t.Cleanup(func() {
		if err := started.Crashed(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			for _, node := range started.Nodes {
				const tailBytes = 16 << 10
				output := node.Output()
				t.Logf("the output of %s:\n%s", node, output[max(0, len(output)-tailBytes):])
			}
		}
		if err := started.Close(); err != nil {
			t.Errorf("cleaning up after the cluster: %v", err)
		}
	})
	return &fleet{Cluster: started, site: site{t: t, seeds: started.Addrs(), access: access}}
}

// eventually gives up as soon as a node has crashed.
func (f *fleet) eventually(what string, check func() error) {
	f.t.Helper()
	eventually(f.t, what, func() error {
		must(f.t, "waiting for "+what, f.Crashed())
		return check()
	})
}

// ask sends one request to one broker.
func ask[Response kmsg.Response](node *cluster.Node, request kmsg.Request) (Response, error) {
	return askWithin[Response](node.Access, rawclient.DefaultTimeout, node.Addr, request)
}

// partitionsSeenBy returns every partition as one broker knows it, by the name of its folder.
func partitionsSeenBy(node *cluster.Node) (map[string]kmsg.MetadataResponseTopicPartition, error) {
	response, err := ask[*kmsg.MetadataResponse](node, &kmsg.MetadataRequest{Version: 9})
	if err != nil {
		return nil, err
	}
	partitions := map[string]kmsg.MetadataResponseTopicPartition{}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			partitions[fmt.Sprintf("%s-%d", *topic.Topic, p.Partition)] = p
		}
	}
	return partitions, nil
}

// awaitFullISRs waits until every broker sees every partition led, with all its replicas in sync.
func (f *fleet) awaitFullISRs() {
	f.t.Helper()
	f.eventually("full ISRs", func() error {
		for _, node := range f.Brokers {
			partitions, err := partitionsSeenBy(node)
			if err != nil {
				return err
			}
			for name, p := range partitions {
				if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
					return fmt.Errorf("%s sees %s with leader %d, and %v of %v in sync", node, name, p.Leader, p.ISR, p.Replicas)
				}
			}
		}
		return nil
	})
}

// awaitIdenticalLogs compares the replicas' files byte for byte, wherever their segments were rolled.
func (f *fleet) awaitIdenticalLogs() {
	f.t.Helper()
	partitions, err := partitionsSeenBy(f.Brokers[0])
	must(f.t, "listing the partitions", err)
	for name, p := range partitions {
		f.eventually("identical logs of "+name, func() error {
			first, err := readLog(f.Node(p.Replicas[0]), name)
			for _, id := range p.Replicas[1:] {
				other, otherErr := readLog(f.Node(id), name)
				if err = errors.Join(err, otherErr); err == nil && !bytes.Equal(first, other) {
					err = fmt.Errorf("the %d bytes of broker %d differ from the %d of broker %d", len(first), p.Replicas[0], len(other), id)
				}
			}
			return err
		})
	}
}

func readLog(node *cluster.Node, partition string) (content []byte, err error) {
	dir := filepath.Join(node.DataDir, partition)
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if filepath.Ext(file.Name()) != ".log" {
			continue
		}
		segment, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			return nil, err
		}
		content = append(content, segment...)
	}
	return content, nil
}

// quorum returns the state of the metadata log, once it has a leader.
func (f *fleet) quorum() (state kmsg.DescribeQuorumResponseTopicPartition) {
	f.t.Helper()
	request := &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}}
	f.eventually("a description of the quorum", func() error {
		running := slices.IndexFunc(f.Brokers, func(node *cluster.Node) bool { return node.PID() != 0 })
		response, err := ask[*kmsg.DescribeQuorumResponse](f.Brokers[running], request)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
			return err
		}
		state = response.Topics[0].Partitions[0]
		return kerr.ErrorForCode(state.ErrorCode)
	})
	return state
}
