package api

import (
	"context"
	"fmt"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/quorum"
)

// guard is a route's authorization. Every route has one, and exactly one field of it is set.
type guard struct {
	// screen sees the decoded request before its handler does, and takes out of it what is denied.
	screen func(x access, request kmsg.Request) verdict
	// nodesOnly closes the connection of a caller that lacks ClusterAction.
	nodesOnly bool
	// unscreened is set for a route that is open to all, or whose handler asks for itself.
	unscreened bool
}

var (
	anyone    = guard{unscreened: true}
	inHandler = guard{unscreened: true}
	nodesOnly = guard{nodesOnly: true}
)

func (g guard) isDeclared() bool { return g.screen != nil || g.nodesOnly || g.unscreened }

// verdict is the outcome of screening. The zero value lets a request through.
type verdict struct {
	// refusal answers the request in its handler's place.
	refusal kmsg.Response
	// amend adds to the handler's answer the items that were taken out of the
	// request, and removes what the caller may not see.
	amend func(kmsg.Response)
	// audit records what the handler changed.
	audit func(kmsg.Response)
}

// apply gives the handler's answer as the caller may have it.
func (v verdict) apply(response kmsg.Response) kmsg.Response {
	if v.audit != nil {
		v.audit(response)
	}
	if v.amend != nil {
		v.amend(response)
	}
	return response
}

func amending[Response kmsg.Response](amend func(Response)) verdict {
	return verdict{amend: func(response kmsg.Response) { amend(response.(Response)) }}
}

// screen judges a client's request.
func (a *API) screen(c call, request kmsg.Request) verdict {
	if a.Authorizer == nil && a.Audit == nil {
		return verdict{}
	}
	x := a.accessOf(c)
	judged := x.judge(request)
	if judged.refusal == nil {
		judged.audit = x.audited(request)
	}
	return judged
}

func (x access) judge(request kmsg.Request) verdict {
	if x.route.guard.screen == nil || x.IsUnlimited() {
		return verdict{}
	}
	return x.route.guard.screen(x, request)
}

// checkNode keeps all but the cluster's own nodes off the routes between them.
func (a *API) checkNode(c call) error {
	if !c.route.guard.nodesOnly {
		return nil
	}
	if err := a.accessOf(c).require(acl.ClusterAction, acl.Cluster()); err != nil {
		return fmt.Errorf("%s may not act as a node: %w", c.client.Principal, err)
	}
	return nil
}

// onBehalf has a request that is forwarded keep its caller.
func (c call) onBehalf(ctx context.Context) context.Context {
	return quorum.OnBehalfOf(ctx, quorum.Origin{Principal: c.client.Principal, Host: c.client.Host})
}

// screenForwarded judges a client's request again on the controller, whose own file may be stricter than the broker's.
func (a *API) screenForwarded(c call) quorum.Screen {
	return func(origin quorum.Origin, request kmsg.Request, decide func() (kmsg.Response, error)) (kmsg.Response, error) {
		var judged verdict
		if e := a.endpointFor(request.Key()); e != nil && origin != (quorum.Origin{}) {
			c.route = &e.route
			judged = a.accessFor(acl.Caller(origin), c).judge(request)
		}
		if judged.refusal != nil {
			judged.refusal.SetVersion(request.GetVersion())
			return judged.refusal, nil
		}
		response, err := decide()
		if err != nil {
			return nil, err
		}
		return judged.apply(response), nil
	}
}

func screened[Request kmsg.Request](screen func(access, Request) verdict) guard {
	return guard{screen: func(x access, request kmsg.Request) verdict { return screen(x, request.(Request)) }}
}

// allOrNothing guards a request that is allowed or refused as a whole.
func allOrNothing[Request kmsg.Request, Response kmsg.Response](check func(access, Request) error, refuse func(Request, error) Response) guard {
	return screened(func(x access, request Request) verdict {
		if err := check(x, request); err != nil {
			return verdict{refusal: refuse(request, err)}
		}
		return verdict{}
	})
}

// onCluster guards a request whose response has an error code of its own.
func onCluster(operation acl.Operation) guard {
	return onClusterItems(operation, refuseWhole[kmsg.Request])
}

// onClusterItems guards a request whose response has only its items' error codes.
func onClusterItems[Request kmsg.Request, Response kmsg.Response](operation acl.Operation, refuse func(Request, error) Response) guard {
	return allOrNothing(func(x access, _ Request) error { return x.require(operation, acl.Cluster()) }, refuse)
}

// refuseWhole gives a response with nothing in it but its error code, which kmsg has no method to set.
func refuseWhole[Request kmsg.Request](request Request, err error) kmsg.Response {
	response := request.ResponseKind()
	reflect.ValueOf(response).Elem().FieldByName("ErrorCode").SetInt(int64(kafka.CodeOf(err)))
	return response
}

// narrow leaves in an authorized-operations field, if it was asked for, what the caller may do.
func (x access) narrow(operations *int32, resource acl.Resource) {
	if *operations != operationsNotAsked {
		*operations &= int32(x.On(resource))
	}
}

// narrowOnCluster shows nothing to a caller who may not describe the cluster.
func (x access) narrowOnCluster(operations *int32) {
	if x.narrow(operations, acl.Cluster()); *operations != operationsNotAsked && !x.May(acl.Describe, acl.Cluster()) {
		*operations = 0
	}
}
