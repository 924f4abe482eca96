package api

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

func TestMetadataInventsNoLeaderAndNoEpoch(t *testing.T) {
	const reachable, fenced, elsewhere, epoch = 1, 2, 3, 7
	public, id := []metadata.Endpoint{{Listener: "PUBLIC"}}, kafka.UUID{1}
	for name, test := range map[string]struct {
		leader, wantLeader int32
		version            int16
		want               kafka.ErrorCode
	}{
		"a live leader":                 {reachable, reachable, 13, kafka.None},
		"no leader":                     {kafka.NoNode, kafka.NoNode, 13, kafka.LeaderNotAvailable},
		"a fenced leader":               {fenced, kafka.NoNode, 13, kafka.LeaderNotAvailable},
		"a leader without the listener": {elsewhere, kafka.NoNode, 6, kafka.ListenerNotFound},
		"the same, for an old client":   {elsewhere, kafka.NoNode, 5, kafka.LeaderNotAvailable},
	} {
		replicas := []int32{reachable, fenced, elsewhere}
		image, err := metadata.Empty().Apply(1, &metadata.FormatLevel{Level: metadata.MaxLevel},
			&metadata.Broker{ID: reachable, Endpoints: public},
			&metadata.Broker{ID: fenced, Endpoints: public, Fenced: true},
			&metadata.Broker{ID: elsewhere, Endpoints: []metadata.Endpoint{{Listener: "PRIVATE"}}},
			&metadata.CreateTopic{ID: id, Name: "orders"},
			&metadata.SetPartition{TopicID: id, State: metadata.Partition{Replicas: replicas, ISR: replicas, Leader: test.leader, LeaderEpoch: epoch}})
		if err != nil {
			t.Fatal(err)
		}
		cluster := clusterView{Image: image, listener: "PUBLIC"}
		got := presentTopic(cluster, image.Topic("orders"), &kmsg.MetadataRequest{Version: test.version}).Partitions[0]
		if kafka.ErrorCode(got.ErrorCode) != test.want || got.Leader != test.wantLeader || got.LeaderEpoch != epoch ||
			!slices.Equal(got.OfflineReplicas, []int32{fenced, elsewhere}) {
			t.Errorf("%s: got %+v, want leader %d and %v", name, got, test.wantLeader, test.want)
		}
	}
}
