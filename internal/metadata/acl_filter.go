package metadata

import (
	"cmp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// ACLFilter selects ACLs to describe or to delete. A nil string matches any.
type ACLFilter kmsg.DeleteACLsRequestFilter

// Check refuses a filter with a code that the protocol does not define.
func (f *ACLFilter) Check() error {
	if f.ResourceType == kmsg.ACLResourceTypeUnknown || f.ResourcePatternType == kmsg.ACLResourcePatternTypeUnknown ||
		f.Operation == kmsg.ACLOperationUnknown || f.PermissionType == kmsg.ACLPermissionTypeUnknown {
		return kafka.InvalidRequest.Errorf("The filter has an unknown resource type, pattern type, operation or permission.")
	}
	return nil
}

func (f *ACLFilter) matches(a *ACL) bool {
	return (f.ResourceType == kmsg.ACLResourceTypeAny || int8(f.ResourceType) == a.ResourceType) &&
		(f.Operation == kmsg.ACLOperationAny || int8(f.Operation) == a.Operation) &&
		(f.PermissionType == kmsg.ACLPermissionTypeAny || int8(f.PermissionType) == a.Permission) &&
		(f.Principal == nil || *f.Principal == a.Principal) &&
		(f.Host == nil || *f.Host == a.Host) &&
		f.matchesPattern(a.ResourceName, kmsg.ACLResourcePatternType(a.PatternType))
}

func (f *ACLFilter) matchesPattern(name string, kind kmsg.ACLResourcePatternType) bool {
	switch {
	case f.ResourcePatternType != kmsg.ACLResourcePatternTypeMatch:
		return (f.ResourcePatternType == kmsg.ACLResourcePatternTypeAny || f.ResourcePatternType == kind) &&
			(f.ResourceName == nil || *f.ResourceName == name)
	case f.ResourceName == nil:
		return true
	case kind == kmsg.ACLResourcePatternTypePrefixed:
		return strings.HasPrefix(*f.ResourceName, name)
	}
	return name == *f.ResourceName || name == "*"
}

// FindACLs returns the ACLs that a filter matches, with those of one pattern together.
func (m *Image) FindACLs(filter *ACLFilter) []*ACL {
	var found []*ACL
	for _, a := range m.acls.All() {
		if filter.matches(a) {
			found = append(found, a)
		}
	}
	slices.SortFunc(found, func(a, b *ACL) int {
		return cmp.Or(
			cmp.Compare(a.ResourceType, b.ResourceType), cmp.Compare(a.ResourceName, b.ResourceName), cmp.Compare(a.PatternType, b.PatternType),
			cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Permission, b.Permission),
		)
	})
	return found
}
