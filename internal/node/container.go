package node

import (
	"encoding/binary"
	"encoding/hex"
	"io/fs"
	"net/netip"
	"slices"
	"strings"
)

// DetectContainer looks at the root of the file system for the marks of Docker
// and Podman, and returns nil outside a container.
func DetectContainer(root fs.FS) *Container {
	exists := func(path string) bool {
		_, err := fs.Stat(root, path)
		return err == nil
	}
	if !slices.ContainsFunc([]string{".dockerenv", "run/.containerenv"}, exists) {
		return nil
	}
	const ipv4Column, ipv6Column = 2, 4
	return &Container{Gateways: append(gatewaysIn(root, "proc/net/route", ipv4Column), gatewaysIn(root, "proc/net/ipv6_route", ipv6Column)...)}
}

// gatewaysIn reads the next hops from one of Linux's routing tables.
func gatewaysIn(root fs.FS, path string, column int) (gateways []netip.Addr) {
	table, _ := fs.ReadFile(root, path) // without the table there are no such routes
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if len(fields) <= column {
			continue
		}
		raw, err := hex.DecodeString(fields[column])
		if len(raw) == 4 { // printed as a number, from the machine's byte order
			binary.NativeEndian.PutUint32(raw, binary.BigEndian.Uint32(raw))
		}
		if ip, ok := netip.AddrFromSlice(raw); ok && err == nil && !ip.IsUnspecified() && !slices.Contains(gateways, ip) {
			gateways = append(gateways, ip)
		}
	}
	return gateways
}
