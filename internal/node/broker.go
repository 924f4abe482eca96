package node

import (
	"github.com/tidemark-broker/tidemark/internal/broker"
	"github.com/tidemark-broker/tidemark/internal/cleaner"
	"github.com/tidemark-broker/tidemark/internal/coordinator"
	"github.com/tidemark-broker/tidemark/internal/fetch"
	"github.com/tidemark-broker/tidemark/internal/membership"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/txnlink"
)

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
