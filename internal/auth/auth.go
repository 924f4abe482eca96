// Package auth knows who is at the other end of a connection. It loads TLS
// material and JAAS entries, and holds both sides of the SASL exchanges.
//
// It promises that no error or warning holds a password, key or token, that an
// unknown user looks the same to a client as a wrong password, and that secrets
// are compared in constant time. It starts no goroutine.
package auth

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// The SASL mechanisms.
const (
	Plain       = "PLAIN"
	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
	OAuthBearer = "OAUTHBEARER"
)

// maxFileBytes is far beyond any store, and stops a wrong path from filling memory.
const maxFileBytes = 8 << 20

func checkMechanism(name string) error {
	known := []string{Plain, ScramSHA256, ScramSHA512, OAuthBearer}
	switch {
	case slices.Contains(known, name):
		return nil
	case name == "GSSAPI":
		return fmt.Errorf("GSSAPI (Kerberos), which is also the default, is not supported; choose from %s", strings.Join(known, ", "))
	}
	return fmt.Errorf("%.40q is no supported mechanism; choose from %s", name, strings.Join(known, ", "))
}

func readFile(path string) ([]byte, error) {
	// Opening a named pipe would block for good.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readBounded(file)
}

func readBounded(source io.Reader) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(source, maxFileBytes+1))
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("it is over %d MiB", maxFileBytes>>20)
	}
	return content, err
}
