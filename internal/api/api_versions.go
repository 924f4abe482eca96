package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/insight"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/server"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

func (a *API) apiVersions(c call, raw *server.Request, out *wire.Response) (server.Later, error) {
	response := kmsg.NewPtrApiVersionsResponse()
	if self := a.endpoints[kmsg.ApiVersions]; !self.serves(raw.Version) {
		// Every client can read version 0, and then asks again within the range.
		response.ErrorCode = int16(kafka.UnsupportedVersion)
		response.ApiKeys = []kmsg.ApiVersionsResponseApiKey{self.advertised()}
		a.reply(c, out, 0, response)
		return nil, nil
	}
	request, err := decode[*kmsg.ApiVersionsRequest](raw)
	if err != nil {
		return nil, err
	}
	if err := a.checkGreeting(request); err != nil {
		a.logRefusal(c, "refused ApiVersions", err)
		response.ErrorCode = kafka.WireCode(err)
	} else {
		listFeatures(response, raw.Version, a.imageFor(c))
		kind := a.kindOf(c.client.Listener)
		for _, e := range a.endpoints {
			if e != nil && e.listeners&kind != 0 {
				response.ApiKeys = append(response.ApiKeys, e.advertised())
			}
		}
		if request.ClientSoftwareName == insight.Software && kind == clients {
			for _, key := range insight.Keys() {
				response.ApiKeys = append(response.ApiKeys, a.private[key].advertised())
			}
		}
	}
	a.reply(c, out, raw.Version, response)
	return nil, nil
}

func (r *route) advertised() kmsg.ApiVersionsResponseApiKey {
	versions := kmsg.ApiVersionsResponseApiKey{ApiKey: int16(r.key), MinVersion: r.oldest, MaxVersion: r.newest}
	if r.key == kmsg.Produce {
		// librdkafka before 2.11.1 stops compressing unless it sees version 0.
		versions.MinVersion = 0
	}
	return versions
}

// checkGreeting checks what a client says of itself, and of the node that it meant to reach.
func (a *API) checkGreeting(request *kmsg.ApiVersionsRequest) error {
	if request.Version >= 3 && (!isSoftwareLabel(request.ClientSoftwareName) || !isSoftwareLabel(request.ClientSoftwareVersion)) {
		return kafka.InvalidRequest.Errorf("The client's software name and version must be letters and digits, with '.' or '-' only inside.")
	}
	namesCluster, namesNode := request.ClusterID != nil, request.NodeID != kafka.NoNode
	switch {
	case namesCluster != namesNode:
		return kafka.InvalidRequest.Errorf("A cluster id and a node id must come together.")
	case namesCluster && (*request.ClusterID != a.clusterID() || request.NodeID != a.Config.ID):
		return kafka.RebootstrapRequired.Errorf("The client expected node %d of cluster %.40q.", request.NodeID, *request.ClusterID)
	}
	return nil
}

func isSoftwareLabel(label string) bool {
	for i, c := range []byte(label) {
		alphanumeric := c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9'
		inside := i > 0 && i < len(label)-1
		if !alphanumeric && (!inside || c != '.' && c != '-') {
			return false
		}
	}
	return label != ""
}
