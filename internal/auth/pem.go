package auth

import (
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
)

// pemBlock is the label and content of one block of PEM text.
type pemBlock struct {
	label string
	der   []byte
}

// parsePEM needs no line breaks, unlike encoding/pem: a value in a properties
// file loses them.
func parsePEM(text string) ([]pemBlock, error) {
	var blocks []pemBlock
	for {
		_, rest, found := strings.Cut(text, "-----BEGIN ")
		if !found {
			return blocks, nil
		}
		label, rest, _ := strings.Cut(rest, "-----")
		body, rest, found := strings.Cut(rest, "-----END "+label+"-----")
		if !found {
			return nil, fmt.Errorf("PEM block %d has no END line", len(blocks)+1)
		}
		if strings.Contains(body, "Proc-Type:") {
			return nil, errors.New("the key is encrypted in OpenSSL's traditional way; convert it with openssl pkcs8 -topk8")
		}
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(body), ""))
		if err != nil {
			return nil, fmt.Errorf("PEM block %d is not base64", len(blocks)+1)
		}
		blocks, text = append(blocks, pemBlock{label, der}), rest
	}
}

func pemCertificates(blocks []pemBlock) ([]*x509.Certificate, error) {
	var certificates []*x509.Certificate
	for _, block := range blocks {
		if block.label == "CERTIFICATE" {
			certificate, err := x509.ParseCertificate(block.der)
			if err != nil {
				return nil, fmt.Errorf("certificate %d: %w", len(certificates)+1, err)
			}
			certificates = append(certificates, certificate)
		}
	}
	if len(certificates) == 0 {
		return nil, errors.New("it holds no PEM certificate")
	}
	return certificates, nil
}

func pemKey(blocks []pemBlock, password string) (crypto.Signer, error) {
	for _, block := range blocks {
		switch block.label {
		case "PRIVATE KEY":
			return asSigner(x509.ParsePKCS8PrivateKey(block.der))
		case "RSA PRIVATE KEY":
			return asSigner(x509.ParsePKCS1PrivateKey(block.der))
		case "EC PRIVATE KEY":
			return asSigner(x509.ParseECPrivateKey(block.der))
		case "ENCRYPTED PRIVATE KEY":
			if password == "" {
				return nil, errors.New("the private key is encrypted; set ssl.key.password")
			}
			return decryptPKCS8(block.der, password)
		}
	}
	return nil, errors.New("it holds no PEM private key")
}

func asSigner(key any, err error) (crypto.Signer, error) {
	if signer, ok := key.(crypto.Signer); ok && err == nil {
		return signer, nil
	}
	return nil, errors.New("the private key is damaged, or is not of the kinds RSA, EC and Ed25519")
}
