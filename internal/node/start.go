package node

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/tidemark-broker/tidemark/internal/api"
	"github.com/tidemark-broker/tidemark/internal/broker"
	"github.com/tidemark-broker/tidemark/internal/cleaner"
	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/coordinator"
	"github.com/tidemark-broker/tidemark/internal/fetch"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/logdir"
	"github.com/tidemark-broker/tidemark/internal/membership"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/quorum"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/server"
	"github.com/tidemark-broker/tidemark/internal/txnlink"
	"github.com/tidemark-broker/tidemark/internal/web"
)

// Each kind of refusal is logged this many times in each period, at most.
const (
	refusalsPerPeriod = 5
	refusalPeriod     = 10 * time.Second
)

// A node that stops waits this long for others to take its partitions, and then its lead of the quorum.
const (
	handOverTimeout = 5 * time.Second
	retireTimeout   = time.Second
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
		n.onStop(web.Serve(n.http, n.withConsole(p, web.Options{Metrics: n.Metrics, Ready: ready, Profiles: n.Config.ServeProfiles, Log: p.refusals})).Close)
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

func rateLimited(log *zap.Logger) *zap.Logger {
	return log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, refusalPeriod, refusalsPerPeriod, 0)
	}))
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

// cleanEpoch is the broker epoch under which the logs are known to be whole, or none.
func (n *Node) cleanEpoch(p *parts) int64 {
	switch {
	case p.api.Member == nil || n.failed.Err() != nil:
		return kafka.NoEpoch
	case n.served:
		return p.api.Member.Epoch()
	case p.api.Member.Epoch() == kafka.NoEpoch:
		return p.dirs.PreviousBrokerEpoch() // no log has been opened
	}
	return kafka.NoEpoch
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

// knownClusterID is empty until the node has been in a cluster or is told of one.
func knownClusterID(p *parts) string {
	if p.api.Voter != nil {
		return p.api.Voter.Known().ClusterID
	}
	return p.dirs.ClusterID()
}

func clusterField(p *parts) zap.Field {
	if id := knownClusterID(p); id != "" {
		return zap.String("cluster", id)
	}
	return zap.Skip()
}

// buildBroker makes the broker's parts, which rest until it has joined.
func (n *Node) buildBroker(p *parts) {
	partitions := partition.NewManager(n.Config, p.dirs, p.codecs, n.Log)
	coordinating := coordinator.Options{Config: n.Config, Codecs: p.codecs, Log: n.Log, Metrics: n.Metrics}
	groups := coordinator.NewGroups(coordinating)
	member := membership.New(membership.Options{
		Config:        n.Config,
		Voter:         p.api.Voter,
		Dial:          p.dialControllers,
		Disk:          n.Disk,
		Dir:           p.dirs.MetadataPath(),
		ClusterID:     p.dirs.ClusterID(),
		HasPartitions: p.dirs.HasPartitions(),
		Endpoints:     p.endpoints,
		DirIDs:        p.dirs.IDs(),
		PreviousEpoch: p.dirs.PreviousBrokerEpoch(),
		Log:           n.Log,
		Fatal:         n.fail,
	})
	fetches := fetch.NewService(partitions, fetch.Options{
		MaxBytes: n.Config.FetchMaxBytes, Slots: n.Config.FetchSessionSlots, NearestRack: n.Config.ReadFromNearestRack,
	})
	p.api.ProducerIDs = txnlink.NewProducerIDs(member)
	p.api.TxnLink = txnlink.New(txnlink.Options{Config: n.Config, Dial: p.dialBrokers, Troubles: p.refusals})
	p.api.Transactions = coordinator.NewTransactions(coordinating, p.api.ProducerIDs, p.api.TxnLink)
	applier := broker.New(broker.Options{
		Config: n.Config, Partitions: partitions, Fetches: fetches, Groups: groups, Controller: member,
		Transactions: p.api.Transactions, TxnLink: p.api.TxnLink,
		Dial: p.dialBrokers, Log: n.Log, Troubles: p.refusals, Metrics: n.Metrics,
	})
	n.onStop(func() error {
		err := member.Close()
		applier.Close()
		return err
	})
	p.api.Broker, p.api.Partitions, p.api.Fetches, p.api.Groups = applier, partitions, fetches, groups
	p.api.Member = member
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

// startCleaner comes last, so that the cleaner stops first and leaves the disk to the hand-over.
func (n *Node) startCleaner(p *parts) {
	settings := func() cleaner.Settings {
		live := p.api.Broker.Settings()
		return cleaner.Settings{
			Compaction:                      live.Cleaner,
			RetentionCheckInterval:          live.RetentionCheckInterval,
			ProducerExpiration:              live.ProducerExpiration,
			ProducerExpirationCheckInterval: live.ProducerExpirationCheckInterval,
		}
	}
	running := cleaner.Start(cleaner.Options{Logs: p.api.Partitions.Logs, Settings: settings, Codecs: p.codecs, Log: n.Log, Metrics: n.Metrics})
	p.handler.CompactNow = running.CompactNow // no client is served yet
	n.onStop(func() error { running.Close(); return nil })
}

// leave passes the node's duties on to others, while it still serves.
func (n *Node) leave(p *parts) {
	if n.failed.Err() != nil || n.halted.Load() {
		return
	}
	if n.served && n.Config.ControlledShutdown {
		ctx, cancel := context.WithTimeout(n.failed, handOverTimeout)
		defer cancel()
		if err := p.api.Member.HandOver(ctx); err != nil {
			n.Log.Warn("stopping without having handed over this broker's partitions", zap.Error(err))
		}
	}
	if p.api.Voter != nil {
		ctx, cancel := context.WithTimeout(n.failed, retireTimeout)
		defer cancel()
		p.api.Voter.Retire(ctx)
	}
}

func (n *Node) newServer(p *parts) *server.Server {
	p.api.HostFor = n.newHostChooser().hostFor
	p.handler = api.New(p.api)
	if n.Config.IsBroker {
		p.api.TxnLink.Attach(txnlink.Local{Claim: p.api.Transactions.Claim, WriteMarkers: p.handler.WriteMarkers})
	}
	var handler server.Handler = p.handler
	if n.Intercept != nil {
		handler = n.Intercept(handler)
	}
	front := server.New(server.Options{
		Handler:         handler,
		Gate:            p.handler.NewGate(n.MaxConnections),
		LoginFailed:     p.auditFailedLogin,
		MaxRequestBytes: n.Config.MaxRequestBytes,
		MemoryBudget:    int(n.Config.RequestMemoryBudget),
		IdleTimeout:     n.Config.ConnectionsMaxIdle,
		SendBuffer:      n.Config.SendBufferBytes,
		ReceiveBuffer:   n.Config.ReceiveBufferBytes,
		Log:             n.Log,
		Refusals:        p.refusals,
		Metrics:         n.Metrics,
	})
	n.onStop(func() error {
		// Batches that queue for a decompressor would hold up their connections' end.
		p.codecs.Close()
		if n.halted.Load() {
			front.Abort()
		} else {
			front.Close()
		}
		return nil
	})
	return front
}

// serve opens either the controller listeners or those for clients.
func (n *Node) serve(front *server.Server, p *parts, controller bool) {
	for _, s := range n.sockets {
		if s.controller == controller {
			front.Serve(s.name, s.Listener, server.ListenerOptions{Unbudgeted: controller, Security: p.api.Secured[s.name]})
		}
	}
}
