//go:build clients

package compat

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

// makeStores is what an operator types. All but foreign.pem come from one authority.
const makeStores = `
set -e
keytool() { command keytool -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC -noprompt "$@"; }
authority() { openssl req -x509 -newkey rsa:2048 -nodes -keyout $1.key -out $1.pem -subj /CN=authority -days 2; }
sign() { openssl x509 -req -in $1.csr -CA ca.pem -CAkey ca.key -CAcreateserial -out $1.pem -days ${2:-2} -extfile names; }
request() { openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout $1.key -out $1.csr -subj $2; }
echo subjectAltName=IP:127.0.0.1,DNS:localhost > names
authority ca
authority foreign

keytool -genkeypair -alias broker -keyalg RSA -dname CN=broker -storetype JKS -keystore keytool.jks -storepass store-secret -keypass key-secret
keytool -certreq -alias broker -keystore keytool.jks -storepass store-secret -keypass key-secret -file keytool.csr
sign keytool
keytool -importcert -alias ca -file ca.pem -keystore keytool.jks -storepass store-secret
keytool -importcert -alias broker -file keytool.pem -keystore keytool.jks -storepass store-secret -keypass key-secret
keytool -importcert -alias ca -file ca.pem -storetype JKS -keystore trust.jks -storepass store-secret
keytool -importcert -alias ca -file ca.pem -storetype PKCS12 -keystore trust.p12 -storepass store-secret
cp trust.p12 pkcs12.jks
keytool -importkeystore -srckeystore keytool.jks -srcstorepass store-secret -srcalias broker -srckeypass key-secret \
	-deststoretype PKCS12 -destkeystore pkcs12.jks -deststorepass store-secret -destkeypass store-secret

request broker /CN=broker && sign broker
request expired /CN=broker && sign expired -1
request client /OU=apps/CN=alice && sign client
cat expired.key >> expired.pem
openssl pkcs12 -export -inkey broker.key -in broker.pem -certfile ca.pem -out openssl.p12 -passout pass:store-secret
openssl pkcs12 -export -legacy -inkey broker.key -in broker.pem -out legacy.p12 -passout pass:store-secret
openssl pkcs12 -export -inkey client.key -in client.pem -out client.p12 -passout pass:store-secret
openssl pkcs8 -topk8 -in broker.key -passout pass:key-secret | cat - broker.pem ca.pem > pbes2.pem
openssl pkcs8 -topk8 -v2 des3 -v2prf hmacWithSHA1 -in broker.key -passout pass:key-secret | cat broker.pem - > pbes2-des.pem
openssl pkcs8 -topk8 -v1 PBE-SHA1-3DES -in broker.key -passout pass:key-secret -out 3des.key
`

// stores is the folder in which makeStores has run.
type stores struct {
	t   *testing.T
	dir string
}

func newStores(t *testing.T) stores {
	t.Helper()
	s := stores{t, t.TempDir()}
	script := exec.CommandContext(t.Context(), "bash", "-c", makeStores)
	script.Dir = s.dir
	_, _, err := capture(script)
	must(t, "making the stores", err)
	return s
}

func (s stores) path(name string) string { return filepath.Join(s.dir, name) }

// inline is a PEM file as it is written in a properties file, without its line breaks.
func (s stores) inline(name string) string {
	content, err := os.ReadFile(s.path(name))
	must(s.t, "reading "+name, err)
	return strings.ReplaceAll(strings.TrimSpace(string(content)), "\n", " \\\n")
}

// client trusts the authority, and shows the named certificate unless the name is empty.
func (s stores) client(name string) *tls.Config {
	authority, err := os.ReadFile(s.path("ca.pem"))
	must(s.t, "reading the authority", err)
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	config.RootCAs.AppendCertsFromPEM(authority)
	if name != "" {
		own, err := tls.LoadX509KeyPair(s.path(name+".pem"), s.path(name+".key"))
		must(s.t, "reading "+name, err)
		config.Certificates = []tls.Certificate{own}
	}
	return config
}

// settings are for a listener named S that demands certificates, from words such as keystore.location=@FILE.
func (s stores) settings(words string) map[string]string {
	settings := map[string]string{"ssl.client.auth": "required", "ssl.truststore.location": s.path("trust.jks")}
	for word := range strings.FieldsSeq(words) {
		key, value, _ := strings.Cut(word, "=")
		if name, found := strings.CutPrefix(value, "@"); found {
			value = s.path(name)
		} else if name, found := strings.CutPrefix(value, "<"); found {
			value = s.inline(name)
			delete(settings, "ssl."+strings.Split(key, ".")[0]+".location")
		}
		settings["listener.name.s.ssl."+key] = value
	}
	return settings
}

func (s stores) testEachFormat(t *testing.T) {
	for name, words := range map[string]string{
		"JKS, and a trust store without its password": "keystore.location=@keytool.jks keystore.password=store-secret key.password=key-secret",
		"one JKS for both": "keystore.location=@keytool.jks keystore.password=store-secret key.password=key-secret " +
			"truststore.location=@keytool.jks truststore.password=store-secret",
		"keytool's PKCS12 named .jks, for both": "keystore.location=@pkcs12.jks keystore.password=store-secret " +
			"truststore.location=@pkcs12.jks truststore.password=store-secret",
		"OpenSSL's PKCS12": "keystore.type=PKCS12 keystore.location=@openssl.p12 keystore.password=store-secret " +
			"truststore.type=PKCS12 truststore.location=@trust.p12 truststore.password=store-secret",
		"OpenSSL's legacy PKCS12": "keystore.type=PKCS12 keystore.location=@legacy.p12 keystore.password=store-secret",
		"PEM with PBES2":          "keystore.type=PEM keystore.location=@pbes2.pem key.password=key-secret truststore.type=PEM truststore.location=@ca.pem",
		"PEM with PBES2 and 3DES": "keystore.type=PEM keystore.location=@pbes2-des.pem key.password=key-secret",
		"PEM text with PBE-SHA1-3DES": "keystore.type=PEM keystore.key=<3des.key keystore.certificate.chain=<broker.pem key.password=key-secret " +
			"truststore.type=PEM truststore.certificates=<ca.pem",
	} {
		t.Run(name, func(t *testing.T) {
			_, addresses := startWithListeners(t, s.settings(words), map[string]string{"S": "SSL"})
			for certificate, welcome := range map[string]bool{"client": true, "foreign": false, "": false} {
				_, err := askWithin[*kmsg.MetadataResponse](rawclient.Access{TLS: s.client(certificate)}, patience, addresses["S"], &kmsg.MetadataRequest{})
				if (err == nil) != welcome {
					t.Errorf("with the certificate %q: %v", certificate, err)
				}
			}
		})
	}
}

func (s stores) testRefusedStarts(t *testing.T) {
	const good = "keystore.location=@openssl.p12 keystore.password=store-secret "
	for words, mentions := range map[string][]string{
		"keystore.location=@keytool.jks keystore.password=wrong-secret":                           {"keytool.jks", "password is wrong"},
		"keystore.location=@keytool.jks keystore.password=store-secret key.password=wrong-secret": {"keytool.jks", "ssl.key.password"},
		"keystore.location=@openssl.p12 keystore.password=wrong-secret":                           {"openssl.p12", "password is wrong"},
		"keystore.location=@pbes2.pem key.password=wrong-secret":                                  {"pbes2.pem", "password is wrong"},
		"keystore.key=<3des.key keystore.certificate.chain=<broker.pem key.password=wrong-secret": {"ssl.keystore.key", "password is wrong"},
		"keystore.key=<broker.key keystore.certificate.chain=<client.pem":                         {"ssl.keystore.key", "no certificate matches"},
		"keystore.location=@expired.pem":                                                          {"expired.pem", "CN=broker expired at"},
		"keystore.location=@trust.jks keystore.password=store-secret":                             {"trust.jks", "no private key"},
		good + "truststore.location=@trust.p12 truststore.password=wrong-secret":                  {"trust.p12", "password is wrong"},
		good + "truststore.password=wrong-secret":                                                 {"trust.jks", "password is wrong"},
	} {
		node, _, err := cluster.StartWithListeners(cluster.Options{Settings: s.settings(words)}, map[string]string{"S": "SSL"})
		if err == nil {
			t.Errorf("it started with %s, and closed with %v", words, node.Close())
			continue
		}
		for _, mention := range mentions {
			if !strings.Contains(err.Error(), mention) || strings.Contains(err.Error(), "-secret") {
				t.Errorf("with %s, want %q and no secret in: %v", words, mention, err)
			}
		}
	}
}

func startWithListeners(t *testing.T, settings, protocols map[string]string) (*broker, map[string]string) {
	t.Helper()
	node, addresses, err := cluster.StartWithListeners(cluster.Options{Kind: kindUnderTest(), Settings: settings}, protocols)
	must(t, "starting the broker", err)
	t.Cleanup(func() {
		must(t, "stopping the broker", node.Stop())
		if t.Failed() {
			t.Logf("the broker's output:\n%s", node.Output())
		}
		must(t, "cleaning up after the broker", node.Close())
	})
	return &broker{Node: node, site: site{t: t, seeds: []string{node.Addr}}}, addresses
}
