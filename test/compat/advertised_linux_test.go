//go:build clients

package compat

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

// The test runs itself again in namespaces of its own, where it plays a machine
// with two containers on a bridge: box has the brokers, and neighbour is a
// client. Nothing in there can reach the real network, so ports may be fixed.
const (
	insideVariable = "TIDEMARK_TEST_IN_NAMESPACES"
	boxIP          = "10.77.0.2"
	machineLayout  = `
		mount -t tmpfs none /run
		touch /run/.containerenv
		ip link set lo up
		ip link add name bridge0 type bridge
		ip address add 10.77.0.1/24 dev bridge0
		ip link set bridge0 up
		number=2
		for name in box neighbour; do
			ip netns add $name
			ip link add name to-$name type veth peer name eth0 netns $name
			ip link set to-$name master bridge0 up
			nsenter --net=/run/netns/$name sh -ec "
				ip link set lo up
				ip address add 10.77.0.$number/24 dev eth0
				ip link set eth0 up
				ip route add default via 10.77.0.1"
			number=$((number + 1))
		done`
)

func TestEachClientIsToldAnAddressThatWorksFromItsNetwork(t *testing.T) {
	if os.Getenv(insideVariable) == "" {
		rerunInNamespaces(t)
		return
	}
	binary := os.Getenv("TIDEMARK_BINARY")
	serve := func(t *testing.T, more ...string) []string {
		return append([]string{"serve", "--override=listeners=PLAINTEXT://:9092", "--override=log.dirs=" + t.TempDir()}, more...)
	}
	inBox := func(t *testing.T, arguments []string) {
		runUntilCleanup(t, "nsenter", append([]string{"--net=/run/netns/box", binary}, arguments...)...)
	}
	for port := 9092; port <= 9094; port++ {
		publish(t, port, port)
		publish(t, port+20000, port)
	}
	fromEverywhere := func(t *testing.T, brokers int) {
		expectToBeTold(t, "neighbour", boxIP+":9092", boxIP, 9092, brokers)
		expectToBeTold(t, "box", "localhost:9092", "127.0.0.1", 9092, brokers)
		expectToBeTold(t, "", "127.0.0.1:9092", "localhost", 9092, brokers)
	}
	t.Run("serve", func(t *testing.T) {
		inBox(t, serve(t))
		fromEverywhere(t, 1)
	})
	t.Run("dev", func(t *testing.T) {
		inBox(t, []string{"dev", "--brokers=3", "--host=0.0.0.0"})
		fromEverywhere(t, 3)
	})
	t.Run("serve with a setting", func(t *testing.T) {
		inBox(t, serve(t, "--override=advertised.listeners=PLAINTEXT://"+boxIP+":9092"))
		expectToBeTold(t, "", "127.0.0.1:9092", boxIP, 9092, 1)
	})
	t.Run("dev on remapped ports", func(t *testing.T) {
		inBox(t, []string{"dev", "--brokers=3", "--host=0.0.0.0", "--override=advertised.listeners=PLAINTEXT://localhost:29092"})
		expectToBeTold(t, "", "127.0.0.1:29092", "localhost", 29092, 3)
	})
}

func rerunInNamespaces(t *testing.T) {
	inNamespaces := func(then string, arguments ...string) *exec.Cmd {
		return exec.CommandContext(t.Context(), "unshare",
			append([]string{"--user", "--map-root-user", "--net", "--mount", "sh", "-ec", machineLayout + "\n" + then}, arguments...)...)
	}
	if _, _, err := capture(inNamespaces("")); err != nil {
		t.Skipf("this machine cannot make network namespaces on a bridge, which takes unshare, nsenter, ip and user namespaces: %v", err)
	}
	binary, err := cluster.BuildTidemark()
	must(t, "building", err)
	self, err := os.Executable()
	must(t, "finding the test binary", err)
	rerun := inNamespaces(`exec "$0" "$@"`, self, "-test.run=^"+t.Name()+"$", "-test.v", "-test.timeout=5m")
	rerun.Env, rerun.Stdout, rerun.Stderr = append(os.Environ(), insideVariable+"=1", "TIDEMARK_BINARY="+binary), t.Output(), t.Output()
	process, err := cluster.Spawn(rerun)
	must(t, "starting the test in its namespaces", err)
	must(t, "running the test in its namespaces", process.Wait())
}

// publish forwards a port of the machine to one of box's, as Docker's proxy does.
func publish(t *testing.T, outer, inner int) {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", outer))
	must(t, "publishing a port", err)
	var forwarders sync.WaitGroup
	t.Cleanup(func() { listener.Close(); forwarders.Wait() })
	forwarders.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			broker, err := net.Dial("tcp", net.JoinHostPort(boxIP, fmt.Sprint(inner)))
			if err != nil {
				client.Close()
				continue
			}
			forwarders.Go(func() { _, _ = io.Copy(broker, client); broker.Close() })
			forwarders.Go(func() { _, _ = io.Copy(client, broker); client.Close() })
		}
	})
}

// dialFrom makes its sockets in a container's namespace, or with "" in the machine's.
func dialFrom(container string) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, _, address string) (conn net.Conn, err error) {
		address = strings.Replace(address, "localhost", "127.0.0.1", 1) // a lookup would leave this thread
		var dialler sync.WaitGroup
		dialler.Go(func() {
			if container != "" {
				runtime.LockOSThread() // for good, so that the thread serves nobody else
				var namespace *os.File
				if namespace, err = os.Open("/run/netns/" + container); err != nil {
					return
				}
				defer namespace.Close()
				if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
					return
				}
			}
			conn, err = new(net.Dialer).DialContext(ctx, "tcp", address)
		})
		dialler.Wait()
		return conn, err
	}
}

// expectToBeTold checks every kind of answer that holds an address, and then uses the cluster.
func expectToBeTold(t *testing.T, container, bootstrap, host string, firstPort int32, brokers int) {
	ctx, topic := bounded(t), "from-"+container
	client, err := kgo.NewClient(kgo.SeedBrokers(bootstrap), kgo.Dialer(dialFrom(container)), kgo.AllowAutoTopicCreation(),
		kgo.DefaultProduceTopic(topic), kgo.ConsumerGroup(topic))
	must(t, "making a client", err)
	defer client.Close()
	check := func(answer string, id int32, toldHost string, toldPort int32) {
		if want := firstPort + id - 1; toldHost != host || toldPort != want {
			t.Fatalf("%s sends a client of %s in %q to %s:%d for broker %d, want %s:%d", answer, bootstrap, container, toldHost, toldPort, id, host, want)
		}
	}

	var metadata *kmsg.MetadataResponse
	eventually(t, "a topic on all brokers", func() (err error) {
		request := &kmsg.MetadataRequest{AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
		if metadata, err = request.RequestWith(ctx, client); err == nil && (len(metadata.Brokers) != brokers || metadata.Topics[0].ErrorCode != 0) {
			err = fmt.Errorf("got %+v", metadata)
		}
		return err
	})
	for _, b := range metadata.Brokers {
		check("Metadata", b.NodeID, b.Host, b.Port)
	}
	described, err := kmsg.NewPtrDescribeClusterRequest().RequestWith(ctx, client)
	must(t, "describing the cluster", err)
	for _, b := range described.Brokers {
		check("DescribeCluster", b.NodeID, b.Host, b.Port)
	}

	must(t, "producing", client.ProduceSync(ctx, kgo.StringRecord("hello")).FirstErr())
	client.AddConsumeTopics(topic)
	must(t, "consuming in a group", client.PollFetches(ctx).Err())
	found, err := (&kmsg.FindCoordinatorRequest{CoordinatorKey: topic}).RequestWith(ctx, client)
	must(t, "finding the coordinator", err)
	check("FindCoordinator", found.NodeID, found.Host, found.Port)

	if brokers > 1 {
		described := metadata.Topics[0]
		misdirected := &kmsg.ProduceRequest{Topics: []kmsg.ProduceRequestTopic{
			{Topic: topic, TopicID: described.TopicID, Partitions: []kmsg.ProduceRequestTopicPartition{{}}},
		}}
		refusal, err := misdirected.RequestWith(ctx, client.Broker(int(described.Partitions[0].Replicas[1])))
		must(t, "writing to a follower", err)
		if len(refusal.Brokers) != 1 {
			t.Fatalf("a follower gave no hint: %+v", refusal)
		}
		check("A leader hint", refusal.Brokers[0].NodeID, refusal.Brokers[0].Host, refusal.Brokers[0].Port)
	}
}
