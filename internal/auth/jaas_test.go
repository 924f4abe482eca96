package auth

import (
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestJAASOptions(t *testing.T) {
	for text, want := range map[string]map[string]string{
		`M required;`:                                  {},
		"M  REQUIRED\n\ta = b\n c=\"d e\" ;":           {"a": "b", "c": "d e"},
		`M optional user_a-b.c='say "hi"' n=12;`:       {"user_a-b.c": `say "hi"`, "n": "12"},
		`M required a="\"\\\t\101\q" "user_a@b"="";`:   {"a": "\"\\\tAq", "user_a@b": ""},
		"M /* ; */ required // x=y\n a=\"//;/*é\"; //": {"a": "//;/*é"},
	} {
		modules, err := parseJAASSetting(text)
		must(t, err)
		if diff := cmp.Diff(want, modules[0].options); diff != "" || modules[0].class != "M" {
			t.Errorf("%s gave class %q and (-want +got):\n%s", text, modules[0].class, diff)
		}
	}
}

func TestBadLoginSettingsStopTheStart(t *testing.T) {
	const plain, own = "sasl.enabled.mechanisms=PLAIN", "listener.name.l.plain.sasl.jaas.config="
	file := func(content string) string { return "tidemark.jaas.file=" + writeFile(t, content) }
	for mention, settings := range map[string][]string{
		"GSSAPI (Kerberos)":                     {},
		"is no supported mechanism":             {"sasl.enabled.mechanisms=PLAIN2"},
		"name at least one":                     {"sasl.enabled.mechanisms="},
		"PLAIN needs an entry":                  {plain, "sasl.jaas.config=" + plainModule + " required;"},
		"expected an option, or ;":              {plain, own + plainModule + ` required password="hunter2"`},
		"expected a closing quote":              {plain, own + plainModule + ` required password="hunter2;`},
		"expected = after the option":           {plain, own + plainModule + ` required password=my hunter2;`},
		"column 3: expected required":           {plain, own + `M hunter2;`},
		"holds one login module":                {plain, own + `M required; M required;`},
		"plug-in classes are not supported":     {plain, own + `hunter2 required;`},
		"one of Kafka's own classes":            {plain, "listener.name.l.plain.sasl.server.callback.handler.class=com.example.Ldap"},
		"Krb5LoginModule is for Kerberos":       {plain, file(`KafkaServer { com.sun.security.auth.module.Krb5LoginModule required; };`)},
		"file: line 3, column 2: expected ; af": {plain, file("KafkaServer {\n M required a=hunter2;\n}")},
		"name has not been used":                {plain, file("A { }; A { };")},
		"no -D in KAFKA_OPTS":                   {plain, file(`KafkaServer { M required a="${hunter2}"; };`)},
		"no such file":                          {plain, "tidemark.jaas.file=" + t.TempDir() + "/missing"},
		"only signed tokens":                    {"sasl.enabled.mechanisms=OAUTHBEARER"},
		"set sasl.oauthbearer.expected.issuer":  {"sasl.enabled.mechanisms=OAUTHBEARER", "sasl.oauthbearer.jwks.endpoint.url=file:keys"},
	} {
		_, err := open(t, "SASL_PLAINTEXT", settings...)
		wantError(t, strings.Join(settings, " "), err, mention)
	}
}

func TestAClientFindsItsCredentials(t *testing.T) {
	t.Setenv("KAFKA_OPTS", "-Xmx1G -Dpass="+secret+" -Djava.security.auth.login.config="+writeFile(t,
		`Client { org.apache.zookeeper.Other required; }; KafkaClient { `+scramModule+` required username=a password="${pass}"; };`))
	properties := map[string]string{"security.protocol": "sasl_plaintext", "sasl.mechanism": ScramSHA512, "acks": "all"}
	client, err := NewClient(properties)
	must(t, err)
	if client.User != "a" || client.Password != secret || client.Mechanism != ScramSHA512 || client.TLS("host") != nil {
		t.Errorf("from the file: %+v", client)
	}
	properties["sasl.jaas.config"] = plainModule + ` required username="b" password="c";`
	if client, err = NewClient(properties); err != nil || client.User != "b" {
		t.Errorf("from the setting: %+v, %v", client, err)
	}
	properties["sasl.jaas.config"] = plainModule + ` required password="hunter2";`
	_, err = NewClient(properties)
	wantError(t, "without a name", err, "needs an entry")
	_, err = NewClient(map[string]string{"security.protocol": "TLS"})
	wantError(t, "an unknown protocol", err, "security.protocol")
}

func FuzzJAAS(f *testing.F) {
	f.Add(`A { M required a=b c="d\"\101"; /* x */ N optional; }; // y`, "p\"w\\")
	f.Add(`M required a='b';`, "")
	position := regexp.MustCompile(`^line \d+, column \d+: expected [ -~]{10,80}$`)
	f.Fuzz(func(t *testing.T, text, password string) {
		_, fileErr := parseJAASFile(text)
		_, settingErr := parseJAASSetting(text)
		for _, err := range []error{fileErr, settingErr} {
			if err != nil && !position.MatchString(err.Error()) {
				t.Errorf("the error is %q", err)
			}
		}
		if modules, err := parseJAASSetting("M required password=" + QuoteJAAS(password) + ";"); err != nil || modules[0].options["password"] != password {
			t.Errorf("%q came back as %q, %v", password, modules[0].options, err)
		}
	})
}
