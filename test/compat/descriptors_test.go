package compat

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

// startWithDescriptors runs a broker under `ulimit -n`, and returns its HTTP address and the file with its output.
func startWithDescriptors(t *testing.T, limit int) (_ site, httpAddr, output string) {
	t.Helper()
	node, err := cluster.Prepare(cluster.Options{})
	must(t, "preparing the broker", err)
	t.Cleanup(func() { _ = node.Close() }) // it has no process to fail
	binary, err := cluster.BuildTidemark()
	must(t, "building", err)
	output = filepath.Join(t.TempDir(), "output")
	script := fmt.Sprintf(`ulimit -n %d && exec "$0" serve "$1" 2>"$2"`, limit)
	process, err := cluster.Spawn(exec.CommandContext(t.Context(), "sh", "-c", script, binary, node.PropertiesFile, output))
	must(t, "starting the broker", err)
	t.Cleanup(func() { <-process.Exited() })
	return site{t: t, seeds: []string{node.Addr}}, node.HTTPAddr, output
}

func TestClientsCannotUseUpTheDescriptors(t *testing.T) {
	if *onKafka {
		t.Skip("Kafka gives clients all that it has")
	}
	const limit, room, partitions = 512, 144, 200
	s, httpAddr, output := startWithDescriptors(t, limit)
	greet := func() error {
		_, err := askWithin[*kmsg.ApiVersionsResponse](s.access, patience, s.seeds[0], &kmsg.ApiVersionsRequest{})
		return err
	}
	eventually(t, "the broker", greet)
	resident := s.client()
	fill := func(topic string, partitions int32) {
		_, err := kadm.NewClient(resident).CreateTopic(bounded(t), partitions, 1, nil, topic)
		must(t, "creating "+topic, err)
		var records []*kgo.Record
		for partition := range partitions {
			records = append(records, &kgo.Record{Topic: topic, Partition: partition})
		}
		must(t, "writing to "+topic, resident.ProduceSync(bounded(t), records...).FirstErr())
	}
	fill("before", 1)

	for range limit {
		conn, err := net.Dial("tcp", httpAddr)
		must(t, "connecting to the HTTP address", err)
		t.Cleanup(func() { conn.Close() })
	}
	var crowd []*rawclient.Conn
	for range 2 * limit {
		conn, err := rawclient.Dial(s.seeds[0])
		must(t, "connecting", err)
		t.Cleanup(func() { conn.Close() })
		crowd = append(crowd, conn)
	}
	served := 0
	for _, conn := range crowd {
		if _, err := conn.Call(&kmsg.ApiVersionsRequest{}); err == nil {
			served++
		} else if !errors.Is(err, rawclient.ErrClosed) {
			t.Fatalf("after %d were served, a connection is neither served nor closed: %v", served, err)
		}
	}
	if served >= room || served < room-10 {
		t.Errorf("%d connections were served, want a few less than %d", served, room)
	}
	fill("during", partitions)

	for _, conn := range crowd {
		conn.Close()
	}
	eventually(t, "a place", greet)
	logged, err := os.ReadFile(output)
	must(t, "reading the output", err)
	if !bytes.Contains(logged, []byte("ulimit -n")) || bytes.Contains(logged, []byte("too many open files")) {
		t.Errorf("the broker must name the limit, and never reach it:\n%s", logged)
	}
}
