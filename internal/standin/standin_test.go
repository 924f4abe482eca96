package standin

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tidemark-broker/tidemark/internal/admin"
	"github.com/tidemark-broker/tidemark/pkg/kafkatest"
)

func runTool(t *testing.T, line, input string) (status int, output, complaints string) {
	words := strings.Fields(line)
	var stdout, stderr strings.Builder
	status = Find(words[0]).Run(t.Context(), words[1:], Process{
		Stdin: strings.NewReader(input), Stdout: &stdout, Stderr: &stderr, CatchSignals: context.WithCancel,
	})
	return status, stdout.String(), stderr.String()
}

func TestMistakesAreNamedBeforeConnecting(t *testing.T) {
	for line, want := range map[string]string{
		"kafka-topics --list --frobnicate":                                            "has no option --frobnicate",
		"/opt/kafka/bin/kafka-topics.sh --zookeeper zk:2181 --list":                   "name a broker with --bootstrap-server",
		"kafka-topics --de":                                                           "has no option --de",
		"kafka-topics --bootstrap-server x --create --topic":                          "requires an argument",
		"kafka-topics --bootstrap-server x --alter --topic a --config a=b":            "--config can't be used with option --alter",
		"kafka-console-consumer --bootstrap-server x --topic a --formatter F":         "has no formatter F",
		"kafka-console-producer --broker-list x --topic a --producer-property acks=2": "give one of all",
		"kafka-consumer-groups --bootstrap-server x --delete --group g --dry-run":     "--dry-run can't be used",
		"kafka-configs --bootstrap-server x --describe --entity-type broker-loggers":  "has no entity type",
		"kafka-storage format --add-scram x":                                          "tidemark.scram.users",
		"cub zk-ready zk:2181 10":                                                     "has no command zk-ready",
	} {
		if status, output, complaints := runTool(t, line, ""); status == 0 || output != "" || !strings.Contains(complaints, want) {
			t.Errorf("%s: status %d, output %q, complaints %q, want %q", line, status, output, complaints, want)
		}
	}
}

func TestAScriptsSession(t *testing.T) {
	address := kafkatest.Start(t).Addrs()[0]
	for _, step := range []struct {
		line, input string
		status      int
		output      string
	}{
		{"cub kafka-ready 1 60", "", 0, ""},
		{"cub kafka-ready 2 0", "", 1, ""},
		{"kafka-topics --create --topic a --partitions 2", "", 0, "Created topic a.\n"},
		{"kafka-console-producer --topic a --property parse.key=true", "k\t1\nk\t2\nk\t3\n", 0, ""},
		{"kafka-console-consumer --topic a --group g --from-beginning --max-messages 2", "", 0, "1\n2\n"},
		// The partition without records has a commit too.
		{"kafka-consumer-groups --reset-offsets --group g --all-topics --to-current --export", "", 0, "a,0,2\na,1,0\n\n"},
		{"kafka-console-consumer --topic a --group g --max-messages 1", "", 0, "3\n"},
		{"kafka-consumer-groups --reset-offsets --group g --topic a:0 --shift-by -2 --execute --export", "", 0, "a,0,1\n\n"},
		{"kafka-console-consumer --topic a --group g --max-messages 1 --property print.key=true", "", 0, "k\t2\n"},
		{"kafka-console-consumer --topic a --timeout-ms 1", "", 0, ""},
	} {
		if status, output, complaints := runTool(t, step.line+" --bootstrap-server "+address, step.input); status != step.status || output != step.output {
			t.Fatalf("%s: status %d, output %q, complaints %q", step.line, status, output, complaints)
		}
	}
}

func TestResetPlans(t *testing.T) {
	path := filepath.Join(t.TempDir(), "plan.csv")
	want := map[admin.TopicPartition]int64{{Topic: "a", Partition: 1}: 7}
	for plan, isValid := range map[string]bool{
		"a,1,7": true, "\uFEFFa, 1, 7\r\n,,\r\n": true, "g,a,1,7\nh,a,2,9\n": true,
		"": false, "h,a,1,7": false, "a;1;7": false, "topic,partition,offset\na,1,7": false, "a,1,7.0": false,
	} {
		if err := os.WriteFile(path, []byte(plan), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := readResetPlan(path, "g"); (err == nil) != isValid || isValid && !cmp.Equal(want, got) {
			t.Errorf("%q gives %v, %v", plan, got, err)
		}
	}
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{"P1DT1H": 25 * time.Hour, "pt1m0.5s": 60500 * time.Millisecond, "P2D": 48 * time.Hour, "PT": 0, "5m": 0, "P1M": 0} {
		if got, err := parseISODuration(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%s gives %v, %v", text, got, err)
		}
	}
}
