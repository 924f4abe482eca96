package auth

import (
	"bytes"
	"strings"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/config"
)

// serverFor gives a server that knows the one declared user.
func serverFor(t testing.TB, declaration string) func() *scramServer {
	users, err := ParseScramUsers(config.Secret(declaration))
	must(t, err)
	return func() *scramServer {
		return &scramServer{Scram: users[0].Mechanism, users: func(name string, s Scram) (Credential, bool) {
			if name != users[0].Name {
				return s.Decoy([]byte("key"), name), false
			}
			return users[0].Credential, true
		}}
	}
}

func TestScramFollowsRFC7677(t *testing.T) {
	const nonce = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
	server := serverFor(t, `SCRAM-SHA-256=[name=user,password=pencil,salt="W22ZaJ0SNY7soEsUEjb6gQ=="]`)()
	challenge := server.step(t.Context(), []byte("n,,n=user,r=rOprNGfwEbeRWgbNEkqO"))
	if !bytes.HasSuffix(challenge.Reply, []byte(",s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096")) || challenge.Done {
		t.Fatalf("the challenge is %+v", challenge)
	}
	server.transcript, server.nonce = strings.Replace(server.transcript, server.nonce, nonce, 1), nonce
	outcome := server.step(t.Context(), []byte("c=biws,r="+nonce+",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="))
	if !outcome.Done || string(outcome.Reply) != "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=" {
		t.Errorf("the outcome is %+v", outcome)
	}
}

func TestScramBetweenBothSides(t *testing.T) {
	const user, password = "a,b=c", `p,]"\é`
	newServer := serverFor(t, `SCRAM-SHA-512=[name="a,b=c", password="p,]\"\\é", iterations=4097]`)
	logIn := func(user, password string, tamper func([]byte) []byte) error {
		server := newServer()
		return server.logIn(user, password, func(message []byte) ([]byte, error) {
			outcome := server.step(t.Context(), message)
			return tamper(outcome.Reply), outcome.Err
		})
	}
	replacing := func(from, to string) func([]byte) []byte {
		return func(reply []byte) []byte { return bytes.Replace(reply, []byte(from), []byte(to), 1) }
	}
	wantError(t, "the right password", logIn(user, password, bytes.Clone), "")
	wantError(t, "another", logIn(user, secret, bytes.Clone), "password is wrong")
	wantError(t, "another user", logIn("a", password, bytes.Clone), "no such user")
	wantError(t, "a server that weakens the hash", logIn(user, password, replacing("i=4097", "i=1")), "malformed")
	wantError(t, "a server without the key", logIn(user, password, replacing("v=", "v=AAAA")), "did not prove")

	salt := func(user string) string {
		return strings.Split(string(newServer().step(t.Context(), []byte("n,,n="+user+",r=x")).Reply), ",")[1]
	}
	if first := salt("x"); first != salt("x") || first == salt("y") || len(first) != len(salt("a=2Cb=3Dc")) {
		t.Errorf("the salts of unknown users give them away: %s, %s and %s", first, salt("x"), salt("y"))
	}
}

func TestBadScramUsersAreRefused(t *testing.T) {
	const good = "SCRAM-SHA-256=[name=a,password=hunter2]"
	for declaration, mention := range map[string]string{
		"a:hunter2":                                      "user 1: write SCRAM-SHA-256=",
		"SCRAM-SHA-256=[name=a,password=hunter2":         "user 1: write",
		"SCRAM-SHA-256=[name=a,password=x,hunter2=y]":    "user 1: write",
		"SCRAM-SHA-256=[password=hunter2]":               "give a name",
		"SCRAM-SHA-256=[name=a,saltedpassword=AAAA]":     "needs its salt",
		"SCRAM-SHA-256=[name=a,password=b,iterations=1]": "between 4096 and 16384",
		good + "," + good:                                "user 2: an earlier one",
	} {
		_, err := ParseScramUsers(config.Secret(declaration))
		wantError(t, declaration, err, mention)
	}
}

func FuzzScramUsers(f *testing.F) {
	f.Add(`SCRAM-SHA-256=[name="a\"",salt=AAAA,saltedpassword=AAAA,iterations=4096], SCRAM-SHA-512=[name=b`)
	f.Fuzz(func(t *testing.T, text string) {
		users, _ := ParseScramUsers(config.Secret(text))
		for _, user := range users {
			if user.Name == "" || len(user.Salt) == 0 || len(user.StoredKey) == 0 {
				t.Errorf("got %+v", user)
			}
		}
	})
}

// Nothing that lacks the password may finish a login, on either side.
func FuzzScram(f *testing.F) {
	newServer := serverFor(f, "SCRAM-SHA-256=[name=a,password=hunter2]")
	f.Add("n,a=a,n=a,r=x,e=1", "c=bixhPWEs,r=NONCE,p=AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=")
	f.Add("r=NONCE,s=AAAA,i=4096", "v=AAAA")
	f.Fuzz(func(t *testing.T, first, second string) {
		server := newServer()
		outcome := server.step(t.Context(), []byte(first))
		if outcome.Err == nil && !outcome.Done {
			outcome = server.step(t.Context(), []byte(strings.Replace(second, "NONCE", server.nonce, 1)))
		}
		if outcome.Done || outcome.Err == nil {
			t.Errorf("the server's outcome is %+v", outcome)
		}
		replies := []string{first, second}
		if server.logIn("a", secret, func(message []byte) ([]byte, error) {
			_, nonce, _ := strings.Cut(string(message), ",r=")
			reply := strings.Replace(replies[0], "NONCE", nonce, 1)
			replies = replies[1:]
			return []byte(reply), nil
		}) == nil {
			t.Error("the client believed the server")
		}
	})
}

func FuzzPlain(f *testing.F) {
	users, err := newPlainUsers(jaasEntry{modules: []loginModule{{plainModule, map[string]string{"user_a": "b", "user_empty": "", "password": "c"}}}})
	must(f, err)
	for _, seed := range []string{"\x00a\x00b", "a\x00a\x00b", "c\x00a\x00b", "\x00empty\x00", "\x00password\x00c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, message string) {
		outcome, right := users.step(t.Context(), []byte(message)), message == "\x00a\x00b" || message == "a\x00a\x00b"
		if outcome.Done != right || (outcome.Err == nil) != right {
			t.Errorf("the outcome is %+v", outcome)
		}
	})
}
