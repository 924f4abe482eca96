package api

import (
	"maps"
	"math"
	"net"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/server"
)

func TestARefusalsLineStaysShortWhateverTheClientSends(t *testing.T) {
	core, logged := observer.New(zap.WarnLevel)
	a := &API{Options: Options{Refusals: zap.New(core)}}
	c := call{clientID: strings.Repeat("c", math.MaxInt16), client: &server.Client{Remote: &net.TCPAddr{}}}

	a.logRefusal(c, "refused a write", kafka.UnknownTopicOrPartition, zap.String("topic", strings.Repeat("t", math.MaxInt16)), zap.Int32("partition", 3))

	want := map[string]any{
		"topic": strings.Repeat("t", 255), "partition": int32(3), "error": kafka.UnknownTopicOrPartition.Error(),
		"client": strings.Repeat("c", 255), "address": ":0",
	}
	if got := logged.All()[0].ContextMap(); !maps.Equal(got, want) {
		t.Errorf("logged %.300v, want %v", got, want)
	}
}
