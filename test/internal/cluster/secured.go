package cluster

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

// StartSecuredCluster is StartCluster for settings that map the two listeners,
// PLAINTEXT and CONTROLLER, to other protocols. The access must fit both.
func StartSecuredCluster(kind Kind, layout Layout, settings map[string]string, access rawclient.Access) (*Cluster, error) {
	c := &Cluster{}
	err := c.prepare(kind, layout, settings)
	if err == nil {
		for _, n := range c.Nodes {
			n.Access = access
		}
		err = c.Restart()
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// StartWithListeners is Start with further listeners beside the plaintext one.
// It takes their protocols, and gives their addresses, by name.
func StartWithListeners(options Options, protocols map[string]string) (_ *Node, addresses map[string]string, err error) {
	n, err := Prepare(options)
	if err != nil {
		return nil, nil, err
	}
	if addresses, err = n.addListeners(protocols); err == nil {
		err = n.Restart()
	}
	if err != nil {
		return nil, nil, errors.Join(err, n.Close())
	}
	return n, addresses, nil
}

func (n *Node) addListeners(protocols map[string]string) (map[string]string, error) {
	addresses := map[string]string{}
	listeners, mapping := "\nlisteners=", "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"
	for name, protocol := range protocols {
		address, release, err := ReservePort()
		if err != nil {
			return nil, err
		}
		addresses[name], n.cleanups = address, append(n.cleanups, release)
		listeners += fmt.Sprintf("%s://%s,", name, address)
		mapping += fmt.Sprintf(",%s:%s", name, protocol)
	}
	properties, err := os.ReadFile(n.PropertiesFile)
	if err != nil {
		return nil, err
	}
	edited := strings.Replace(string(properties), "\nlisteners=", listeners, 1) + mapping + "\n"
	return addresses, os.WriteFile(n.PropertiesFile, []byte(edited), 0o644)
}
