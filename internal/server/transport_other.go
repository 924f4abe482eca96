//go:build !linux

package server

import "net"

func newTransport(socket net.Conn) transport { return streamTransport{socket} }

// avoidHugePages has nothing to do where a mapping does not get them unasked.
func avoidHugePages([]byte) {}
