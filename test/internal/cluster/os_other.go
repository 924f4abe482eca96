//go:build !linux

package cluster

import (
	"fmt"
	"net"
	"os/exec"
)

// dieWithParent does nothing: only Linux can signal a child when its parent dies.
func dieWithParent(*exec.Cmd) {}

// ReservePort has the kernel pick a loopback port. Only on Linux can the port
// be held for a server; here it is merely free at the time of the call.
func ReservePort() (address string, release func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, fmt.Errorf("reserve a port: %w", err)
	}
	return listener.Addr().String(), func() {}, listener.Close()
}
