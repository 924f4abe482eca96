package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// access is what the sender of one request may do. Its May methods are for
// listings, which leave things out in silence; what require denies is recorded.
type access struct {
	acl.Rights
	call
	api    *API
	caller acl.Caller
}

func (a *API) accessOf(c call) access {
	return a.accessFor(acl.Caller{Principal: c.client.Principal, Host: c.client.Host}, c)
}

func (a *API) accessFor(caller acl.Caller, c call) access {
	x := access{Rights: acl.Unlimited(), call: c, api: a, caller: caller}
	switch {
	case a.Authorizer == nil:
	case a.knowsACLs():
		x.Rights = a.Authorizer.Rights(caller, a.imageFor(c).ACLs())
	default:
		x.Rights = a.Authorizer.RightsBeforeLoading(caller)
	}
	return x
}

// TrustACLs says that the broker's metadata has caught up.
func (a *API) TrustACLs() { a.aclsLoaded.Store(true) }

// knowsACLs is false while only super users may be served. A voter can lead,
// and judge for other brokers, long before its own broker has opened its logs.
func (a *API) knowsACLs() bool { return a.aclsLoaded.Load() || a.Voter != nil && a.Voter.IsVoter() }

// require gives the error for a denied operation.
func (x access) require(operation acl.Operation, resource acl.Resource) error {
	if x.May(operation, resource) {
		return nil
	}
	x.recordDenial(operation, resource)
	switch resource.Type {
	case kmsg.ACLResourceTypeTopic:
		return kafka.TopicAuthorizationFailed
	case kmsg.ACLResourceTypeGroup:
		return kafka.GroupAuthorizationFailed
	case kmsg.ACLResourceTypeTransactionalId:
		return kafka.TransactionalIDAuthorizationFailed
	default:
		return kafka.ClusterAuthorizationFailed
	}
}

// requireHereOrOnCluster is require for an operation that a right on the cluster grants on every resource.
func (x access) requireHereOrOnCluster(operation acl.Operation, resource acl.Resource) error {
	if x.May(operation, acl.Cluster()) {
		return nil
	}
	return x.require(operation, resource)
}

// requireOnTopic is require for a topic named by id, if that is not zero. An id
// that this node does not know is refused here, as it might be known a moment later.
func (x access) requireOnTopic(operation acl.Operation, name string, id kafka.UUID) error {
	if !id.IsZero() {
		topic := x.api.imageFor(x.call).TopicByID(id)
		if topic == nil {
			return kafka.UnknownTopicID
		}
		name = topic.Name
	}
	return x.require(operation, acl.Topic(name))
}

func (x access) recordDenial(operation acl.Operation, resource acl.Resource) {
	x.api.denials.Inc()
	logged, audited := x.api.Refusals.Check(zap.WarnLevel, "denied a request"), x.api.Audit.Refusal("denied")
	if logged == nil && audited == nil {
		return
	}
	fields := append(x.fields(),
		zap.Stringer("operation", operation), zap.Stringer("type", resource.Type), zap.String("name", clipped(resource.Name)))
	if !x.api.knowsACLs() {
		fields = append(fields, zap.String("note", "until the ACLs are loaded only super.users are served, so it must name the nodes' own principal"))
	}
	logged.Write(fields...)
	audited.Write(fields...)
}

// fields say who sent which request.
func (x access) fields() []zap.Field {
	return []zap.Field{
		zap.String("principal", clipped(x.caller.Principal)), zap.String("host", x.caller.Host),
		zap.String("client", clipped(x.clientID)), zap.String("api", nameOf(x.route.key)),
	}
}
