package console_test

import (
	"net/http"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

const guardedSeed = `
topics:
  - {name: orders, records: [{value: kippers}]}
  - {name: listed, records: [{value: unread}]}
  - {name: salaries, records: [{value: secret}]}
users: [{name: billing, password: b}, {name: root, password: r}, {name: local, password: l}]
acls:
  - {user: billing, allow: [Read], topic: orders}
  - {user: billing, allow: [Describe], topic: listed}
  - {user: billing, allow: [Describe], group: billing}
  - {user: local, allow: [Read], topic: salaries, host: 127.0.0.1}`

func TestVisitorsSeeWhatTheirACLsAllow(t *testing.T) {
	cluster, stranger := startDev(t, 1, guardedSeed, "super.users=User:root")
	root := connect(t, cluster, kgo.SASL(plain.Auth{User: "root", Pass: "r"}.AsMechanism()))
	commit(t, root, "billing", "orders", 1)
	commit(t, root, "billing", "salaries", 1)
	commit(t, root, "payroll", "orders", 0)
	boss := stranger
	boss.expect(login("PLAIN", "root", "r"), 200)
	boss.expect("GET topic?name=orders", 200, "payroll")

	for _, cookies := range [][]*http.Cookie{nil, {{Name: boss.cookies[0].Name}}, {{Name: boss.cookies[0].Name, Value: "guess"}}} {
		stranger.cookies = cookies
		for _, line := range []string{"GET cluster", "GET topics", "GET topic?name=orders", "GET records?topic=orders&partition=0", "GET groups", "GET group?name=billing", "POST topics", "POST records"} {
			stranger.expect(line, 401)
		}
	}
	stranger.expect(login("GSSAPI", "billing", "b"), 400)
	stranger.expect(login("PLAIN", "root", ""), 400)
	v := stranger
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		stranger.expect(login(mechanism, "billing", "wrong"), 401)
		v.expect(login(mechanism, "billing", "b"), 200, `"user":"billing"`)
		v.expect("GET topics", 200, "orders", "listed", "!salaries", "!__consumer_offsets")
	}
	if c := v.cookies[0]; !c.HttpOnly || c.SameSite != http.SameSiteStrictMode || c.MaxAge <= 0 {
		t.Errorf("the cookie is %v", c)
	}
	v.expect("GET cluster", 200, `"topics":2`, `"quorum":null`, "the right to describe the cluster")
	v.expect("GET topic?name=orders", 200, "billing", "!payroll")
	v.expect("GET topic?name=salaries", 403)
	v.expect("GET groups", 200, "billing", "!payroll", "!salaries")
	v.expect("GET group?name=billing", 200, "orders", "!salaries")
	v.expect("GET group?name=payroll", 403)
	v.expect("GET records?topic=orders&partition=0", 200, "kippers")
	v.expect("GET records?topic=listed&partition=0", 403)
	v.expect("GET records?topic=__consumer_offsets&partition=0", 403)
	v.expect(`POST records {"topic":"orders"}`, 403)
	v.expect(`POST topics {"name":"more"}`, 403)

	thief := v
	v.expect("DELETE session", 200, `"user":""`)
	thief.expect("GET topics", 401)

	// The console's own address is one that these ACLs favour.
	stranger.expect(login("PLAIN", "local", "wrong"), 401)
	stranger.expect(login("PLAIN", "local", "l"), 403, "names a host")
	v.expect(login("PLAIN", "billing", "b"), 200)
	rule := kadm.NewACLs().Topics("orders").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead).Deny("User:*").DenyHosts("192.0.2.1")
	_, err := kadm.NewClient(root).CreateACLs(t.Context(), rule)
	must(t, err)
	v.await("GET records?topic=orders&partition=0", 403, "names a host")
}
