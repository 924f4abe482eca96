package node

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/api"
	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/logdir"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/quorum"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/web"
)

// parts is what start has built so far.
type parts struct {
	endpoints []metadata.Endpoint
	refusals  *zap.Logger
	codecs    *record.Codecs
	dirs      *logdir.Dirs
	// api holds the voter and the broker's parts, as far as the node has those roles.
	api     api.Options
	handler *api.API
	console config.Console
	security
}

// start gives the order in which the parts come up. Each registers its own stop with onStop.
func (n *Node) start(ctx context.Context) error {
	began := time.Now()
	log, level := withMovableLevel(n.Log)
	n.Log = log
	p := &parts{codecs: record.NewCodecs(), refusals: rateLimited(n.Log)}
	p.api = api.Options{Config: n.Config, Refusals: p.refusals, LogLevel: level, Metrics: n.Metrics}
	if err := n.planConsole(p); err != nil {
		return err
	}
	if err := n.openSecurity(ctx, p); err != nil {
		return err
	}
	if err := n.bind(); err != nil {
		return err
	}
	var err error
	if p.endpoints, err = n.advertised(); err != nil {
		return err
	}
	if err := n.lockDirs(p); err != nil {
		return err
	}
	if err := n.openAuthorization(p); err != nil {
		return err
	}
	if n.Config.IsController {
		if err := n.openVoter(ctx, p); err != nil {
			return err
		}
	}
	if n.Config.IsBroker {
		n.buildBroker(p)
		n.member = p.api.Member
	}
	n.announce(p)
	n.exportState(p)
	if n.http != nil {
		ready := func() error { return n.checkReady(p.api.Voter, p.api.Member) }
		routes := web.Options{Metrics: n.Metrics, Ready: ready, Profiles: n.Config.ServeProfiles, MaxConnections: n.MaxHTTPConnections, Log: p.refusals}
		n.onStop(web.Serve(n.http, n.withConsole(p, routes)).Close)
	}
	front := n.newServer(p)
	n.onStop(func() error { n.leave(p); return nil })
	n.serve(front, p, true)
	if err := n.join(ctx, p); err != nil {
		return err
	}
	if n.Config.IsBroker {
		n.startCleaner(p)
		p.handler.TrustACLs()
	}
	n.settleSecurity(p)
	n.serve(front, p, false)
	n.ready.Store(true)
	n.Log.Info("ready", zap.Duration("after", time.Since(began).Round(100*time.Microsecond)))
	return nil
}

func (n *Node) lockDirs(p *parts) (err error) {
	p.dirs, err = logdir.Lock(logdir.Options{
		Disk:         n.Disk,
		Paths:        n.Config.LogDirs,
		MetadataDir:  n.Config.MetadataDir,
		NodeID:       n.Config.ID,
		ClusterID:    n.Config.ClusterID,
		MayRejoin:    !n.Config.IsSole(),
		Codecs:       p.codecs,
		MaxOpenFiles: n.MaxOpenFiles,
		// The three checkpoints are written together, as often as the most demanding asks.
		CheckpointInterval: min(n.Config.RecoveryPointCheckpointInterval, n.Config.LogStartCheckpointInterval, n.Config.HighWatermarkCheckpointInterval),
		Log:                n.Log,
		Metrics:            n.Metrics,
		Fatal:              n.fail,
	})
	if err != nil {
		return err
	}
	n.onStop(func() error { return p.dirs.Close(n.cleanEpoch(p)) })
	return nil
}

func (n *Node) openVoter(ctx context.Context, p *parts) error {
	inherited, err := n.beginTakeover(ctx, p)
	if err != nil {
		return err
	}
	p.api.Voter, err = quorum.Open(quorum.Options{
		Disk:          n.Disk,
		Dir:           p.dirs.MetadataPath(),
		Dial:          p.dialControllers,
		Config:        n.Config,
		Address:       n.controllerAddress(),
		Directory:     p.dirs.MetadataDirID(),
		ClusterID:     p.dirs.ClusterID(),
		HasPartitions: p.dirs.HasPartitions(),
		Inherited:     inherited,
		FirstUsers:    p.firstUsers,
		Log:           n.Log,
		Metrics:       n.Metrics,
		Fatal:         n.fail,
	})
	if err != nil {
		return err
	}
	n.onStop(p.api.Voter.Close)
	return p.dirs.FinishTakeover()
}

// knownClusterID is empty until the node has been in a cluster or is told of one.
func knownClusterID(p *parts) string {
	if p.api.Voter != nil {
		return p.api.Voter.Known().ClusterID
	}
	return p.dirs.ClusterID()
}

// join returns once the node has its place in the cluster and, as a broker, its roles.
func (n *Node) join(ctx context.Context, p *parts) (err error) {
	voter, member, known := p.api.Voter, p.api.Member, knownClusterID(p)
	var clusterID string
	if voter != nil {
		voter.Start()
		err = voter.Join(ctx)
		clusterID = voter.Known().ClusterID
	}
	if err == nil && member != nil {
		clusterID, err = member.Join(ctx)
	}
	if err != nil {
		return err
	}
	if known == "" {
		n.Log.Info("joined the cluster", zap.String("cluster", clusterID))
	}
	if err := p.dirs.Claim(clusterID); err != nil || member == nil {
		return err
	}
	err = member.Start(ctx, p.api.Broker.Apply)
	n.served = err == nil
	return err
}
