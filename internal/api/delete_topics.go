package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/controller"
)

func (a *API) deleteTopics(c call, request *kmsg.DeleteTopicsRequest) kmsg.Response {
	return forward(a, c, request, controller.RefuseDeleteTopics)
}
