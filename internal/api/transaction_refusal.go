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
	return checkBrokersSupport(image, "transactions")
}

// checkBrokersSupport refuses a feature that came with format level 2, for as long
// as a broker of an earlier release is registered.
func checkBrokersSupport(image *metadata.Image, feature string) error {
	const firstLevel = 2
	for _, broker := range image.Brokers() {
		if broker.MaxLevel < firstLevel {
			return kafka.UnsupportedVersion.Errorf(
				"Broker %d does not support %s. Upgrade it, or unregister it if it is gone for good.", broker.ID, feature)
		}
	}
	return nil
}
