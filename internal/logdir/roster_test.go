package logdir

import "testing"

// nodeWithTwoDisks has stopped, with a record on each disk.
func nodeWithTwoDisks(t *testing.T) *node {
	n := startNode(t, "/a", "/b")
	n.write(n.open(orders(0), topicID(1)), "x", 1)
	n.write(n.open(orders(1), topicID(1)), "x", 1)
	n.stop(5)
	return n
}

func TestASoleNodeNeedsEachDirectoryOfItsLastRun(t *testing.T) {
	for name, lose := range map[string]func(n *node){
		"left out of log.dirs": func(n *node) { n.options.Paths = []string{"/a"} },
		"not mounted":          func(n *node) { must(n.t, n.disk.RemoveAll("/b"), n.disk.Mkdir("/b")) },
	} {
		t.Run(name, func(t *testing.T) {
			n := nodeWithTwoDisks(t)
			lose(n)
			before := n.tree("/")
			_, err := n.lock()
			wantRefusal(t, err, `"/b"`, "node 1", "/a/"+rosterName)
			equal(t, "the disk", n.tree("/"), before)

			must(t, n.disk.Remove("/a/"+rosterName))
			n.start()
			equal(t, "the end of the partition that was given up", n.open(orders(1), topicID(1)).End().Offset, 0)
		})
	}
}

func TestADirectoryMayChangeItsPath(t *testing.T) {
	n := nodeWithTwoDisks(t)
	must(t, n.disk.Rename("/b", "/c"))
	n.options.Paths = []string{"/a", "/c"}
	n.start()
	equal(t, "the end", n.open(orders(1), topicID(1)).End().Offset, 1)
}

func TestANodeOfALargerClusterStartsWithoutADirectory(t *testing.T) {
	n := nodeWithTwoDisks(t)
	n.options.Paths, n.options.MayRejoin = []string{"/a"}, true
	n.start()
	equal(t, "the roster", n.read("/a/"+rosterName), "")
}

func TestReorderedDirectoriesDoNotGetASecondMetadataLog(t *testing.T) {
	n := nodeWithTwoDisks(t)
	n.options.Paths = []string{"/b", "/a"}
	for _, n.options.MayRejoin = range []bool{true, false} {
		_, err := n.lock()
		wantRefusal(t, err, `"/b"`, "metadata.log.dir=/a")
	}
	n.options.MetadataDir = "/a"
	n.start()
}
