//go:build clients

package compat

import (
	"crypto/x509/pkix"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
	"github.com/tidemark-broker/tidemark/test/internal/pki"
	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

var screenshots = flag.String("screenshots", "", "a `directory` for pictures of the console's pages")

// showroom is a development cluster, with a browser on its console.
type showroom struct {
	*browser
	url   string
	seeds []string
}

func TestConsole(t *testing.T) {
	session := startBrowser(t).session
	for name, test := range map[string]func(*browser){
		"record": followARecord, "held": watchAHeldFollower, "html": showHTMLAsText, "login": logInAndOut,
		"search": searchAndPage, "served": browseASecuredCluster, "pages": tourThePages,
	} {
		t.Run(name, func(t *testing.T) {
			b := &browser{t, session}
			b.emulate(1280, 900, "light")
			test(b)
			b.mustBeSound()
			b.open("about:blank")
		})
	}
}

func openShowroom(b *browser, brokers int, seed string) *showroom {
	t := b.t
	binary, err := cluster.BuildTidemark()
	must(t, "building", err)
	file, address := filepath.Join(t.TempDir(), "seed.yaml"), reservePort(t)
	must(t, "writing the seed", os.WriteFile(file, []byte(seed), 0o600))
	runUntilCleanup(t, binary, "dev", fmt.Sprint("--brokers=", brokers), "--host=127.0.0.1", "--port=0", "--http", address, "--seed", file,
		"--override=replica.lag.time.max.ms=600000", "--override=broker.session.timeout.ms=20000", "--override=tidemark.log.level=warn")
	s := &showroom{browser: b, url: "http://" + address}
	eventually(t, "the cluster to be ready", func() error { return callJSON(http.MethodGet, s.url+"/readyz", nil, nil) })
	var status struct{ Brokers []struct{ Address string } }
	must(t, "asking for the brokers", callJSON(http.MethodGet, s.url+"/api/dev/status", nil, &status))
	for _, broker := range status.Brokers {
		s.seeds = append(s.seeds, broker.Address)
	}
	b.open(s.url)
	return s
}

func (s *showroom) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(s.seeds...), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	must(s.t, "making a client", err)
	s.t.Cleanup(client.Close)
	return client
}

func (s *showroom) produce(client *kgo.Client, copies int, record kgo.Record) {
	s.t.Helper()
	records := make([]*kgo.Record, copies)
	for i := range records {
		records[i] = new(record)
	}
	must(s.t, "producing", client.ProduceSync(bounded(s.t), records...).FirstErr())
}

func (s *showroom) commit(group, topic string, offsets ...int64) {
	var commits kadm.Offsets
	for partition, offset := range offsets {
		commits.AddOffset(topic, int32(partition), offset, -1)
	}
	must(s.t, "committing", kadm.NewClient(s.client()).CommitAllOffsets(bounded(s.t), group, commits))
}

func (s *showroom) inflict(fault string, body object) {
	must(s.t, fault, callJSON(http.MethodPost, s.url+"/api/dev/faults/"+fault, body, nil))
}

func followARecord(b *browser) {
	s := openShowroom(b, 1, "topics: []")
	s.click("Topics")
	s.click("Create a topic")
	s.fill("name", "orders")
	s.fill("partitions", "3"+enterKey)
	s.await(".pictures", "Partition 2")
	s.click("Records")
	s.await(".records", "all partitions", "Waiting for records")

	const id = "12345678901234567890123" // more digits than a browser's numbers keep
	s.produce(s.client(), 1, kgo.Record{
		Topic: "orders", Partition: 1, Key: []byte("order-1"), Value: []byte(`{"id":` + id + `,"item":"kippers"}`),
		Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte{0, 0xff}}},
	})
	s.await(".record", "partition 1", "order-1", `{"id": `+id+`, "item": "kippers"}`, "0x00ff", "JSON")
	s.click("Send a record")
	s.fill("value", "from the page")
	s.fill("partition", "1"+enterKey)
	s.await(".record:first-child", "1 partition 1", "from the page")

	s.click("Send a record")
	s.fill("partition", "1")
	s.fill("offset", "1"+enterKey)
	s.await(".records", "1 record from offset 1", "from the page")
	s.click("Earlier")
	s.await(".records", "2 records from offset 0", "kippers")
}

func watchAHeldFollower(b *browser) {
	s := openShowroom(b, 3, "topics: [{name: orders}]")
	s.inflict("move-leader", object{"topic": "orders", "to": 1})
	s.produce(s.client(), 10, kgo.Record{Topic: "orders"})
	s.commit("billing", "orders", 4)
	s.click("Faults")
	s.click("Hold broker 3")
	s.await("main", "Held")
	s.click("Topics")
	s.click("orders")
	s.await(".picture", "HW 10", "Broker 3 LEO 10", "billing lag 6")

	s.produce(s.client(kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite()), 10, kgo.Record{Topic: "orders"})
	s.await(".picture", "HW 10", "leader LEO 20", "Broker 2 LEO 20", "Broker 3 LEO 10")
	eventually(s.t, "the mark and the held follower's bar to stand halfway", func() error {
		var shares []int
		s.evaluate(`((track) => [".mark.high", ".replica:nth-child(4) .ahead"].map((part) =>
			Math.round(10 * (document.querySelector(part).getBoundingClientRect().left - track.left) / track.width)
		))(document.querySelector(".track").getBoundingClientRect())`, &shares)
		if shares[0] != 5 || shares[1] != 5 {
			return fmt.Errorf("they stand at %v tenths", shares)
		}
		return nil
	})
	s.inflict("heal", object{"broker": 3})
	s.await(".picture", "HW 20", "Broker 3 LEO 20", "billing lag 16")
}

func showHTMLAsText(b *browser) {
	const markup = `<img src=x onerror="window.ran=1"><script>window.ran=1</script><h6>&amp;</h6>`
	s := openShowroom(b, 1, "topics: [{name: pages}]")
	mustBeText := func(selector string) {
		s.await(selector, markup)
		var harmed bool
		if s.evaluate(`"ran" in window || document.querySelector("main :is(img, script, h6)") !== null`, &harmed); harmed {
			s.t.Fatalf("the text in %s became markup", selector)
		}
	}
	text := []byte(markup)
	s.produce(s.client(), 1, kgo.Record{Topic: "pages", Key: text, Value: text, Headers: []kgo.RecordHeader{{Key: markup, Value: text}}})
	member := s.client(kgo.ConsumerGroup(markup), kgo.ClientID(markup), kgo.ConsumeTopics("pages"))
	must(s.t, "committing", member.CommitRecords(bounded(s.t), member.PollFetches(bounded(s.t)).Records()...))

	s.open(s.url + "/#/records?name=pages")
	for _, selector := range []string{".value", ".pair:first-child", ".pair:nth-child(2) > span", ".pair:nth-child(2) > code"} {
		mustBeText(selector)
	}
	s.click("Partitions")
	mustBeText(".reader")
	s.click("Groups")
	mustBeText("td.name")
	s.act("//td/a", "click", object{})
	mustBeText("h1")
	mustBeText("td.text")
}

func searchAndPage(b *browser) {
	seed := "topics:\n"
	for i := range 60 {
		seed += fmt.Sprintf("  - {name: topic-%02d}\n", i)
	}
	s := openShowroom(b, 1, seed+"  - {name: wide, partitions: 30}")
	s.click("Topics")
	s.await(".pager", "1–50 of 63")
	s.act("//button[.='Next']", "value", object{"text": enterKey})
	s.await("main", "51–63 of 63", "topic-59")
	s.fill("Search topics", "topic-0")
	s.await("tbody tr:first-child, tbody tr:last-child", "topic-00", "topic-09")
	s.fill("Search topics", "wid")
	s.await("tbody tr:first-child", "wide")
	s.click("wide")
	s.fill("Partition number", "27")
	s.await(".picture:only-child", "Partition 27")
	var focused string
	if s.evaluate("document.activeElement.value", &focused); focused != "27" {
		s.t.Errorf("an update took the focus from the search box, to %q", focused)
	}
}

func logInAndOut(b *browser) {
	s := openShowroom(b, 1, `
topics: [{name: orders}, {name: salaries}]
users: [{name: billing, password: secret}]
acls: [{user: billing, allow: [Read], topic: orders}]`)
	s.fill("user", "billing")
	s.fill("password", "wrong"+enterKey)
	s.await("output", "does not accept")
	s.inspect("login")
	s.fill("password", "secret"+enterKey)
	s.click("Topics")
	s.await("table", "orders")
	var cookies string
	if s.evaluate("document.cookie", &cookies); cookies != "" || strings.Contains(s.text("main"), "salaries") {
		s.t.Errorf("scripts see the cookies %q, and the page shows %q", cookies, s.text("main"))
	}
	s.click("Log out")
	s.await("main", "Log in to the cluster")
}

// browseASecuredCluster has one node's console reach the other two, by TLS and with the visitor's login.
func browseASecuredCluster(b *browser) {
	t, dir, authority := b.t, b.t.TempDir(), pki.NewAuthority("authority")
	keyStore, trustStore := filepath.Join(dir, "node.pem"), filepath.Join(dir, "ca.pem")
	must(t, "writing the key store", os.WriteFile(keyStore, authority.Issue(pkix.Name{CommonName: "node"}).KeyStorePEM(), 0o600))
	must(t, "writing the trust store", os.WriteFile(trustStore, authority.CertificatePEM(), 0o600))
	f := startSecuredFleet(t, cluster.Combined, map[string]string{
		"tidemark.console.listener": "PLAINTEXT", "listener.security.protocol.map": "PLAINTEXT:SASL_SSL,CONTROLLER:PLAINTEXT",
		"ssl.keystore.type": "PEM", "ssl.keystore.location": keyStore, "ssl.truststore.type": "PEM", "ssl.truststore.location": trustStore,
		"sasl.enabled.mechanisms": "PLAIN", "sasl.mechanism.inter.broker.protocol": "PLAIN",
		"listener.name.plaintext.plain.sasl.jaas.config": securityClasses +
			`plain.PlainLoginModule required username="node" password="n" user_node="n" user_alice="a";`,
	}, rawclient.Access{TLS: authority.Client(nil), SASL: plain.Auth{User: "alice", Pass: "a"}.AsMechanism()})
	s := &showroom{browser: b, url: "http://" + f.Nodes[0].HTTPAddr, seeds: f.Addrs()}
	client := s.client(kgo.DialTLSConfig(f.access.TLS), kgo.SASL(f.access.SASL))
	_, err := kadm.NewClient(client).CreateTopic(bounded(t), 3, 3, nil, "orders")
	must(t, "creating a topic", err)
	for partition := range int32(3) {
		s.produce(client, 1, kgo.Record{Topic: "orders", Partition: partition, Value: fmt.Append(nil, "order-", partition)})
	}
	s.open(s.url + "/#/records?name=orders")
	s.fill("user", "alice")
	s.fill("password", "a"+enterKey)
	s.await(".records", "order-0", "order-1", "order-2")
	if text := s.text("body"); strings.Contains(text, "Faults") || strings.Contains(text, "Send a record") {
		t.Errorf("the page offers changes: %s", text)
	}
	s.click("Cluster")
	s.await("main", "Brokers up 3 of 3", "Leader", "Voter")
	must(t, "killing a node", f.Nodes[2].Kill())
	s.await("main", "Brokers up 2 of 3", "Fenced", "Under-replicated 3")
	s.open(s.url + "/#/topic?name=orders")
	s.await(".pictures", "2 of 3 in sync", "out LEO")
	s.inspect("degraded")
}

// inspect checks that the page fits the screen, light and dark, wide and narrow.
func (s *showroom) inspect(name string) {
	for _, scheme := range []string{"dark", "light"} {
		for _, width := range []int{390, 1280} {
			s.emulate(width, 700, scheme)
			var needed int
			if s.evaluate("document.documentElement.scrollWidth", &needed); needed > width {
				s.t.Errorf("the page %s needs %d pixels of %d", name, needed, width)
			}
			if *screenshots != "" {
				s.screenshot(filepath.Join(*screenshots, fmt.Sprintf("%s-%s-%d.png", name, scheme, width)))
			}
		}
	}
}

// stage sets up a bit of everything: groups, an open transaction, a held follower and traffic.
func (s *showroom) stage() {
	producer := s.client(kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	order := kgo.Record{Topic: "orders", Key: []byte("order-1042"), Value: []byte(`{"item":"kippers","quantity":2}`)}
	for partition, copies := range []int{840, 620, 710} {
		order.Partition = int32(partition)
		s.inflict("move-leader", object{"topic": "orders", "partition": partition, "to": partition + 1})
		s.produce(s.client(), copies, order)
	}
	s.commit("billing", "orders", 610, 620, 655)
	s.commit("warehouse-export", "orders", 180, 340, 90)
	member := s.client(kgo.ConsumerGroup("billing"), kgo.ClientID("billing-eu-1"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit())
	must(s.t, "joining a group", member.PollRecords(bounded(s.t), 1).Err())
	transactor := s.client(kgo.TransactionalID("checkout-7"), kgo.TransactionTimeout(10*time.Minute))
	must(s.t, "beginning a transaction", transactor.BeginTransaction())
	order.Partition = 1
	s.produce(transactor, 190, order)
	s.inflict("hold", object{"broker": 3})
	s.t.Cleanup(func() { s.inflict("heal", object{"broker": 3}) }) // or the member could not leave

	var traffic sync.WaitGroup
	s.t.Cleanup(traffic.Wait)
	traffic.Go(func() {
		for tick, i := time.Tick(100*time.Millisecond), 0; s.t.Context().Err() == nil; i++ {
			<-tick
			record := order
			record.Partition = int32(i % 2 * 2)
			producer.Produce(s.t.Context(), &record, nil)
		}
	})
}

func tourThePages(b *browser) {
	s := openShowroom(b, 3, `
topics:
  - {name: orders, partitions: 3}
  - name: shipments.europe.tracking-events.v2
    records:
      - {key: parcel-7, value: {id: 7, route: [Leith, Bergen], late: false, note: null, carrier: {name: North Sea Lines, vessel: Fulmar}}, headers: {source: depot}}
      - {key: parcel-8, value: !!binary AAAAAAcQRnVsbWFyAgxCZXJnZW7/2P/gABBKRklGAAEBAQBIAEgAAA==}
      - {key: parcel-9, value: left at the door}
      - {key: parcel-7, value: null}`)
	s.stage()
	for _, page := range []struct{ name, address, shows string }{
		{"cluster", "", "Leader"},
		{"topics", "topics", "orders In sync 3 3"},
		{"records", "records?name=shipments.europe.tracking-events.v2&partition=0&offset=0", "00 00 00 00 07"},
		{"tail", "records?name=__consumer_offsets", `"group": "warehouse-export"`},
		{"faults", "faults", "Held"},
		{"groups", "groups", "warehouse-export"},
		{"group", "group?name=billing", `Transactional id "checkout-7"`},
		{"topic", "topic?name=orders", "LSO 620"},
	} {
		s.open(s.url + "/#/" + page.address)
		s.await("main", page.shows)
		eventually(s.t, "the charts to fill", func() error {
			var filled bool
			s.evaluate(`[...document.querySelectorAll(".plot")].every((plot) => plot.querySelector("polyline")?.points.length >= 3)`, &filled)
			if !filled {
				return errors.New("one has fewer than three points")
			}
			return nil
		})
		s.inspect(page.name)
	}
}
