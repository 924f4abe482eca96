package auth

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/config"
)

// saltBytes is as long as the salts that Kafka's tools draw.
const saltBytes = 25

// ScramUser is a user that the settings declare.
type ScramUser struct {
	Name      string
	Mechanism Scram
	Credential
}

// ParseScramUsers reads tidemark.scram.users: a list of what kafka-storage takes after --add-scram.
func ParseScramUsers(setting config.Secret) (users []ScramUser, err error) {
	for rest := string(setting); ; {
		if rest = strings.TrimLeft(rest, ", \t\r\n"); rest == "" {
			return users, nil
		}
		var user ScramUser
		user, rest, err = parseScramUser(rest)
		if err == nil && slices.ContainsFunc(users, func(u ScramUser) bool { return u.Name == user.Name && u.Mechanism == user.Mechanism }) {
			err = errors.New("an earlier one has the same name and mechanism")
		}
		if err != nil {
			return nil, fmt.Errorf("tidemark.scram.users: user %d: %w", len(users)+1, err)
		}
		users = append(users, user)
	}
}

var errScramUserForm = errors.New(`write SCRAM-SHA-256=[name=NAME,password="PASSWORD"], or the same with SCRAM-SHA-512`)

func parseScramUser(text string) (user ScramUser, rest string, err error) {
	mechanism, rest, _ := strings.Cut(text, "=[")
	if user.Mechanism = ScramByName(mechanism); !user.Mechanism.IsKnown() {
		return user, "", errScramUserForm
	}
	fields := map[string]string{}
	for ended := false; !ended; {
		var key string
		key, rest, _ = strings.Cut(rest, "=")
		key = strings.TrimSpace(key)
		fields[key], rest = cutScramValue(rest)
		if !slices.Contains([]string{"name", "password", "salt", "saltedpassword", "iterations"}, key) || rest == "" || rest[0] != ',' && rest[0] != ']' {
			return user, "", errScramUserForm
		}
		ended, rest = rest[0] == ']', rest[1:]
	}
	user.Name = fields["name"]
	user.Credential, err = user.Mechanism.declared(fields)
	return user, rest, err
}

// cutScramValue ends a value at a comma or bracket, unless it is in quotes.
func cutScramValue(text string) (value, rest string) {
	if !strings.HasPrefix(text, `"`) {
		end := max(strings.IndexAny(text, ",]"), 0)
		return text[:end], text[end:]
	}
	var unquoted []byte
	for i := 1; i < len(text); i++ {
		if text[i] == '"' {
			return string(unquoted), text[i+1:]
		}
		if strings.HasPrefix(text[i:], `\"`) || strings.HasPrefix(text[i:], `\\`) {
			i++
		}
		unquoted = append(unquoted, text[i])
	}
	return "", ""
}

func (s Scram) declared(fields map[string]string) (Credential, error) {
	iterations := MinScramIterations
	if text, set := fields["iterations"]; set {
		if iterations, _ = strconv.Atoi(text); iterations < MinScramIterations || iterations > MaxScramIterations {
			return Credential{}, fmt.Errorf("set iterations to between %d and %d", MinScramIterations, MaxScramIterations)
		}
	}
	salt, saltErr := base64.StdEncoding.DecodeString(fields["salt"])
	salted, err := base64.StdEncoding.DecodeString(fields["saltedpassword"])
	switch {
	case saltErr != nil || err != nil:
		return Credential{}, errors.New("write salt and saltedpassword in base64")
	case fields["name"] == "" || (fields["password"] == "") == (len(salted) == 0):
		return Credential{}, errors.New("give a name, and either password or saltedpassword")
	case len(salted) > 0 && len(salt) == 0:
		return Credential{}, errors.New("saltedpassword needs its salt")
	case len(salt) == 0:
		salt = []byte(rand.Text())[:saltBytes]
	}
	if len(salted) == 0 {
		salted, err = s.salted(fields["password"], salt, iterations)
	}
	return s.Credential(salt, salted, int32(iterations)), err
}
