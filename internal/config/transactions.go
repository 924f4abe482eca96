package config

import (
	"slices"
	"time"
)

// Transactions holds the settings of the transaction coordinator.
type Transactions struct {
	MaxTimeout       time.Duration // transaction.max.timeout.ms
	IDExpiration     time.Duration // transactional.id.expiration.ms
	VerifyPartitions bool          // transaction.partition.verification.enable

	TopicPartitions        int32 // transaction.state.log.num.partitions
	TopicReplicationFactor int16 // transaction.state.log.replication.factor
	TopicMinISR            int   // transaction.state.log.min.isr
	TopicSegmentBytes      int   // transaction.state.log.segment.bytes
}

func (n *Node) readTransactions() Transactions {
	return Transactions{
		MaxTimeout:             n.duration("transaction.max.timeout.ms"),
		IDExpiration:           n.duration("transactional.id.expiration.ms"),
		VerifyPartitions:       n.flag("transaction.partition.verification.enable"),
		TopicPartitions:        int32(n.number("transaction.state.log.num.partitions")),
		TopicReplicationFactor: int16(n.number("transaction.state.log.replication.factor")),
		TopicMinISR:            int(n.number("transaction.state.log.min.isr")),
		TopicSegmentBytes:      int(n.number("transaction.state.log.segment.bytes")),
	}
}

func transactionSettings() []*setting {
	return slices.Concat(
		honoured(
			integer("transaction.max.timeout.ms", "900000").atLeast(1).
				means("The longest transaction time-out that a producer may ask for."),
			integer("transactional.id.expiration.ms", "604800000").atLeast(1).
				means("How long a transactional id is kept after its last transaction."),
			boolean("transaction.partition.verification.enable", "true").dynamic().
				means("Whether a leader asks the coordinator before it takes a transaction's first write. Without that, a late write can open a transaction that nobody ends."),
			integer("transaction.state.log.num.partitions", "50").atLeast(1).
				means("Partitions of __transaction_state, when it is created."),
			short("transaction.state.log.replication.factor", "1").inKafka("3").atLeast(1).
				means("Replicas of __transaction_state, when it is created."),
			integer("transaction.state.log.min.isr", "1").inKafka("2").atLeast(1).
				means("The min.insync.replicas of __transaction_state, when it is created."),
			integer("transaction.state.log.segment.bytes", "104857600").atLeast(1).
				means("The segment.bytes of __transaction_state, when it is created."),
		),
		// Each deadline has a timer, and a waiting request is woken, so nothing polls.
		noEffect(
			integer("add.partitions.to.txn.retry.backoff.max.ms", "100").atLeast(0),
			integer("add.partitions.to.txn.retry.backoff.ms", "20").atLeast(1),
			integer("transaction.abort.timed.out.transaction.cleanup.interval.ms", "10000").atLeast(1),
			integer("transaction.remove.expired.transaction.cleanup.interval.ms", "3600000").atLeast(1),
			integer("transaction.state.log.load.buffer.size", "5242880").atLeast(1),
		),
		notBuilt("two-phase commit",
			boolean("transaction.two.phase.commit.enable", "false"),
		),
	)
}
