package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/controller"
)

func (a *API) createPartitions(c call, request *kmsg.CreatePartitionsRequest) kmsg.Response {
	return forward(a, c, request, controller.RefuseCreatePartitions)
}
