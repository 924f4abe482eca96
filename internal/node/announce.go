package node

import (
	"fmt"

	"go.uber.org/zap"
)

// announce waits until nothing on this machine can refuse the start, so that a refusal is the only line.
func (n *Node) announce(p *parts) {
	n.Log.Info("starting Tidemark", zap.String("version", n.Version), zap.Int32("node", n.Config.ID),
		clusterField(p), zap.Strings("data", n.Config.LogDirs))
	for _, warning := range n.Config.Warnings {
		n.Log.Warn("check a setting", zap.String("detail", warning))
	}
	n.warnOfSecurity(p)
	for _, notice := range n.Config.Notices {
		n.Log.Info("note on settings", zap.String("detail", notice))
	}
	for _, e := range p.endpoints {
		n.Log.Info("listening", zap.String("listener", e.Listener), zap.Stringer("address", n.Addr(e.Listener)),
			zap.String("advertised", n.newHostChooser().describe(e)))
	}
	for _, l := range n.Config.ControllerListeners {
		n.Log.Info("listening for other nodes", zap.String("listener", l.Name), zap.Stringer("address", n.Addr(l.Name)))
	}
	if n.http != nil {
		n.Log.Info("serving metrics and health checks", zap.String("url", fmt.Sprint("http://", n.http.Addr())))
	}
}

func clusterField(p *parts) zap.Field {
	if id := knownClusterID(p); id != "" {
		return zap.String("cluster", id)
	}
	return zap.Skip()
}
