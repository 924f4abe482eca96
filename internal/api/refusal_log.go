package api

import (
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// logRefusal records why a client was refused. The message must be a constant,
// since the rate limit goes by it. Text in fields may be a client's, and is clipped.
func (a *API) logRefusal(c call, message string, cause error, fields ...zap.Field) {
	entry := a.Refusals.Check(zap.WarnLevel, message)
	if entry == nil {
		return
	}
	fields = append(fields, zap.Error(cause), zap.String("client", c.clientID), zap.Stringer("address", c.client.Remote))
	for i := range fields {
		fields[i].String = clipped(fields[i].String)
	}
	entry.Write(fields...)
}

// logGroupRefusal is logRefusal for group requests. It passes over success, and
// over the codes that are ordinary steps of the protocol.
func (a *API) logGroupRefusal(c call, message, groupID string, cause error) {
	switch kafka.CodeOf(cause) {
	case kafka.None, kafka.MemberIDRequired, kafka.RebalanceInProgress, kafka.NotCoordinator, kafka.CoordinatorLoadInProgress,
		kafka.StaleMemberEpoch:
	default:
		a.logRefusal(c, message, cause, zap.String("group", groupID))
	}
}

// transactionCode gives the code that a transaction coordinator's outcome has for a
// client, and logs a refusal that is no ordinary step of the protocol.
func (a *API) transactionCode(c call, message, id string, cause error, knowsFenced bool) int16 {
	code := kafka.CodeOf(cause)
	switch code {
	case kafka.None, kafka.NotCoordinator, kafka.CoordinatorLoadInProgress, kafka.ConcurrentTransactions, kafka.OperationNotAttempted:
	default:
		a.logRefusal(c, message, cause, zap.String("transactional_id", id))
	}
	if code == kafka.ProducerFenced && !knowsFenced {
		code = kafka.InvalidProducerEpoch
	}
	return int16(code)
}

// clipped keeps a client's text from making a line of any length.
func clipped(text string) string {
	const maxLoggedBytes = 255
	return text[:min(len(text), maxLoggedBytes)]
}
