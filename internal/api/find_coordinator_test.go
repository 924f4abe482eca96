package api

import (
	"testing"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

func TestOnlyALiveLeaderIsNamedAsCoordinator(t *testing.T) {
	const live, fenced, elsewhere, unregistered = 1, 2, 3, 4
	on := func(listener string) []metadata.Endpoint {
		return []metadata.Endpoint{{Listener: listener, Host: "broker", Port: 9092}}
	}
	for _, leader := range []int32{live, fenced, elsewhere, unregistered, kafka.NoNode} {
		image, err := metadata.Empty().Apply(1,
			&metadata.Broker{ID: live, Endpoints: on("CLIENTS")},
			&metadata.Broker{ID: fenced, Endpoints: on("CLIENTS"), Fenced: true},
			&metadata.Broker{ID: elsewhere, Endpoints: on("INTERNAL")},
			&metadata.CreateTopic{ID: kafka.UUID{1}, Name: kafka.OffsetsTopic},
			&metadata.SetPartition{TopicID: kafka.UUID{1}, State: metadata.Partition{Replicas: []int32{live, fenced, elsewhere}, Leader: leader}},
		)
		if err != nil {
			t.Fatal(err)
		}
		want, wantCode := address{id: kafka.NoNode, port: -1}, kafka.CoordinatorNotAvailable
		if leader == live {
			want, wantCode = address{id: live, host: "broker", port: 9092}, kafka.None
		}
		got, err := clusterView{Image: image, listener: "CLIENTS"}.coordinator(kafka.OffsetsTopic, "billing")
		if got != want || kafka.CodeOf(err) != wantCode {
			t.Errorf("with leader %d: got %+v and %v, want %+v and %v", leader, got, err, want, wantCode)
		}
	}
}
