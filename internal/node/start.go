package node

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/tidemark-broker/tidemark/internal/api"
	"github.com/tidemark-broker/tidemark/internal/broker"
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

// parts is what start has built so far.
type parts struct {
	endpoints []metadata.Endpoint
	refusals  *zap.Logger
	codecs    *record.Codecs
	dirs      *logdir.Dirs
	quorum    *quorum.Quorum
	api       api.Options
}

func (n *Node) start(ctx context.Context) error {
	began := time.Now()
	p := &parts{codecs: record.NewCodecs(), refusals: rateLimited(n.Log)}
	if err := n.bind(); err != nil {
		return err
	}
	var err error
	if p.endpoints, err = n.advertised(); err != nil {
		return err
	}
	if err := n.openStorage(p); err != nil {
		return err
	}
	n.announce(p)
	if n.http != nil {
		n.onStop(web.Serve(n.http, web.Options{Metrics: n.Metrics, Ready: n.checkReady, Log: p.refusals}).Close)
	}
	if err := n.startBroker(ctx, p); err != nil {
		return err
	}
	n.serve(p)
	n.ready.Store(true)
	n.Log.Info("ready", zap.Duration("after", time.Since(began).Round(100*time.Microsecond)))
	return nil
}

func rateLimited(log *zap.Logger) *zap.Logger {
	return log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, refusalPeriod, refusalsPerPeriod, 0)
	}))
}

// openStorage locks the directories and opens the metadata in them.
func (n *Node) openStorage(p *parts) (err error) {
	p.dirs, err = logdir.Lock(logdir.Options{
		Disk:         n.Disk,
		Paths:        n.Config.LogDirs,
		MetadataDir:  n.Config.MetadataDir,
		NodeID:       n.Config.ID,
		ClusterID:    n.Config.ClusterID,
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
	n.onStop(func() error {
		// Only a node that ran and met no failure can vouch for its logs.
		if p.api.Member == nil || n.failed.Err() != nil {
			return p.dirs.Close(kafka.NoEpoch)
		}
		return p.dirs.Close(p.api.Member.Epoch())
	})

	p.quorum, err = quorum.Open(quorum.Options{
		Disk:      n.Disk,
		Dir:       p.dirs.MetadataPath(),
		Config:    n.Config,
		ClusterID: p.dirs.ClusterID(),
		Log:       n.Log,
		Metrics:   n.Metrics,
		Fatal:     n.fail,
	})
	if err != nil {
		return err
	}
	n.onStop(p.quorum.Close)
	return p.dirs.Claim(p.quorum.ClusterID())
}

// announce waits until nothing can refuse the start, so that a refusal is the only line.
func (n *Node) announce(p *parts) {
	n.Log.Info("starting Tidemark", zap.String("version", n.Version), zap.Int32("node", n.Config.ID),
		zap.String("cluster", p.quorum.ClusterID()), zap.Strings("data", n.Config.LogDirs))
	for _, warning := range n.Config.Warnings {
		n.Log.Warn("check a setting", zap.String("detail", warning))
	}
	for _, notice := range n.Config.Notices {
		n.Log.Info("note on settings", zap.String("detail", notice))
	}
	for _, e := range p.endpoints {
		n.Log.Info("listening", zap.String("listener", e.Listener), zap.Stringer("address", n.Addr(e.Listener)),
			zap.String("advertised", net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port)))))
	}
	if n.http != nil {
		n.Log.Info("serving metrics and health checks", zap.String("url", fmt.Sprint("http://", n.http.Addr())))
	}
}

// startBroker joins the cluster, and returns once this broker has its roles.
func (n *Node) startBroker(ctx context.Context, p *parts) error {
	partitions := partition.NewManager(n.Config, p.dirs, p.codecs, n.Log)
	groups := coordinator.NewGroups(coordinator.Options{Config: n.Config, Codecs: p.codecs, Log: n.Log, Metrics: n.Metrics})
	member := membership.New(membership.Options{
		Config:        n.Config,
		Controller:    p.quorum,
		ClusterID:     p.quorum.ClusterID(),
		Endpoints:     p.endpoints,
		DirIDs:        p.dirs.IDs(),
		PreviousEpoch: p.dirs.PreviousBrokerEpoch(),
		Log:           n.Log,
		Fatal:         n.fail,
	})
	fetches := fetch.NewService(partitions, fetch.Options{
		MaxBytes: n.Config.FetchMaxBytes, Slots: n.Config.FetchSessionSlots, NearestRack: n.Config.ReadFromNearestRack,
	})
	applier := broker.New(broker.Options{
		Config: n.Config, Partitions: partitions, Fetches: fetches, Groups: groups, Controller: member,
		Dial: n.Dial, Log: n.Log, Troubles: p.refusals, Metrics: n.Metrics,
	})
	n.onStop(func() error {
		err := member.Close()
		applier.Close()
		return err
	})
	if err := member.Start(ctx, applier.Apply); err != nil {
		return err
	}
	p.api = api.Options{
		Config:      n.Config,
		Broker:      applier,
		Partitions:  partitions,
		Fetches:     fetches,
		Groups:      groups,
		Member:      member,
		ProducerIDs: txnlink.NewProducerIDs(member),
		Refusals:    p.refusals,
		Metrics:     n.Metrics,
	}
	return nil
}

func (n *Node) serve(p *parts) {
	front := server.New(server.Options{
		Handler:         api.New(p.api),
		MaxRequestBytes: n.Config.MaxRequestBytes,
		MemoryBudget:    int(n.Config.RequestMemoryBudget),
		IdleTimeout:     n.Config.ConnectionsMaxIdle,
		SendBuffer:      n.Config.SendBufferBytes,
		ReceiveBuffer:   n.Config.ReceiveBufferBytes,
		Log:             n.Log,
		Refusals:        p.refusals,
		Metrics:         n.Metrics,
	})
	for _, s := range n.sockets {
		front.Serve(s.name, s.Listener, server.ListenerOptions{Unbudgeted: s.controller})
	}
	n.onStop(func() error {
		// Batches that queue for a decompressor would hold up their connections' end.
		p.codecs.Close()
		front.Close()
		return nil
	})
}
