package logdir

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const kafkaIdentity = "#\n#Fri Dec 25 08:00:00 UTC 2026\ncluster.id=theirs\ndirectory.id=AQIDAAAAAAAAAAAAAAAAAA\nnode.id=4\nversion=1\n"

func TestRefusalsLeaveTheDiskAlone(t *testing.T) {
	foreign := identity{clusterID: "theirs", nodeID: 1, directoryID: topicID(9)}
	for name, test := range map[string]struct {
		arrange func(n *node)
		want    []string
	}{
		"another node's":       {func(n *node) { n.options.NodeID = 2 }, []string{`"/a"`, "node 1", "node 2"}},
		"another cluster's id": {func(n *node) { n.options.ClusterID = "theirs" }, []string{`"/a"`, testCluster, "theirs"}},
		"two clusters":         {func(n *node) { n.put("/b/meta.properties", string(foreign.encode())) }, []string{`"/a"`, `"/b"`, testCluster, "theirs"}},
		"Kafka's":              {func(n *node) { n.put("/b/meta.properties", kafkaIdentity) }, []string{`"/b"`, "Apache Kafka", "node 4", "node 1"}},
		"Kafka's metadata":     {func(n *node) { n.put("/b/__cluster_metadata-0/quorum-state", "") }, []string{`"/b"`, "Apache Kafka"}},
		"a copy":               {func(n *node) { n.put("/b/meta.properties", n.read("/a/meta.properties")) }, []string{`"/a"`, `"/b"`, "copy"}},
		"a garbled identity":   {func(n *node) { n.put("/a/meta.properties", "\x00\x00") }, []string{"/a/meta.properties", "node.id"}},
		"a later format":       {func(n *node) { n.put("/a/meta.properties", "node.id=1\ntidemark.format=2\n") }, []string{`tidemark.format="2"`}},
		"a lost identity":      {func(n *node) { must(n.t, n.disk.Remove("/a/meta.properties")) }, []string{"orders-0", "/a/meta.properties"}},
		"a file":               {func(n *node) { n.put("/b", "") }, []string{`"/b"`, "not a directory"}},
		"no permission":        {func(n *node) { n.fail(vfs.OpMkdir, "/b", fs.ErrPermission) }, []string{`"/b"`, "permission denied"}},
		"a running node's": {func(n *node) {
			_, err := n.disk.Lock("/a/.lock")
			must(n.t, err)
		}, []string{`"/a"`, "locked"}},
	} {
		t.Run(name, func(t *testing.T) {
			n := startNode(t, "/a")
			n.write(n.open(orders(0), topicID(1)), "x", 1)
			n.stop(5)
			n.options.Paths = []string{"/a", "/new/data", "/b"}
			test.arrange(n)
			before := n.tree("/")
			for range 2 {
				_, err := n.lock()
				wantRefusal(t, err, test.want...)
			}
			equal(t, "the disk", n.tree("/"), before)
		})
	}
}

func TestClaimRefusesAnotherClustersMetadata(t *testing.T) {
	n := startNode(t, "/a")
	n.stop(5)
	before := n.tree("/")
	dirs, err := n.lock()
	must(t, err)
	wantRefusal(t, dirs.Claim("theirs"), testCluster, "theirs")
	must(t, dirs.Close(6))
	equal(t, "the disk", n.tree("/"), before)
}

func TestPartitionsWithoutMetadataNeedAClusterToRejoin(t *testing.T) {
	n := newNode(t, "/a", "/b")
	n.put("/a/backup-2024/notes", "mine")
	n.start()
	equal(t, "a blank node's HasPartitions", n.HasPartitions(), false)
	n.open(orders(0), topicID(1))
	n.stop(5)
	must(t, n.disk.RemoveAll(n.MetadataPath()))
	_, err := n.lock()
	wantRefusal(t, err, "orders-0", n.MetadataPath())

	n.options.MayRejoin = true
	n.start()
	equal(t, "HasPartitions", n.HasPartitions(), true)
}

func TestRealLockHoldsUntilClose(t *testing.T) {
	options := Options{Disk: vfs.OS{}, Paths: []string{filepath.Join(t.TempDir(), "new", "data")}}
	first, err := Lock(options)
	must(t, err)
	_, err = Lock(options)
	wantRefusal(t, err, options.Paths[0], "locked")
	must(t, first.Close(kafka.NoEpoch))
	second, err := Lock(options)
	must(t, err)
	must(t, second.Close(kafka.NoEpoch))
}

func TestIdentitySurvivesAPowerLoss(t *testing.T) {
	n := newNode(t, "/a", "/deep/b", "/a/")
	n.options.MetadataDir = "/meta"
	n.start()
	ids := n.IDs()
	n.restartOn(n.disk.Crash(nil))
	if len(ids) != 2 || ids[0] == ids[1] || !slices.Equal(n.IDs(), ids) {
		t.Fatalf("the ids %v came back as %v", ids, n.IDs())
	}
	equal(t, "the metadata path", n.MetadataPath(), "/meta/__tidemark_metadata")
	equal(t, identityName, n.read("/a/meta.properties"),
		fmt.Sprintf("cluster.id=our-cluster\ndirectory.id=%s\nnode.id=1\ntidemark.format=1\nversion=1\n", ids[0]))
}

func TestProofOfACleanShutdown(t *testing.T) {
	for name, test := range map[string]struct {
		after func(n *node)
		want  int64
	}{
		"a power loss":      {func(*node) {}, 42},
		"a run that failed": {func(n *node) { n.start() }, -1},
		"an unclean stop":   {func(n *node) { n.start(); n.stop(kafka.NoEpoch) }, -1},
		"a lost marker":     {func(n *node) { must(n.t, n.disk.Remove("/b/"+cleanShutdownName), n.disk.SyncDir("/b")) }, -1},
		"a garbled marker":  {func(n *node) { must(n.t, vfs.ReplaceFile(n.disk, "/a/"+cleanShutdownName, []byte("{"))) }, -1},
		"a lost partition":  {func(n *node) { must(n.t, n.disk.RemoveAll("/a/orders-0"), n.disk.SyncDir("/a")) }, -1},
		"a lost empty one":  {func(n *node) { must(n.t, n.disk.RemoveAll("/b/orders-1"), n.disk.SyncDir("/b")) }, 42},
		"a moved partition": {func(n *node) { must(n.t, n.disk.Rename("/a/orders-0", "/b/orders-0"), n.disk.SyncDir("/a")) }, 42},
		"a new directory":   {func(n *node) { n.options.Paths = append(n.options.Paths, "/c") }, -1},
	} {
		t.Run(name, func(t *testing.T) {
			n := startNode(t, "/a", "/b")
			equal(t, "the first run's previous epoch", n.PreviousBrokerEpoch(), -1)
			n.write(n.open(orders(0), topicID(1)), "x", 1)
			n.open(orders(1), topicID(1))
			n.write(n.open(orders(2), topicID(1)), "x", 1)
			n.checkpoint()
			must(t, n.Delete(orders(2)))
			n.stop(42)
			equal(t, "the marker", n.read("/b/"+cleanShutdownName), `{"version":0,"brokerEpoch":42}`)
			test.after(n)
			n.restartOn(n.disk.Crash(nil))
			equal(t, "the previous epoch", n.PreviousBrokerEpoch(), test.want)
		})
	}
}

func FuzzParseIdentity(f *testing.F) {
	f.Add([]byte(kafkaIdentity))
	f.Add(identity{clusterID: " a\\b\"=\né\xff", nodeID: 3, directoryID: topicID(1)}.encode())
	f.Add([]byte(`{"version":0,"brokerEpoch":-7}`))
	f.Fuzz(func(t *testing.T, content []byte) {
		if id, err := parseIdentity(content); err == nil && id.origin != kafkas && id.origin != zooKeepers {
			again, err := parseIdentity(id.encode())
			must(t, err)
			equal(t, "the identity", again, id)
		}
		if epoch := parseCleanShutdown(content); epoch < kafka.NoEpoch {
			t.Fatalf("the marker gives epoch %d", epoch)
		}
	})
}
