package kafkatest_test

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tidemark-broker/tidemark/pkg/kafkatest"
)

func TestASecuredClusterChecksClientsAndStillTakesFaults(t *testing.T) {
	t.Parallel()
	ctx, cluster := bounded(t), kafkatest.Start(t, kafkatest.Brokers(3), kafkatest.TLS(), kafkatest.Seed("testdata/secured.yaml"),
		kafkatest.User("root", "open sesame"), kafkatest.Settings("super.users=User:root"))
	as := func(login sasl.Mechanism, options ...kgo.Opt) *kgo.Client {
		return connect(t, cluster, append(options, kgo.DialTLSConfig(cluster.TLSConfig()), kgo.SASL(login))...)
	}
	const password = `a "quoted" \ secret;`
	alice, bob := scram.Auth{User: "alice", Pass: password}, plain.Auth{User: "bob", Pass: "hunter2"}.AsMechanism()
	must(t, write(ctx, as(plain.Auth{User: "alice", Pass: password}.AsMechanism()), 1))
	must(t, write(ctx, as(alice.AsSha256Mechanism()), 2))
	must(t, cluster.Crash(ctx, leaderOf(ctx, t, cluster)))
	must(t, write(ctx, as(alice.AsSha512Mechanism()), 3))
	must(t, write(ctx, as(plain.Auth{User: "root", Pass: "open sesame"}.AsMechanism()), 4))

	if err := write(ctx, as(bob, kgo.DisableIdempotentWrite()), 5); !errors.Is(err, kerr.TopicAuthorizationFailed) {
		t.Errorf("a write without an ACL gave %v", err)
	}
	reader := as(bob, kgo.ConsumeTopics(topic), kgo.ConsumerGroup("billing"))
	expectNumbers(ctx, t, reader, 0, 1, 2, 3, 4)
	must(t, reader.CommitUncommittedOffsets(ctx))
	must(t, cluster.WaitCaughtUp(ctx, "billing", topic))
	reader.Close()

	must(t, cluster.Reset(ctx))
	must(t, write(ctx, as(alice.AsSha256Mechanism()), 1))
	if err := as(plain.Auth{User: "bob", Pass: "guess"}.AsMechanism()).Ping(ctx); !errors.Is(err, kerr.SaslAuthenticationFailed) {
		t.Errorf("a wrong password gave %v", err)
	}
}

func TestAClientWithoutTLSOrALoginIsKeptOut(t *testing.T) {
	t.Parallel()
	ctx, encrypted, withLogin := bounded(t), kafkatest.Start(t, kafkatest.TLS()), kafkatest.Start(t, kafkatest.User("bob", "hunter2"))
	must(t, connect(t, encrypted, kgo.DialTLSConfig(encrypted.TLSConfig())).Ping(ctx))
	must(t, connect(t, withLogin, kgo.SASL(plain.Auth{User: "bob", Pass: "hunter2"}.AsMechanism())).Ping(ctx))
	for _, cluster := range []*kafkatest.Cluster{encrypted, withLogin} {
		if connect(t, cluster).Ping(ctx) == nil {
			t.Error("a plain client was served")
		}
	}
	if withLogin.TLSConfig() != nil || len(encrypted.CertificatePEM()) == 0 {
		t.Error("only the cluster with TLS must have a certificate")
	}
}
