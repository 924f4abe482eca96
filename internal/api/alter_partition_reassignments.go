package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/controller"
)

func (a *API) alterPartitionReassignments(c call, request *kmsg.AlterPartitionAssignmentsRequest) kmsg.Response {
	return forward(a, c, request, controller.RefuseAlterReassignments)
}
