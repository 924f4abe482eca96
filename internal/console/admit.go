package console

import (
	"net/http"
	"net/netip"
	"sync"

	"github.com/tidemark-broker/tidemark/internal/acl"
)

// admit refuses a visitor who would gain by coming from this node's address
// and not from their own. An empty principal stands for any.
func (c *Console) admit(r *http.Request, principal string) error {
	if err := c.checkReach(r); err != nil {
		return err
	}
	acls, err := c.options.ACLs()
	if err != nil {
		return err
	}
	if c.hostACLs.bind(acls, principal) {
		return failf(http.StatusForbidden, "an ACL that may apply to you names a host, and the brokers would see the console's address "+
			"in place of yours; use the tidemark commands from your own machine")
	}
	return nil
}

func (c *Console) checkReach(r *http.Request) error {
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // what does not parse is not loopback
	if c.options.LocalOnly && !from.Addr().Unmap().IsLoopback() {
		return failf(http.StatusForbidden, "the brokers listen only for clients on their own machine, so the console serves no others")
	}
	return nil
}

// hostACLs remembers whose ACLs depend on a client's address.
type hostACLs struct {
	mu         sync.Mutex
	source     *acl.Table
	principals map[string]bool
}

func (h *hostACLs) bind(acls *acl.Table, principal string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if acls != h.source {
		h.source, h.principals = acls, map[string]bool{}
		for _, a := range acls.All() {
			if a.Host != "*" {
				h.principals[a.Principal] = true
			}
		}
	}
	return h.principals[principal] || h.principals["User:*"] || principal == "" && len(h.principals) > 0
}
