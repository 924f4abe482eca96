package api

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/quorum"
)

// addRaftVoter answers once the voter has its vote, even if the request would settle for less.
func (a *API) addRaftVoter(c call, request *kmsg.AddRaftVoterRequest) kmsg.Response {
	return forwardWithin(a, c, time.Duration(request.TimeoutMillis)*time.Millisecond, request, quorum.RefuseAddVoter)
}

func (a *API) removeRaftVoter(c call, request *kmsg.RemoveRaftVoterRequest) kmsg.Response {
	return forwardUntimed(a, c, request, quorum.RefuseRemoveVoter)
}
