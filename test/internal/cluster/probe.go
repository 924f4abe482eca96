package cluster

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

// probe succeeds once the node serves. A broker must list itself and its peers as live.
func (n *Node) probe(peers []*Node) error {
	if n.Addr == "" {
		if _, err := n.call(n.ControllerAddr, &kmsg.ApiVersionsRequest{}); err != nil {
			return err
		}
		return n.probeReadiness()
	}
	response, err := n.call(n.Addr, &kmsg.MetadataRequest{Version: 1, Topics: []kmsg.MetadataRequestTopic{}})
	if err != nil {
		return err
	}
	listed := response.(*kmsg.MetadataResponse).Brokers
	for _, wanted := range append([]*Node{n}, peers...) {
		if !slices.ContainsFunc(listed, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == wanted.ID }) {
			return fmt.Errorf("it does not list broker %d", wanted.ID)
		}
	}
	return n.probeReadiness()
}

// probeReadiness asks Tidemark itself, which knows whether a wiped voter has its vote back.
func (n *Node) probeReadiness() error {
	if !n.clustered || n.Kind == Kafka {
		return nil
	}
	client := http.Client{Timeout: rawclient.DefaultTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + n.HTTPAddr + "/readyz")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("/readyz says %s", response.Status)
	}
	return nil
}

func (n *Node) call(address string, request kmsg.Request) (kmsg.Response, error) {
	conn, err := n.Access.Dial(address, rawclient.DefaultTimeout)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Call(request)
}
