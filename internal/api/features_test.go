package api

import (
	"errors"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

func TestTransactionsWaitForTheLastBrokersUpgrade(t *testing.T) {
	for level, want := range map[int16]error{1: kafka.UnsupportedVersion, 2: nil} {
		image, err := metadata.Empty().Apply(1, &metadata.Broker{ID: 1, MaxLevel: 2}, &metadata.Broker{ID: 2, MaxLevel: level, Fenced: true})
		if err != nil {
			t.Fatal(err)
		}
		if got := checkBrokersKnowTransactions(image); !errors.Is(got, want) {
			t.Errorf("with a broker of level %d: got %v, want %v", level, got, want)
		}
	}
}
