package main

import (
	"crypto/x509/pkix"
	"strings"
	"time"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
	"github.com/tidemark-broker/tidemark/test/internal/pki"
	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

// tlsSuite is the bulk workload over TLS 1.3, with each broker's own choice of cipher.
func tlsSuite() suite {
	return suite{name: "tls", encrypted: true, warmUp: 50 * time.Second, workloads: []workload{
		{name: "bulk", run: bulk, figures: []figure{
			{"Bulk write over TLS", "MB/s", higher, 0, 0},
			{"Bulk write over TLS", "CPU s/GB", lower, 0, 0},
			{"Bulk read over TLS", "MB/s", higher, 0, 0},
			{"Bulk read over TLS", "CPU s/GB", lower, 1, 1.5},
		}},
	}}
}

// startEncrypted runs a node whose listener for clients has TLS.
func startEncrypted(options cluster.Options) ([]*cluster.Node, error) {
	oneLine := func(pem []byte) string { return strings.ReplaceAll(string(pem), "\n", " ") }
	authority := pki.NewAuthority("authority")
	identity := authority.Issue(pkix.Name{CommonName: "broker"})
	options.Settings["listener.security.protocol.map"] = "PLAINTEXT:SSL,CONTROLLER:PLAINTEXT"
	options.Settings["inter.broker.listener.name"] = "PLAINTEXT"
	options.Settings["ssl.keystore.type"], options.Settings["ssl.truststore.type"] = "PEM", "PEM"
	options.Settings["ssl.keystore.key"] = oneLine(identity.KeyPEM())
	options.Settings["ssl.keystore.certificate.chain"] = oneLine(identity.CertificatePEM())
	options.Settings["ssl.truststore.certificates"] = oneLine(authority.CertificatePEM())
	node, err := cluster.Prepare(options)
	if err != nil {
		return nil, err
	}
	node.Access = rawclient.Access{TLS: authority.Client(nil)}
	return []*cluster.Node{node}, node.Restart()
}
