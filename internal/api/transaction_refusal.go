package api

import (
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// transactionCode gives the code that a transaction coordinator's outcome has for a
// client, and logs a refusal that is no ordinary step of the protocol.
func (a *API) transactionCode(c call, message, id string, cause error, knowsFenced bool) int16 {
	code := kafka.CodeOf(cause)
	switch code {
	case kafka.None, kafka.NotCoordinator, kafka.CoordinatorLoadInProgress, kafka.ConcurrentTransactions, kafka.OperationNotAttempted:
	default:
		const maxLoggedBytes = 255
		a.logRefusal(c, message, cause, zap.String("transactional_id", id[:min(len(id), maxLoggedBytes)]))
	}
	if code == kafka.ProducerFenced && !knowsFenced {
		code = kafka.InvalidProducerEpoch
	}
	return int16(code)
}

// checkBrokersKnowTransactions refuses during an upgrade from a release that
// would take no markers, and would copy transactional batches as plain ones.
func checkBrokersKnowTransactions(image *metadata.Image) error {
	const firstLevel = 2
	for _, broker := range image.Brokers() {
		if broker.MaxLevel < firstLevel {
			return kafka.UnsupportedVersion.Errorf(
				"Broker %d does not support transactions. Upgrade it, or unregister it if it is gone for good.", broker.ID)
		}
	}
	return nil
}
