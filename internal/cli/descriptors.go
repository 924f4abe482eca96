package cli

import (
	"syscall"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/web"
)

// What each node needs beside the shares.
const (
	// ownDescriptors are for listeners, locks, the metadata log, and files that
	// are open in passing, such as checkpoints and indexes.
	ownDescriptors = 64
	// doorwayDescriptors are for connections that the server has accepted and not yet judged.
	doorwayDescriptors = 96
	// peerDescriptors are for connections to and from other nodes.
	peerDescriptors = 96
)

// descriptorShares divides a process's descriptors, so that no number of clients can
// keep a node from its disk or from other nodes. A share of 0 is its user's default.
type descriptorShares struct {
	segments, clients, http int
	// tight says that the limit leaves the nodes less than they may need.
	tight bool
}

// shareDescriptors divides this process's limit among some nodes.
func shareDescriptors(nodes int) descriptorShares {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return descriptorShares{}
	}
	return sharesOf(int(min(limit.Cur, 1<<20)), nodes)
}

func sharesOf(all, nodes int) descriptorShares {
	// An open segment may have three indexes mapped, and Linux allows a process 65,530 mappings by default.
	const mostSegments = 16_384
	// HTTP draws on the part that grows with the limit. What it leaves is for a larger cluster.
	growing := max(all/32, 1)
	reserve := nodes*(ownDescriptors+doorwayDescriptors) + peerDescriptors + growing
	shared := max(all-reserve, all/4)
	return descriptorShares{
		segments: max(min(shared*2/5, mostSegments), nodes),
		clients:  max(shared*3/5, nodes),
		http:     min(growing, web.MaxConnections),
		tight:    shared+reserve > all,
	}
}

func (s descriptorShares) warnIfTight(log *zap.Logger) {
	if s.tight {
		log.Warn("the limit on open files is so low that a crowd of clients could use it up; raise ulimit -n")
	}
}
