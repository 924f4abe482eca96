package controller

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// The voters are 1, which is a broker too, and 2, which is not.
func TestTheLevelRisesOnlyOnceEveryNodeReadsIt(t *testing.T) {
	for name, test := range map[string]struct {
		broker  int16
		voters  map[int32]int16
		refusal string
	}{
		"a broker that is down":         {1, map[int32]int16{1: 2, 2: 2}, "broker 1 reads only level 1"},
		"a controller":                  {2, map[int32]int16{1: 2, 2: 1}, "controller 2 reads only level 1"},
		"a controller not heard from":   {2, map[int32]int16{1: 2}, "controller 2 has not said"},
		"one known by its registration": {2, map[int32]int16{2: 2}, ""},
	} {
		image, err := metadata.Empty().Apply(1, &metadata.FormatLevel{Level: 1},
			&metadata.Quorum{Voters: []metadata.Voter{{NodeID: 1}, {NodeID: 2}}}, &metadata.Broker{ID: 1, MaxLevel: test.broker, Fenced: true})
		if err != nil {
			t.Fatal(err)
		}
		c := &Controller{working: image, voterLevels: test.voters}
		for _, trial := range []bool{true, false} {
			response, entry, err := c.Handle(&kmsg.UpdateFeaturesRequest{Version: 2, ValidateOnly: trial, FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{
				{Feature: metadata.GroupVersion, UpgradeType: safeDowngrade},
			}})
			if err != nil {
				t.Fatal(err)
			}
			answer := response.(*kmsg.UpdateFeaturesResponse)
			refusal, rises := kafka.ErrorFromWire(answer.ErrorCode, answer.ErrorMessage), test.refusal == "" && !trial
			if (refusal == nil) != (test.refusal == "") || !strings.Contains(fmt.Sprint(refusal), test.refusal) {
				t.Errorf("%s: got %v, want %q", name, refusal, test.refusal)
			}
			if (entry != nil) != rises || (c.Image().Level() == 2) != rises {
				t.Errorf("%s, as a trial %t: the level is %d after the entry %v", name, trial, c.Image().Level(), entry)
			}
		}
	}
}
