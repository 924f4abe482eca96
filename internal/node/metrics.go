package node

import "github.com/tidemark-broker/tidemark/internal/monitor"

// exportState registers the metrics that are read from the node's state at each scrape.
func (n *Node) exportState(p *parts) {
	voter, member := p.api.Voter, p.api.Member
	n.Metrics.MustRegister(monitor.NewNode(n.Config, n.Version, n.Disk, func() error { return n.checkReady(voter, member) }))
	if n.Config.ServeProfiles && n.http == nil {
		n.Log.Warn("tidemark.http.pprof.enable has no effect without tidemark.http.address")
	}
	if !n.Config.IsBroker {
		return
	}
	collector := monitor.NewBroker(monitor.Options{
		Config: n.Config, Image: p.api.Broker.Image, Partitions: p.api.Partitions, Groups: p.api.Groups.Progress, Dial: p.dialBrokers,
	})
	n.Metrics.MustRegister(collector)
	n.onStop(func() error { collector.Close(); return nil })
}
