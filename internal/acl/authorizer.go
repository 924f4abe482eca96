package acl

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Caller is who asks, as in "User:orders", and from which IP address.
type Caller struct{ Principal, Host string }

// Settings are the part of authorization that each node reads from its own file.
type Settings struct {
	// SuperUsers may do everything, whatever the ACLs say.
	SuperUsers []string
	// AllowUncovered opens to all a resource that no ACL matches.
	AllowUncovered bool
}

// Authorizer gives callers their rights. It is safe for concurrent use.
type Authorizer struct {
	settings Settings
	index    atomic.Pointer[index]
	// indexing keeps the requests that first see a change from all doing the same work.
	indexing sync.Mutex
}

// New returns an Authorizer.
func New(settings Settings) *Authorizer { return &Authorizer{settings: settings} }

// RightsBeforeLoading is for a node whose ACLs may be out of date, which trusts only super users.
func (a *Authorizer) RightsBeforeLoading(caller Caller) Rights {
	return Rights{unlimited: slices.Contains(a.settings.SuperUsers, caller.Principal)}
}

// Rights gives what caller may do under acls.
func (a *Authorizer) Rights(caller Caller, acls *Table) Rights {
	if rights := a.RightsBeforeLoading(caller); rights.unlimited {
		return rights
	}
	return Rights{caller: caller, index: a.indexOf(acls), allowUncovered: a.settings.AllowUncovered}
}

func (a *Authorizer) indexOf(acls *Table) *index {
	if x := a.index.Load(); x != nil && x.source == acls {
		return x
	}
	a.indexing.Lock()
	defer a.indexing.Unlock()
	x := a.index.Load()
	if x == nil || x.source != acls {
		x = newIndex(acls)
		a.index.Store(x)
	}
	return x
}

// Rights is what one caller may do. The zero value allows nothing.
type Rights struct {
	unlimited      bool
	allowUncovered bool
	caller         Caller
	index          *index
}

// Unlimited is everybody's rights where there is no authorizer.
func Unlimited() Rights { return Rights{unlimited: true} }

// IsUnlimited reports whether nothing at all is denied.
func (r Rights) IsUnlimited() bool { return r.unlimited }

// On gives the operations that are allowed on a resource, with those that don't apply to it.
func (r Rights) On(resource Resource) Operations {
	switch {
	case r.unlimited:
		return everything
	case r.index == nil:
		return 0
	}
	return r.conclude(r.index.byType[resource.Type].on(resource.Name, r.caller))
}

func (r Rights) conclude(f finding) Operations {
	if !f.covered && r.allowUncovered {
		return everything
	}
	return f.allowed &^ f.denied
}

// May reports whether an operation is allowed on a resource.
func (r Rights) May(operation Operation, resource Resource) bool {
	return r.On(resource).Has(operation)
}

// MayOnSomeTopic reports whether an operation is allowed on any topic that there could be.
func (r Rights) MayOnSomeTopic(operation Operation) bool {
	if r.index == nil {
		return r.unlimited
	}
	topics := &r.index.byType[kmsg.ACLResourceTypeTopic]
	if r.conclude(topics.under("", r.caller)).Has(operation) {
		return true
	}
	for prefix := range topics.prefixed {
		if r.conclude(topics.under(prefix, r.caller)).Has(operation) {
			return true
		}
	}
	for name := range topics.literal {
		if r.May(operation, Topic(name)) {
			return true
		}
	}
	return false
}
