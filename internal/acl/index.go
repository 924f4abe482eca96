package acl

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// Table is a cluster's ACLs.
type Table = metadata.Table[kafka.UUID, *metadata.ACL]

// index arranges a table for decisions. It never changes once built.
type index struct {
	source *Table
	byType [kmsg.ACLResourceTypeUser + 1]patterns
}

// patterns holds the ACLs of one type of resource.
type patterns struct {
	literal, prefixed map[string]rulesByPrincipal
	// prefixLengths are those of prefixed's keys, rising.
	prefixLengths []int
}

type rulesByPrincipal map[string][]rule

type rule struct {
	host            hostPattern
	allowed, denied Operations
}

func newIndex(source *Table) *index {
	x := &index{source: source}
	for _, a := range source.All() {
		if a.ResourceType >= 0 && int(a.ResourceType) < len(x.byType) {
			x.byType[a.ResourceType].add(a)
		}
	}
	return x
}

func (p *patterns) add(a *metadata.ACL) {
	if p.literal == nil {
		p.literal, p.prefixed = map[string]rulesByPrincipal{}, map[string]rulesByPrincipal{}
	}
	byName := p.literal
	if kmsg.ACLResourcePatternType(a.PatternType) == kmsg.ACLResourcePatternTypePrefixed {
		byName = p.prefixed
		if place, known := slices.BinarySearch(p.prefixLengths, len(a.ResourceName)); !known {
			p.prefixLengths = slices.Insert(p.prefixLengths, place, len(a.ResourceName))
		}
	}
	if byName[a.ResourceName] == nil {
		byName[a.ResourceName] = rulesByPrincipal{}
	}
	byName[a.ResourceName][a.Principal] = append(byName[a.ResourceName][a.Principal], ruleOf(a))
}

func ruleOf(a *metadata.ACL) rule {
	r := rule{host: parseHostPattern(a.Host)}
	operation := Operation(a.Operation)
	named := Operations(1) << uint8(operation)
	if operation == kmsg.ACLOperationAll {
		named = everything
	}
	if kmsg.ACLPermissionType(a.Permission) != kmsg.ACLPermissionTypeAllow {
		r.denied = named
		return r
	}
	// Only an allow implies anything.
	switch r.allowed = named; operation {
	case Read, Write, Delete, Alter:
		r.allowed |= 1 << Describe
	case AlterConfigs:
		r.allowed |= 1 << DescribeConfigs
	default:
	}
	return r
}

// finding is what the ACLs that match a resource say about one caller.
type finding struct {
	allowed, denied Operations
	// covered is set by an ACL for anybody at all.
	covered bool
}

func (f *finding) weigh(rules rulesByPrincipal, caller Caller) {
	if rules == nil {
		return
	}
	f.covered = true
	for _, principal := range [...]string{caller.Principal, anyPrincipal} {
		for _, r := range rules[principal] {
			if r.host.matches(caller.Host) {
				f.allowed |= r.allowed
				f.denied |= r.denied
			}
		}
	}
}

// under weighs the ACLs that match every name that starts with prefix.
func (p *patterns) under(prefix string, caller Caller) finding {
	var f finding
	f.weigh(p.literal[anyName], caller)
	for _, length := range p.prefixLengths {
		if length > len(prefix) {
			break
		}
		f.weigh(p.prefixed[prefix[:length]], caller)
	}
	return f
}

func (p *patterns) on(name string, caller Caller) finding {
	f := p.under(name, caller)
	f.weigh(p.literal[name], caller)
	return f
}

// hostPattern is an ACL's host. The zero value matches nobody, as does a host name in Kafka.
type hostPattern struct {
	any     bool
	network netip.Prefix
}

func parseHostPattern(host string) hostPattern {
	if strings.Contains(host, "/") {
		network, _ := netip.ParsePrefix(host)
		return hostPattern{network: network}
	}
	if address, err := netip.ParseAddr(host); err == nil {
		return hostPattern{network: netip.PrefixFrom(address, address.BitLen())}
	}
	return hostPattern{any: host == anyHost}
}

func (h hostPattern) matches(host string) bool {
	if h.any {
		return true
	}
	address, err := netip.ParseAddr(host)
	return err == nil && h.network.Contains(address)
}
