package node

import (
	"net"
	"os"
)

// controllerAddress is where other nodes reach this controller, with the
// blanks filled in. It is empty if they cannot.
func (n *Node) controllerAddress() string {
	l, found := n.Config.AdvertisedController()
	if !found {
		return ""
	}
	if l.Port == 0 {
		l.Port = n.Addr(l.Name).(*net.TCPAddr).Port
	}
	if l.Host == "" {
		var err error
		if l.Host, err = os.Hostname(); err != nil {
			return ""
		}
	}
	return l.Address()
}
