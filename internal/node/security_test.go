package node_test

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/auth/authtest"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// secured leaves the listener that tests use open, and locks the two that nodes use.
func secured(certificate, password string) string {
	login := `.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username=node password=` + password + ";"
	return strings.Join([]string{
		threeVoters, "listeners=PLAINTEXT://:9092,CONTROLLER://:9093,NODES://:9094", "inter.broker.listener.name=NODES",
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_SSL,NODES:SASL_SSL",
		"ssl.keystore.key=" + certificate, "ssl.truststore.certificates=" + certificate,
		"sasl.enabled.mechanisms=SCRAM-SHA-256", "sasl.mechanism.controller.protocol=SCRAM-SHA-256", "sasl.mechanism.inter.broker.protocol=SCRAM-SHA-256",
		"tidemark.scram.users=SCRAM-SHA-256=[name=node,password=hunter2],SCRAM-SHA-256=[name=other,password=hunter2]",
		"listener.name.controller" + login, "listener.name.nodes" + login, "connections.max.reauth.ms=6000",
	}, "\n")
}

func (c *cluster) addSecured(id int32, settings ...string) *machine {
	return c.add(id, append(settings, fmt.Sprintf("advertised.listeners=PLAINTEXT://n%d:9092,NODES://n%[1]d:9094", id))...)
}

func TestNodesLogInToEachOtherAgainAndAgain(t *testing.T) {
	inCluster(t, func(c *cluster) {
		settings := secured(authtest.SelfSigned(c.t, "node", "n1", "n2", "n3"), "hunter2")
		nodes := startAll(c.addSecured(1, settings), c.addSecured(2, settings), c.addSecured(3, settings))
		nodes[0].mustCreate("orders", 3, 3)
		c.mustStayCalm(func() { time.Sleep(5 * time.Second) })
		c.mustNotHaveLogged("had not logged in", "login failed")

		// The setting founds a cluster, and brings back nobody.
		ask[*kmsg.AlterUserSCRAMCredentialsResponse](nodes[1], &kmsg.AlterUserSCRAMCredentialsRequest{
			Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: "other", Mechanism: 1}},
		})
		nodes[0].wipe()
		startAll(nodes[0])
		nodes[0].awaitFullISRs()
		if users := ask[*kmsg.DescribeUserSCRAMCredentialsResponse](nodes[0], &kmsg.DescribeUserSCRAMCredentialsRequest{}).Results; len(users) != 1 {
			c.t.Errorf("the users are %+v", users)
		}
		if c.logged("names a user that the cluster lacks").Len() != 1 || strings.Contains(fmt.Sprint(c.logs.All()), "hunter2") {
			c.t.Error("the log lacks the warning, or has the password")
		}
	})
}

func TestANodeSaysWhyItCannotGetIn(t *testing.T) {
	for mention, test := range map[string]struct{ host, password string }{
		"invalid credentials for SASL mechanism SCRAM-SHA-256": {"n1", "wrong"},
		"certificate is valid for elsewhere, not n1":           {"elsewhere", "hunter2"},
	} {
		inCluster(t, func(c *cluster) {
			certificate, sole := authtest.SelfSigned(c.t, "node", test.host), "controller.quorum.voters=1@n1:9093"
			startAll(c.addSecured(1, secured(certificate, "hunter2"), sole))
			c.addSecured(2, secured(certificate, test.password), sole, "process.roles=broker", "listeners=PLAINTEXT://:9092,NODES://:9094").launch().mustWait()
			var logged strings.Builder
			for _, line := range c.logs.All() {
				if line.LoggerName == "n2" {
					fmt.Fprintln(&logged, line.Message, line.ContextMap())
				}
			}
			c.mustMention(logged.String(), mention)
		})
	}
}

func TestReplacingAStoreReadsItsSecretsAgain(t *testing.T) {
	dir := t.TempDir()
	inCluster(t, func(c *cluster) {
		provide := func(content string) {
			if err := os.WriteFile(filepath.Join(dir, "key"), []byte(content), 0o600); err != nil {
				c.t.Fatal(err)
			}
		}
		provide(authtest.SelfSigned(c.t, "node", "n1"))
		m := startAll(c.add(1, "listeners=PLAINTEXT://:9092,SSL://:9094", "ssl.keystore.key=${dir:"+dir+":key}"))[0]
		replaceWith := func(content string) (code kafka.ErrorCode, hosts int) {
			provide(content)
			result := ask[*kmsg.IncrementalAlterConfigsResponse](m, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
				ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1",
				Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "listener.name.ssl.ssl.keystore.type", Value: new("PEM")}},
			}}}).Resources[0]
			socket, err := c.network.Host("client").Dial(c.t.Context(), "n1:9094")
			if err != nil {
				c.t.Fatal(err)
			}
			defer socket.Close()
			encrypted := tls.Client(socket, &tls.Config{InsecureSkipVerify: true})
			if err := encrypted.Handshake(); err != nil {
				c.t.Fatal(err)
			}
			return kafka.ErrorCode(result.ErrorCode), len(encrypted.ConnectionState().PeerCertificates[0].DNSNames)
		}
		if code, hosts := replaceWith("garbled"); code != kafka.InvalidRequest || hosts != 1 {
			c.t.Errorf("a garbled key gave %v, and a certificate for %d hosts", code, hosts)
		}
		if code, hosts := replaceWith(authtest.SelfSigned(c.t, "node", "n1", "n2")); code != kafka.None || hosts != 2 {
			c.t.Errorf("another key gave %v, and a certificate for %d hosts", code, hosts)
		}
	})
}
