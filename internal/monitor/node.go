package monitor

import (
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// node is the collector of what brokers and controllers both have.
type node struct {
	catalog
	info, ready, diskSize, diskFree family

	id, version string
	dirs        []string
	disk        vfs.FS
	checkReady  func() error
}

// NewNode returns the collector of a node's identity, readiness and disks.
func NewNode(settings *config.Node, version string, disk vfs.FS, checkReady func() error) prometheus.Collector {
	n := &node{id: strconv.Itoa(int(settings.ID)), version: version, dirs: settings.LogDirs, disk: disk, checkReady: checkReady}
	if !slices.Contains(n.dirs, settings.MetadataDir) {
		n.dirs = append(slices.Clip(n.dirs), settings.MetadataDir)
	}
	n.info = n.gauge("node_info", "Always 1. The labels give the node's id and release.", "node_id", "version")
	n.ready = n.gauge("node_ready", "1 while /readyz answers 200.")
	n.diskSize = n.gauge("disk_size_bytes", "Size of the volume that holds a data directory.", "dir")
	n.diskFree = n.gauge("disk_free_bytes", "Space that the node may still use on the volume of a data directory.", "dir")
	return n
}

func (n *node) Collect(metrics chan<- prometheus.Metric) {
	s := scrape{metrics: metrics}
	s.add(n.info, 1, label("node_id", n.id), label("version", n.version))
	s.add(n.ready, oneIf(n.checkReady() == nil))
	for _, dir := range n.dirs {
		if space, err := n.disk.Space(dir); err == nil {
			s.add(n.diskSize, space.TotalBytes, label("dir", dir))
			s.add(n.diskFree, space.UsableBytes, label("dir", dir))
		}
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
