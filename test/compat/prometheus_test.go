//go:build clients

package compat

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

const (
	alertsFile    = "../../configs/monitoring/alerts.yaml"
	dashboardFile = "../../configs/monitoring/dashboard.json"
)

// A watcher is a Prometheus that scrapes a cluster every second.
type watcher struct {
	service
	address string
}

// startPrometheus loads the shipped rules, with their waiting times cut short.
func startPrometheus(f *fleet) watcher {
	t, dir := f.t, f.t.TempDir()
	t.Helper()
	rules, err := os.ReadFile(alertsFile)
	must(t, "reading the rules", err)
	rules = regexp.MustCompile(`(?m)^( +for:) .*$`).ReplaceAll(rules, []byte("$1 1s"))
	must(t, "writing the rules", os.WriteFile(filepath.Join(dir, "alerts.yaml"), rules, 0o600))
	var targets []string
	for _, node := range f.Nodes {
		targets = append(targets, `"`+node.HTTPAddr+`"`)
	}
	settings := "global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [alerts.yaml]\n" +
		"scrape_configs: [{job_name: tidemark, static_configs: [{targets: [" + strings.Join(targets, ", ") + "]}]}]\n"
	must(t, "writing the settings", os.WriteFile(filepath.Join(dir, "prometheus.yaml"), []byte(settings), 0o600))

	w := watcher{address: reservePort(t)}
	w.service = startService(t, exec.Command("prometheus", "--config.file", filepath.Join(dir, "prometheus.yaml"),
		"--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", w.address))
	w.awaitData(fmt.Sprint("sum(up) == ", len(f.Nodes)))
	return w
}

func fetchPage(t *testing.T, address string) (string, error) {
	request, err := http.NewRequestWithContext(bounded(t), http.MethodGet, address, nil)
	must(t, "building a request", err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %.500s", response.Status, page)
	}
	return string(page), err
}

// query gives the values that are numbers, each under those of some of its labels.
func (w watcher) query(expression string, labels ...string) (map[string]string, error) {
	page, err := fetchPage(w.t, "http://"+w.address+"/api/v1/query?query="+url.QueryEscape(expression))
	if err != nil {
		return nil, err
	}
	var answer struct {
		Data struct {
			Result []struct {
				Metric map[string]string
				Value  [2]any
			}
		}
	}
	must(w.t, "decoding an answer", json.Unmarshal([]byte(page), &answer))
	values := map[string]string{}
	for _, series := range answer.Data.Result {
		var key []string
		for _, label := range labels {
			key = append(key, series.Metric[label])
		}
		if value := fmt.Sprint(series.Value[1]); value != "NaN" {
			values[strings.Join(key, " ")] = value
		}
	}
	return values, nil
}

func (w watcher) awaitData(expression string) {
	w.t.Helper()
	w.eventually("data for "+expression, func() error {
		values, err := w.query(expression)
		if err == nil && len(values) == 0 {
			err = errors.New("there is none")
		}
		return err
	})
}

func (w watcher) awaitLag(want map[string]string) {
	w.t.Helper()
	w.eventually("the lag", func() error {
		got, err := w.query(`tidemark_group_partition_lag_records{group=~"billing.*"}`, "group", "topic", "partition")
		if diff := cmp.Diff(want, got); err == nil && diff != "" {
			err = fmt.Errorf("-want +scraped:\n%s", diff)
		}
		return err
	})
}

func dashboardQueries(t *testing.T) (queries []string) {
	content, err := os.ReadFile(dashboardFile)
	must(t, "reading the dashboard", err)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, "decoding the dashboard", json.Unmarshal(content, &dashboard))
	variables := strings.NewReplacer("$job", "tidemark", "$topic", ".*", "$group", ".*", "$__rate_interval", "5m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}

// commitBehind has three groups commit to partitions on every broker, and gives their lags.
func commitBehind(f *fleet) map[string]string {
	const partitions, records = 6, 20
	f.createTopic("orders", partitions, nil)
	var written []*kgo.Record
	for i := range int32(partitions * records) {
		written = append(written, &kgo.Record{Topic: "orders", Partition: i % partitions})
	}
	f.write(written)
	lags, admin := map[string]string{}, f.admin()
	for g := range 3 {
		group := fmt.Sprint("billing", g)
		var offsets kadm.Offsets
		for partition := range partitions {
			lag := g*partitions + partition
			offsets.AddOffset("orders", int32(partition), int64(records-lag), -1)
			lags[fmt.Sprint(group, " orders ", partition)] = fmt.Sprint(lag)
		}
		must(f.t, "committing", admin.CommitAllOffsets(bounded(f.t), group, offsets))
	}
	return lags
}

func printedLags(o operator) map[string]string {
	output, err := o.tools.run(bounded(o.t), "", "consumer-groups", "--bootstrap-server", o.Brokers[0].Addr,
		"--describe", "--group", "billing0", "--group", "billing1", "--group", "billing2")
	must(o.t, "describing the groups", err)
	lags := map[string]string{}
	for line := range strings.Lines(output) {
		if columns := strings.Fields(line); len(columns) > 5 && columns[1] == "orders" {
			lags[strings.Join(columns[:3], " ")] = columns[5]
		}
	}
	return lags
}

func TestPrometheusWatchesACluster(t *testing.T) {
	if kindUnderTest() == cluster.Kafka {
		t.Skip("Kafka has no such metrics")
	}
	_, err := execute(bounded(t), "", "promtool", "check", "rules", "--lint-fatal", alertsFile)
	must(t, "checking the rules", err)
	o := startOperator(t, cluster.Combined, nil)
	w := startPrometheus(o.fleet)
	load, lags := startTraffic(o.fleet), commitBehind(o.fleet)
	if _, err := o.admin().CreateTopic(bounded(t), 1, 1, nil, "orders"); err == nil {
		t.Fatal("a topic was created twice")
	}
	w.awaitData(`tidemark_request_errors_total{api="CreateTopics",error="TOPIC_ALREADY_EXISTS"} == 1`)

	for _, node := range o.Nodes {
		page, err := fetchPage(t, "http://"+node.HTTPAddr+"/metrics")
		must(t, "scraping", err)
		_, err = execute(bounded(t), page, "promtool", "check", "metrics")
		must(t, "checking the metrics", err)
	}
	for _, query := range dashboardQueries(t) {
		w.awaitData(query)
	}
	w.awaitLag(lags)
	load.finish()
	if diff := cmp.Diff(lags, printedLags(o)); diff != "" {
		t.Errorf("lag (-scraped +printed):\n%s", diff)
	}
	w.awaitData(`absent(ALERTS{severity="critical"})`)

	stopped := o.Brokers[2]
	must(t, "stopping a broker", stopped.Stop())
	w.awaitData(`ALERTS{alertname="TidemarkNodeDown",alertstate="firing",instance="` + stopped.HTTPAddr + `"}`)
	w.awaitData(`ALERTS{alertname="TidemarkUnderReplicated",alertstate="firing"}`)
	w.awaitData(`sum(tidemark_leader_elections_total) > 0`)
	w.awaitLag(lags)
	rules, err := fetchPage(t, "http://"+w.address+"/api/v1/rules")
	must(t, "listing the rules", err)
	if strings.Contains(rules, `"health":"err"`) || strings.Contains(rules, "error expanding template") {
		t.Errorf("a rule fails: %s", rules)
	}
}

func TestSecuredClusterExportsLag(t *testing.T) {
	if kindUnderTest() == cluster.Kafka {
		t.Skip("Kafka has no such metrics")
	}
	f := startKeep(t, cluster.Combined, "SCRAM-SHA-512").fleet
	w := startPrometheus(f)
	w.awaitLag(commitBehind(f))
	w.awaitData(`count(tidemark_group_lag_seconds > 0) == 3`)
}
