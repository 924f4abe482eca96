package admin

import (
	"strings"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/config"
)

func TestPropertiesWithoutEffectAreNamed(t *testing.T) {
	const login = "sasl.mechanism=PLAIN\nsasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username=a password=b;\n"
	for _, test := range []struct{ file, want string }{
		{"security.protocol=sasl_ssl\nssl.endpoint.identification.algorithm=\n" + login, ""},
		{login, "sasl.jaas.config, sasl.mechanism"},
		{"security.protocol=SSL\nssl.ca.location=ca.pem", "ssl.ca.location"},
		{"security.protocol=SASL_PLAINTEXT\nsasl.mechanisms=PLAIN\nsasl.username=a", "sasl.mechanisms, sasl.username"},
		{"ack=1\nMIIEvQIBADANBg==\nhunter2", `ack, 2 not shown (a value that goes on over lines needs a \ at the end of each)`},
	} {
		properties, err := config.ParseProperties([]byte(test.file))
		if err != nil {
			t.Fatal(err)
		}
		var got string
		_, _ = readProperties([]string{"broker"}, properties, func(warning string) { _, got, _ = strings.Cut(warning, ": ") }) // an error does not silence it
		if got != test.want {
			t.Errorf("%q draws a warning of %q, want %q", test.file, got, test.want)
		}
	}
}
