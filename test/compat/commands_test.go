//go:build clients

package compat

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

func TestOurCommandsSayWhatKafkaCannotTell(t *testing.T) {
	kafka, err := cluster.Start(cluster.Options{Kind: cluster.Kafka, Settings: map[string]string{"offsets.topic.num.partitions": "1"}})
	must(t, "starting Kafka", err)
	defer func() { must(t, "closing Kafka", kafka.Close()) }()
	binary, err := cluster.BuildTidemark()
	must(t, "building", err)

	for _, step := range []struct {
		line  string
		fails bool
		want  []string
	}{
		{"topic create orders -p 1 --set cleanup.policy=compact", false, nil},
		{"produce orders -k :", false, []string{"Wrote 2 records"}},
		{"consume orders -g billing --from-beginning -n 1", false, []string{"one"}},
		{"topic describe orders", false, []string{"0 1 0 2 2 - 1:-", "Not known: Where each replica's log ends"}},
		{"group lag billing", false, []string{"orders 0 1 2 1"}},
		{"group why billing", false, []string{"has no members"}},
		{"group reset billing --to latest --yes", false, []string{"orders 0 1 2"}},
		{"cluster describe", false, []string{"1 true 0"}},
		{"topic compact orders --yes", true, []string{"only Tidemark"}},
		{"group delete --idle 1h --yes", true, []string{"only Tidemark"}},
	} {
		command := exec.CommandContext(bounded(t), binary, strings.Fields(step.line+" --timeout 1m -b "+kafka.Addr)...)
		command.Stdin = strings.NewReader("a:one\nb:two\n")
		output, err := command.CombinedOutput()
		for _, want := range append(step.want, "") {
			if (err != nil) != step.fails || !strings.Contains(strings.Join(strings.Fields(string(output)), " "), want) {
				t.Fatalf("%s: %v, with no %q in:\n%s", step.line, err, want, output)
			}
		}
	}
}
