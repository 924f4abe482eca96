package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/controller"
)

func (a *API) electLeaders(c call, request *kmsg.ElectLeadersRequest) kmsg.Response {
	return forward(a, c, request, controller.RefuseElectLeaders)
}
