package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// devReady is the line that `tidemark dev` logs when it is ready.
type devReady struct{ Message, Brokers, HTTP, Data string }

type devLog chan devReady

func (l devLog) Write(line []byte) (int, error) {
	var event devReady
	if json.Unmarshal(line, &event) == nil && event.Message == "ready" && event.Brokers != "" {
		l <- event
	}
	return len(line), nil
}

func startDev(t *testing.T, args ...string) devReady {
	ctx, stop := context.WithCancel(context.Background())
	log, ended := make(devLog, 1), make(chan error, 1)
	command := devCommand()
	command.SetArgs(append(args, "--port=0", "--http=127.0.0.1:0", "--override=tidemark.log.format=json"))
	command.SetErr(log)
	go func() { ended <- command.ExecuteContext(ctx) }()
	select {
	case ready := <-log:
		t.Cleanup(func() {
			stop()
			if err := <-ended; err != nil {
				t.Error(err)
			}
			if _, err := os.Stat(ready.Data); err == nil {
				t.Errorf("the temporary data in %s are left", ready.Data)
			}
		})
		return ready
	case err := <-ended:
		stop()
		t.Fatal(err)
		return devReady{}
	}
}

func TestEveryFaultGoesFromTheCommandLineToTheCluster(t *testing.T) {
	seed := filepath.Join(t.TempDir(), "seed.yaml")
	writeFile(t, seed, "topics: [{name: orders, partitions: 2}]")
	dev := startDev(t, "--brokers=3", "--seed", seed)
	for _, step := range []struct{ command, want string }{
		{"move-leader orders 1 2", ""},
		{"leader orders 1", "2\n"},
		{"move-coordinator billing 3", ""},
		{"coordinator billing", "3\n"},
		{"move-coordinator --transactional a 1", ""},
		{"leader __transaction_state 1", "1\n"},
		{"stop 1", ""},
		{"status", "down\n2"},
		{"restart 1", ""},
		{"crash 3", ""},
		{"move-leader orders 1 3", "tidemark: broker 3 is not up"},
		{"isolate 2", ""},
		{"hold 2", ""},
		{"delay 2 1.5s", ""},
		{"status", "running, isolated, held, delayed by 1500ms\n3"},
		{"heal 2", ""},
		{"status", "running\n3"},
		{"fail OffsetCommit not_coordinator 4", ""},
		{"lose-acks", ""},
		{"status", "down\nOffsetCommit requests still to fail with NOT_COORDINATOR: 4\nAcknowledgements still to lose: 1\n"},
		{"reset", ""},
		{"status", "running\n3"},
		{"crash", "tidemark: write it as: tidemark fault crash BROKER"},
		{"crash one", "tidemark: BROKER must be a whole number"},
		{"crash 4", "tidemark: there is no broker 4"},
		{"delay 1 200", "tidemark: LATENCY must be"},
		{"leader odrers 0", `tidemark: there is no topic "odrers"`},
		{"move-leader orders 2", "tidemark: there is no partition 2"},
		{"fail Publish 7", `tidemark: "Publish" is no request`},
		{"fail Produce NONE", `tidemark: "NONE" is none of Kafka's errors`},
		{"explode", `tidemark: unknown command "explode"`},
	} {
		var output bytes.Buffer
		status := Run(append([]string{"fault", "--http", dev.HTTP}, strings.Fields(step.command)...), &output, &output)
		if (status != 0) != strings.HasPrefix(step.want, "tidemark:") || !strings.Contains(output.String(), step.want) {
			t.Fatalf("%s ended with %d and printed %q, want %q", step.command, status, &output, step.want)
		}
	}
}

func TestTheHTTPRoutesOfDev(t *testing.T) {
	dev := startDev(t, "--allow-host=kafka")
	const crash, first = "/api/dev/faults/crash", `{"broker":1}`
	for _, c := range []struct {
		path, body, header string
		status             int
		want               string
	}{
		{"/readyz", "", "", 200, "ready"},
		{"/metrics", "", "", 200, `tidemark_groups{node="1"}`},
		{crash, first, "Origin=http://other.example", 403, "other origins"},
		{crash, first, "Host=other.example", 403, "not an allowed name"},
		{crash, first, "Content-Type=text/plain", 415, "send JSON"},
		{crash, `{"brocker":1}`, "", 400, "unknown field"},
		{crash, first + first, "", 400, "goes on"},
		{crash, "", "", 404, "POST faults/"},
		{"/api/dev/status", "", "Host=kafka:9080", 200, `"running":true`},
		{crash, first, "", 200, `"running":false`},
	} {
		method := http.MethodGet
		if c.body != "" {
			method = http.MethodPost
		}
		request, err := http.NewRequestWithContext(t.Context(), method, dev.HTTP+c.path, strings.NewReader(c.body))
		if err != nil {
			t.Fatal(err)
		}
		request.Header.Set("Content-Type", "application/json")
		if name, value, _ := strings.Cut(c.header, "="); name == "Host" {
			request.Host = value
		} else if name != "" {
			request.Header.Set(name, value)
		}
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil || response.StatusCode != c.status || !strings.Contains(string(body), c.want) {
			t.Errorf("%s %s with %q gave %d, %v, %.200s; want %d and %q", method, c.path, c.header, response.StatusCode, err, body, c.status, c.want)
		}
	}
}
