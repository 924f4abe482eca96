package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-broker/tidemark/internal/inspect"
	"github.com/tidemark-broker/tidemark/internal/vfs"
	"github.com/tidemark-broker/tidemark/pkg/kafkatest"
)

// operator runs commands against a cluster.
type operator struct {
	t *testing.T
	*kafkatest.Cluster
	flags []string
}

func operate(t *testing.T, options ...kafkatest.Option) *operator {
	cluster := kafkatest.Start(t, options...)
	return &operator{t, cluster, []string{"-b", strings.Join(cluster.Addrs(), ",")}}
}

// try gives standard output with its columns one space apart, and standard error.
func (o *operator) try(input, line string) (status int, out, complaints string) {
	var stdout, stderr bytes.Buffer
	status = run(append(strings.Split(line, " "), o.flags...), strings.NewReader(input), &stdout, &stderr)
	return status, regexp.MustCompile(` +`).ReplaceAllString(stdout.String(), " "), stderr.String()
}

func (o *operator) feed(input, line string, want ...string) string {
	o.t.Helper()
	status, out, complaints := o.try(input, line)
	if status != 0 {
		o.t.Fatalf("%s: status %d: %s", line, status, complaints)
	}
	for _, part := range want {
		if !strings.Contains(out, part) {
			o.t.Errorf("%s: no %q in:\n%s", line, part, out)
		}
	}
	return out
}

func (o *operator) do(line string, want ...string) string {
	o.t.Helper()
	return o.feed("", line, want...)
}

func (o *operator) fail(line, want string) {
	o.t.Helper()
	if status, _, complaints := o.try("", line); status != 1 || !strings.Contains(complaints, want) {
		o.t.Errorf("%s: status %d, and no %q in: %s", line, status, want, complaints)
	}
}

// await repeats a command until it says all that is wanted.
func (o *operator) await(line string, want ...string) {
	o.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		_, out, complaints := o.try("", line)
		missing := ""
		for _, part := range want {
			if !strings.Contains(out, part) {
				missing = part
			}
		}
		if missing == "" {
			return
		}
		if time.Now().After(deadline) {
			o.t.Fatalf("%s: no %q in:\n%s%s", line, missing, out, complaints)
		}
	}
}

func TestTopicCommands(t *testing.T) {
	t.Parallel()
	o := operate(t, kafkatest.Brokers(3))
	o.do("topic create orders -p 1 -r 2 --set cleanup.policy=compact,delete", "Created orders.")
	o.fail("topic create orders", "exists")
	o.feed(strings.Repeat("k:"+strings.Repeat("v", 100)+"\n", 50), "produce orders -k :", "Wrote 50 records.")
	o.fail("topic reassign orders 0=9", "9")
	o.do("topic reassign orders 0=3,1,2", "No partition of orders is moving")
	o.await("topic describe orders", "cleanup.policy=compact,delete", " 0 50 50 ", "3:50 1:50 2:50")
	o.do("topic list", "orders 1 3 0 0")
	o.do("cluster elect")
	o.do("cluster describe", "3 "+o.Addrs()[2], "0 true 0")

	must(t, o.Hold(t.Context(), 2))
	acksOne := filepath.Join(t.TempDir(), "client.properties")
	writeFile(t, acksOne, "acks=1")
	o.feed("other:x\n", "produce orders -k : --command-config "+acksOne)
	o.await("topic describe orders", "3:51 1:51 2:50")
	must(t, o.Heal(t.Context(), 2))
	o.await("topic describe orders", " 0 51 51 ")

	o.fail("topic compact orders", "--yes")
	var compactions []struct{ BytesBefore, BytesAfter int64 }
	must(t, json.Unmarshal([]byte(o.do("topic compact orders --yes --json")), &compactions))
	for _, c := range compactions {
		if c.BytesBefore < 5000 || c.BytesAfter > 500 {
			t.Errorf("compaction gave %+v", c)
		}
	}
	if out := o.do("consume orders --from-beginning -n 2 -k ="); len(compactions) != 3 || out != "k="+strings.Repeat("v", 100)+"\nother=x\n" {
		t.Errorf("%d replicas were compacted, to:\n%s", len(compactions), out)
	}
	o.feed("y\n", "topic compact orders", "Freed 0 B on 3 replicas.")

	o.fail("topic alter orders -p 0", "--partitions is 0")
	o.fail("topic alter orders -p 2 --set retention.ms=soon --yes", "retention.ms")
	o.do("topic list", "orders 1 3")
	o.do("topic alter orders --unset cleanup.policy -p 2 --yes")
	o.fail("topic compact orders --yes", "cleanup.policy")
	o.fail("topic delete orders", "nothing was changed")
	o.fail("topic delete orders absent --yes", "absent")
	o.fail("topic describe absent", "absent: there is no such topic")
	o.do("topic describe orders --json", `"partition": 1`)
	o.feed("yes\n", "topic delete orders orders", "Deleted orders.")
	o.fail("consume orders", "orders")
}

func TestRecordsSurviveTheCommands(t *testing.T) {
	t.Parallel()
	o := operate(t, kafkatest.Topic("notes", 1))
	o.feed("a:\x1b[31m\nb:\xff\ngone\nempty:\n", "produce notes -k : --header h=1")
	o.do("consume notes -p 0 -o 0 -n 4 --json", `"offset":0,`, `"key":"a","value":"\u001b[31m","headers":[{"key":"h","value":"1"}]}`,
		`"value":{"base64":"/w=="}`, `"key":"gone","value":null`, `"key":"empty","value":""`)
	o.do("consume notes --from-beginning -n 2", "\x1b[31m\n\xff\n")
	o.fail("consume notes -o 3", "--partition")
	o.do("consume notes -p 0 -o 4 --idle 1ms")
	o.fail("consume notes -p 0 -o 5 --idle 1ms", "it starts at 0, and its next record will be 4")
	o.fail("consume notes -p 0 -o -5 --idle 1ms", "no offset -5")
	o.fail("consume notes -p -3 --idle 1ms", "no partition -3")

	var shown bytes.Buffer
	out := newLogPrinter(&shown, false)
	new(reading).putLine(out, order("", "\x1b[31m\u202e"), true)
	if must(t, out.Flush()); shown.String() != `\x1b[31m\u202e`+"\n" {
		t.Errorf("a terminal got %q", shown.String())
	}
}

func TestARecordThatTheClientRefusesIsNotCalledWritten(t *testing.T) {
	t.Parallel()
	o := operate(t, kafkatest.Topic("notes", 1))
	small := filepath.Join(t.TempDir(), "client.properties")
	writeFile(t, small, "max.request.size=1024\nbuffer.memory=1024")
	for range 10 { // the refusal comes on another goroutine
		for _, line := range []string{"produce ", "produce notes --command-config " + small} {
			if status, out, complaints := o.try(strings.Repeat("x", 2000), line); status != 1 || !strings.Contains(complaints, "could not be written") {
				t.Fatalf("%s: status %d: %s%s", line, status, out, complaints)
			}
		}
	}
}

func TestGroupCommands(t *testing.T) {
	t.Parallel()
	o := operate(t, kafkatest.Topic("orders", 1))
	o.feed("a\nb\nc\nd\n", "produce orders")
	o.do("consume orders -g billing --from-beginning -n 3")
	o.do("group lag billing", "orders 0 3 4 1 - -")
	o.do("group reset billing --to earliest --dry-run", "orders 0 3 0")
	o.fail("group reset billing --to latest", "--yes")
	o.fail("group reset billing --to soon", "earliest")
	o.fail("group reset billing --to 0 --topic orders: --yes", "not a partition's number")
	o.fail("group reset billing --to 0 --topic orders:0,7 --yes", "orders-7 does not exist")
	o.do("group reset billing --to=-2 --yes", "orders 0 3 1")
	o.do("group reset billing --to 1h --topic orders:0 --yes", "orders 0 1 0")
	o.do("group reset evil\x1b[2J\u202e --to 2 --topic orders --yes", "orders 0 - 2")
	o.do("group list", "billing classic Empty", `evil\x1b[2J\u202e`)
	o.do("group list --json", `evil\u001b[2J\u202e`)

	var names bytes.Buffer
	if run(append(append([]string{cobra.ShellCompRequestCmd, "group", "why"}, o.flags...), ""), nil, &names, new(bytes.Buffer)); !strings.HasPrefix(names.String(), "billing\n:") {
		t.Errorf("the shell was offered %q", names.String())
	}

	o.join(o.client(), "busy", "")
	o.do("group delete --idle 1d", "Deleted 0 groups.")
	o.fail("group delete --idle 0s", "2 groups")
	o.do("group delete --idle 0s --yes", "Deleted 2 groups.")
	o.fail("group delete busy --yes", "busy")
}

func TestUsersAndACLsOverTLS(t *testing.T) {
	seed := filepath.Join(t.TempDir(), "seed.yaml")
	writeFile(t, seed, "topics:\n  - name: orders\n  - name: secrets\n    settings: {cleanup.policy: compact}\n"+
		"users:\n  - {name: root, password: 'a\"b\\'}\nacls:\n  - {user: root, allow: [All], cluster: true}\n"+
		"  - {user: root, allow: [All], topic: '*'}\n  - {user: root, allow: [All], group: '*'}\n")
	root := operate(t, kafkatest.TLS(), kafkatest.Seed(seed))
	authority := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(authority, root.CertificatePEM(), 0o600))
	shop := &operator{t, root.Cluster, append([]string{"--tls-ca", authority, "--user", "shop", "--mechanism", "scram-sha-256"}, root.flags...)}
	root.flags = append(root.flags, "--tls-ca", authority, "--user", "root")

	t.Setenv(passwordVariable, `a"b\`)
	root.feed("hunter2\n", "user set shop", "Set the password of shop.")
	root.do("user list", "shop SCRAM-SHA-256,SCRAM-SHA-512")
	root.do("acl allow User:shop read write --topic ord --prefix")
	root.do("acl deny User:shop write --topic orders --host 10.0.0.0/8")
	root.do("acl list User:shop --topic orders", "User:shop allow read topic prefixed ord *", "User:shop deny write topic literal orders 10.0.0.0/8")
	root.fail("acl allow User:shop fly --cluster", "fly")
	root.do("group reset private --to 0 --topic secrets --yes")
	shop.fail("topic list", "uthentication")

	t.Setenv(passwordVariable, "hunter2")
	shop.do("topic describe orders", "0 1 0 0 0")
	shop.fail("topic describe secrets", "uthorized")
	shop.fail("topic compact orders --yes", "uthorized")
	shop.do("group delete --idle 0s --yes", "Deleted 0 groups.")
	shop.seesThroughPrivateRequests(authority, "orders")

	t.Setenv(passwordVariable, `a"b\`)
	root.fail("acl delete User:shop --topic= --yes", "--topic is empty")
	root.do("acl delete User:shop write --yes")
	if out := root.do("acl list User:shop"); strings.Contains(out, "write") || !strings.Contains(out, "read") {
		t.Errorf("left:\n%s", out)
	}
	root.do("user delete shop --yes")
	root.fail("user delete shop --yes", "no user")
}

func TestEveryCommandForAClusterHasAnExample(t *testing.T) {
	var walk func(*cobra.Command)
	walk = func(command *cobra.Command) {
		if !command.HasSubCommands() && !strings.Contains(command.Example, "tidemark "+command.CommandPath()) {
			t.Errorf("%s has no example", command.CommandPath())
		}
		for _, below := range command.Commands() {
			walk(below)
		}
	}
	for _, command := range clientCommands() {
		walk(command)
	}
}

func TestVerifyingMovesTheBarToItsEnd(t *testing.T) {
	enterDataDirectory(t)
	var drawn bytes.Buffer
	bar := &progressBar{out: &drawn, label: "Verifying", shown: -1}
	_, err := inspect.Verify(watchReads(vfs.OS{}, "data", bar), "data", func(fault inspect.Fault) error { return fmt.Errorf("%+v", fault) })
	must(t, err)
	if frames := strings.Split(drawn.String(), "\r"); len(frames) < 3 || frames[len(frames)-1] != "Verifying ["+strings.Repeat("=", 40)+"] 100%" {
		t.Errorf("drew %q", frames)
	}
}
