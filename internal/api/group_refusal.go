package api

import (
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// logGroupRefusal is logRefusal for group requests. It passes over success, and
// over the codes that are ordinary steps of the protocol.
func (a *API) logGroupRefusal(c call, message, groupID string, cause error) {
	switch kafka.CodeOf(cause) {
	case kafka.None, kafka.MemberIDRequired, kafka.RebalanceInProgress, kafka.NotCoordinator, kafka.CoordinatorLoadInProgress,
		kafka.StaleMemberEpoch:
	default:
		const maxLoggedBytes = 255
		a.logRefusal(c, message, cause, zap.String("group", groupID[:min(len(groupID), maxLoggedBytes)]))
	}
}
