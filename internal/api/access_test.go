package api

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/server"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

func TestOnlyANodeEscapesQuotasByANodesRequest(t *testing.T) {
	a := &API{Options: Options{Config: &config.Node{}, Authorizer: acl.New(acl.Settings{SuperUsers: []string{"User:node"}})}}
	markers := &server.Request{RequestHeader: wire.RequestHeader{Key: int16(kmsg.WriteTxnMarkers)}}
	for principal, want := range map[string]bool{"User:node": true, "User:other": false} {
		c := call{client: &server.Client{Principal: principal}}
		if got := a.isExempt(&endpoint{route: route{key: kmsg.WriteTxnMarkers}}, c, markers); got != want {
			t.Errorf("%s is exempt: %v", principal, got)
		}
	}
}
