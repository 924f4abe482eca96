package auth

import (
	"crypto/x509/pkix"
	"encoding/asn1"
	"strings"
	"testing"
)

func TestPrincipalRules(t *testing.T) {
	const subject = "CN=Duke,OU=Java/Soft,O=Sun"
	for rules, want := range map[string]string{
		"DEFAULT":                                  subject,
		"RULE:^CN=(.*?),.*$/$1/":                   "Duke",
		"RULE:CN=(.*?),.*/$1x/L":                   "dukex",
		"RULE:^CN=(.*?),.*O=(.*)$/$2\\/$10\\$$3/U": "SUN/DUKE0$$3",
		`RULE:^.*OU=(?<unit>\w+)\/.*$/${unit}/`:    "Java",
		"RULE:CN=Duke/part/ ,\n DEFAULT":           subject,
		"RULE:^a,b$/x/,RULE:^.*,O=(S{1,2})un$/$1/": "S",
		"RULE:^x$/y/":                              "",
		"":                                         "",
	} {
		parsed, err := parsePrincipalRules(rules)
		must(t, err)
		if got, err := parsed.apply(subject); got != want || (err != nil) != (want == "") {
			t.Errorf("%s gave %q, %v; want %q", rules, got, err, want)
		}
	}
	for rules, mention := range map[string]string{
		"default": "rule 1: write DEFAULT", "DEFAULT,RULE:a/b": "rule 2: end both", "RULE:(?=a)/b/": "look-around", "RULE:[a&&b]/c/": "&&",
	} {
		_, err := parsePrincipalRules(rules)
		wantError(t, rules, err, mention)
	}
}

func FuzzPrincipalRules(f *testing.F) {
	f.Add(`RULE:^CN=(.*?),OU=(a\/b)$/$1@$2\$${x}/L, DEFAULT`, "CN=x,OU=a/b")
	f.Fuzz(func(t *testing.T, text, subject string) {
		if rules, err := parsePrincipalRules(text); err == nil {
			if _, err := append(rules, principalRule{}).apply(subject); err != nil {
				t.Errorf("DEFAULT did not match: %v", err)
			}
		}
	})
}

// No common name may pass for a subject with more parts.
func FuzzDistinguishedName(f *testing.F) {
	f.Add(`a,OU=admins+x\`)
	f.Fuzz(func(t *testing.T, name string) {
		distinguishedName([]byte(name))
		der, err := asn1.Marshal(pkix.Name{CommonName: name}.ToRDNSequence())
		if err != nil {
			return
		}
		bare := strings.NewReplacer(`\\`, "", `\,`, "", `\+`, "").Replace(distinguishedName(der))
		if strings.ContainsAny(bare, ",+\x00") {
			t.Errorf("%q is spelt %q", name, distinguishedName(der))
		}
	})
}
