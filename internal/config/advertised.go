package config

import (
	"slices"
	"strings"
)

// IsAdvertised reports whether advertised.listeners names a listener.
func (n *Node) IsAdvertised(listener string) bool {
	return slices.ContainsFunc(n.items("advertised.listeners"), func(item string) bool {
		return strings.HasPrefix(strings.ToUpper(item), listener+"://")
	})
}
