package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const securedListeners = "log.dirs=/data\nlisteners=A://:1,B://:2\nlistener.security.protocol.map=A:SASL_SSL,B:SSL\n"

func TestAListenersOwnSecuritySettingsWin(t *testing.T) {
	n := load(t, securedListeners+`
ssl.keystore.location=/all
listener.name.a.ssl.keystore.location=/a
ssl.key.password=it's hunter2
ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256
connections.max.reauth.ms=1000
listener.name.a.plain.connections.max.reauth.ms=2000
listener.name.a.plain.sasl.jaas.config=M required password="hunter2";`)
	a, b := n.Security("A"), n.Security("B")
	got := fmt.Sprintln(a.Protocol, a.TLS.KeyStore.Location, a.TLS.ClientAuth, b.Protocol, b.TLS.KeyStore.Location, b.TLS.ClientAuth)
	if got != "SASL_SSL /a none SSL /all required\n" || len(n.Warnings)+len(n.Notices) > 0 {
		t.Errorf("got %q, with %q and %q", got, n.Warnings, n.Notices)
	}
	if plain, scram := a.Mechanisms[0], a.Mechanisms[1]; plain.MaxSession != 2*time.Second || plain.JAAS == "" || scram.MaxSession != time.Second || scram.JAAS != "" {
		t.Errorf("got %+v", a.Mechanisms)
	}
	if printed := fmt.Sprintf("%v %+v %#v", a, a, a); strings.Contains(printed, "hunter2") {
		t.Errorf("a secret is printed in %s", printed)
	}
	const key = "listener.name.b.ssl.keystore.location"
	live := n.Live(Layers{Broker: map[string]string{key: "/b"}, Cluster: map[string]string{"listener.name.a.ssl.keystore.location": "/cluster"}})
	if a, b := live.Security("A").TLS.KeyStore, live.Security("B").TLS.KeyStore; a.Location != "/a" || b.Location != "/b" || b.Key != key {
		t.Errorf("at run time the stores are %+v and %+v", a, b)
	}
}

func TestIdleSecuritySettingsAreNamed(t *testing.T) {
	for _, key := range []string{
		"sasl.jaas.config", "listener.name.a.sasl.jaas.config", "listener.name.A.ssl.key.password", "listener.name.c.ssl.key.password",
		"listener.name.b.plain.sasl.jaas.config", "listener.name.a.plane.sasl.jaas.config",
	} {
		n := load(t, securedListeners+key+"=hunter2")
		if said := fmt.Sprint(n.Warnings, n.Notices); !strings.Contains(said, key) || strings.Contains(said, "hunter2") {
			t.Errorf("%s drew %s", key, said)
		}
	}
}

func TestProviders(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "secrets"), []byte("password=hunter2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("TIDEMARK_TEST_SECRET", "hunter2")
	const vault = "config.providers=v\nconfig.providers.v.class=" + providerPackage
	for settings, want := range map[string]string{
		"ssl.key.password=<${env:TIDEMARK_TEST_SECRET}${file:DIR/secrets:password}>": "<hunter2hunter2>",
		"ssl.key.password=${dir:DIR:secrets}":                                        "password=hunter2",
		"ssl.key.password=${other:a}${b}":                                            "${other:a}${b}",
		vault + "FileConfigProvider\nconfig.providers.v.param.allowed.paths=DIR\nssl.key.password=${v:DIR/secrets:password}": "hunter2",
	} {
		n := load(t, securedListeners+strings.ReplaceAll(settings, "DIR", dir))
		if got := string(n.Security("B").TLS.KeyStore.KeyPassword); got != want || len(n.Warnings) > 0 {
			t.Errorf("%s gave %q and %q", settings, got, n.Warnings)
		}
	}
	for settings, mention := range map[string]string{
		"num.partitions=${env:TIDEMARK_TEST_SECRET}":                     `"${env:TIDEMARK_TEST_SECRET}" (line 1): set it to`,
		"ssl.key.password=hunter2${env:TIDEMARK_TEST_UNSET}":             "the variable is not set",
		"ssl.key.password=${file:DIR/secrets:other}":                     "no such key",
		"ssl.key.password=${file:DIR/missing:password}":                  "no such file",
		"ssl.key.password=${dir:DIR:../secrets}":                         "the name of a file in it",
		"config.providers=v\nconfig.providers.v.class=com.example.Vault": "plug-in",
		vault + "FileConfigProvider\nconfig.providers.v.param.allowed.paths=DIR/a\nssl.key.password=${v:DIR/a/../secrets:password}": "allowed.paths",
		vault + "EnvVarConfigProvider\nconfig.providers.v.param.allowlist.pattern=TIDE\nssl.key.password=${v:TIDEMARK_TEST_SECRET}": "allowlist",
	} {
		_, err := Load([]byte(strings.ReplaceAll(settings, "DIR", dir)), nil)
		if text := fmt.Sprint(err); !strings.Contains(text, mention) || strings.Contains(text, "hunter2") {
			t.Errorf("%s gave %v, want %q", settings, err, mention)
		}
	}
}

func TestASecuredNodeGetsNoOpenControllerListenerByDefault(t *testing.T) {
	const node = "log.dirs=/data\nnode.id=1\nprocess.roles=broker,controller\ncontroller.quorum.voters=1@localhost:2\ncontroller.listener.names=C\n"
	load(t, node+"listeners=PLAINTEXT://:1,C://:2")
	if _, err := Load([]byte(node+"listeners=SASL_SSL://:1,C://:2"), nil); !strings.Contains(fmt.Sprint(err), "C has no security protocol") {
		t.Errorf("got %v", err)
	}
}

func TestKafkasDynamicLoginSettingsMustBeInTheFile(t *testing.T) {
	n := load(t, securedListeners+"listener.name.a.plain.sasl.jaas.config=M required \\\n  user_a=b;")
	for setting, want := range map[string]bool{
		"listener.name.b.ssl.client.auth=required":                    true,
		"listener.name.a.plain.sasl.jaas.config=M required;":          true,
		"listener.name.a.plain.sasl.jaas.config=M required user_a=b;": false,
		"listener.name.b.ssl.truststore.location=/kept":               false,
		"listener.name.c.ssl.client.auth=required":                    false,
		"num.io.threads=3": false,
	} {
		if key, value, _ := strings.Cut(setting, "="); n.LacksLoginSetting(key, value) != want {
			t.Errorf("%s is lacking: %v", setting, !want)
		}
	}
}

func FuzzProviderReferences(f *testing.F) {
	f.Add("a${p:b:c}${p:d}${q:e}${")
	f.Fuzz(func(t *testing.T, value string) {
		// What a provider gives is never searched for references.
		calls := 0
		got, err := substitute(value, map[string]provider{"p": func(string, string) (string, error) { calls++; return "${p:x}", nil }})
		if err != nil || calls > strings.Count(value, "${p:") || calls == 0 && got != value {
			t.Errorf("got %q and %v after %d calls", got, err, calls)
		}
	})
}
