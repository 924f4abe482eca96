package auth

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base32"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"strconv"
	"strings"
)

// The iteration counts that Kafka allows.
const (
	MinScramIterations = 4096
	MaxScramIterations = 16384
)

var errMalformedScram = errors.New("the SCRAM message is malformed")

// Scram is a SCRAM mechanism of RFC 5802, numbered as on the wire.
type Scram int8

// ScramByName gives 0 for any other mechanism.
func ScramByName(mechanism string) Scram {
	return map[string]Scram{ScramSHA256: 1, ScramSHA512: 2}[mechanism]
}

// IsKnown reports whether s is one of the two mechanisms.
func (s Scram) IsKnown() bool { return s == 1 || s == 2 }

func (s Scram) newHash() hash.Hash {
	if s == ScramByName(ScramSHA512) {
		return sha512.New()
	}
	return sha256.New()
}

func (s Scram) sum(data []byte) []byte {
	h := s.newHash()
	h.Write(data)
	return h.Sum(nil)
}

func (s Scram) sign(key []byte, text string) []byte {
	mac := hmac.New(s.newHash, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// salted leaves the password as it is. Kafka applies no SASLprep either.
func (s Scram) salted(password string, salt []byte, iterations int) ([]byte, error) {
	return pbkdf2.Key(s.newHash, password, salt, iterations, s.newHash().Size())
}

// Credential is what a server keeps of a password.
type Credential struct {
	Salt, StoredKey, ServerKey []byte
	Iterations                 int32
}

// Credential derives the keys from a salted password, which is all that clients send.
func (s Scram) Credential(salt, saltedPassword []byte, iterations int32) Credential {
	return Credential{salt, s.sum(s.sign(saltedPassword, "Client Key")), s.sign(saltedPassword, "Server Key"), iterations}
}

// Decoy is the credential of an unknown user, which no password fits. Like a real
// one it is the same at each attempt, and on all nodes that share the secret.
func (s Scram) Decoy(secret []byte, user string) Credential {
	return Credential{Salt: []byte(base32.StdEncoding.EncodeToString(s.sign(secret, user))[:saltBytes]), Iterations: MinScramIterations}
}

// ScramUsers finds a user's credential, or gives a Decoy and false.
type ScramUsers func(user string, mechanism Scram) (Credential, bool)

// scramServer is the server's side of one exchange.
type scramServer struct {
	Scram
	users ScramUsers

	user, header, nonce string
	credential          Credential
	known               bool
	// transcript is the first two messages, as the proof signs them.
	transcript string
}

func (s *scramServer) step(_ context.Context, message []byte) Outcome {
	if s.transcript == "" {
		reply, err := s.challenge(string(message))
		return Outcome{User: s.user, Reply: reply, Err: err}
	}
	reply, err := s.verify(string(message))
	return Outcome{User: s.user, Reply: reply, Err: err, Done: err == nil}
}

func (s *scramServer) challenge(first string) ([]byte, error) {
	fields := strings.Split(first, ",")
	if len(fields) < 4 || fields[0] != "n" && fields[0] != "y" {
		return nil, errMalformedScram
	}
	user, hasUser := saslName(fields[2], "n=")
	nonce, hasNonce := strings.CutPrefix(fields[3], "r=")
	if !hasUser || !hasNonce || nonce == "" {
		return nil, errMalformedScram
	}
	s.user = user
	if authorized, _ := saslName(fields[1], "a="); fields[1] != "" && authorized != user {
		return nil, errOtherAuthorized
	}
	for _, extension := range fields[4:] {
		if strings.EqualFold(extension, "tokenauth=true") {
			return nil, errors.New("delegation tokens are not supported")
		}
	}
	s.credential, s.known = s.users(user, s.Scram)
	s.header, s.nonce = fields[0]+","+fields[1]+",", nonce+rand.Text()
	reply := fmt.Sprintf("r=%s,s=%s,i=%d", s.nonce, base64.StdEncoding.EncodeToString(s.credential.Salt), s.credential.Iterations)
	s.transcript = first[len(s.header):] + "," + reply + ","
	return []byte(reply), nil
}

func (s *scramServer) verify(final string) ([]byte, error) {
	fields := strings.Split(final, ",")
	if len(fields) < 3 {
		return nil, errMalformedScram
	}
	last := fields[len(fields)-1]
	proof, ok := base64Field(last, "p=")
	switch header, _ := base64Field(fields[0], "c="); {
	case !ok || len(proof) != s.newHash().Size() || string(header) != s.header:
		return nil, errMalformedScram
	case !strings.HasPrefix(fields[1], "r=") || !strings.HasSuffix(fields[1], s.nonce):
		// librdkafka before 2.6.1 puts its own nonce in front once more.
		return nil, errors.New("the final nonce is not the one that was agreed")
	}
	signed := s.transcript + strings.TrimSuffix(final, ","+last)
	subtle.XORBytes(proof, proof, s.sign(s.credential.StoredKey, signed))
	switch matches := hmac.Equal(s.sum(proof), s.credential.StoredKey); {
	case !s.known:
		return nil, errUnknownUser
	case !matches:
		return nil, errWrongPassword
	}
	return []byte("v=" + base64.StdEncoding.EncodeToString(s.sign(s.credential.ServerKey, signed))), nil
}

// saslName reads a name in which =2C and =3D stand for a comma and an equals sign.
func saslName(field, prefix string) (name string, ok bool) {
	name, ok = strings.CutPrefix(field, prefix)
	if !ok || name == "" || strings.Count(name, "=") != strings.Count(name, "=2C")+strings.Count(name, "=3D") {
		return "", false
	}
	return strings.NewReplacer("=2C", ",", "=3D", "=").Replace(name), true
}

func base64Field(field, prefix string) ([]byte, bool) {
	text, found := strings.CutPrefix(field, prefix)
	value, err := base64.StdEncoding.DecodeString(text)
	if !found || err != nil {
		return nil, false
	}
	return value, true
}

// logIn is the client's side, which also makes the server prove that it knows the user.
func (s Scram) logIn(user, password string, exchange Exchange) error {
	nonce := rand.Text()
	first := "n=" + strings.NewReplacer(",", "=2C", "=", "=3D").Replace(user) + ",r=" + nonce
	challenge, err := exchange([]byte("n,," + first))
	if err != nil {
		return err
	}
	fields := strings.Split(string(challenge), ",")
	if len(fields) < 3 || !strings.HasPrefix(fields[0], "r="+nonce) {
		return errMalformedScram
	}
	salt, hasSalt := base64Field(fields[1], "s=")
	iterations, err := strconv.Atoi(strings.TrimPrefix(fields[2], "i="))
	if !hasSalt || err != nil || iterations < MinScramIterations || iterations > MaxScramIterations {
		return errMalformedScram
	}
	salted, err := s.salted(password, salt, iterations)
	if err != nil {
		return err
	}
	final := "c=biws," + fields[0]
	signed, proof := first+","+string(challenge)+","+final, s.sign(salted, "Client Key")
	subtle.XORBytes(proof, proof, s.sign(s.sum(proof), signed))
	verdict, err := exchange([]byte(final + ",p=" + base64.StdEncoding.EncodeToString(proof)))
	if err != nil {
		return err
	}
	field, _, _ := strings.Cut(string(verdict), ",")
	if signature, _ := base64Field(field, "v="); !hmac.Equal(signature, s.sign(s.sign(salted, "Server Key"), signed)) {
		return errors.New("the server did not prove that it knows the user's password")
	}
	return nil
}
