package auth

import (
	"bytes"
	"crypto"
	"crypto/sha1"
	"crypto/subtle"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/crypto/cryptobyte"
)

const (
	jksMagic   = "\xfe\xed\xfe\xed"
	jceksMagic = "\xce\xce\xce\xce"
)

var (
	errWrongStorePassword = errors.New("the store's password is wrong, or the file was damaged")
	errDamagedJKS         = errors.New("the JKS file is damaged")
)

// jksEntry is a private key with its chain, or one trusted certificate.
type jksEntry struct {
	protectedKey []byte
	chain        []*x509.Certificate
}

// parseJKS reads Java's own store format. As in Java, the password only proves
// the file whole, and without one that check is left out.
func parseJKS(file []byte, password string) ([]jksEntry, error) {
	if len(file) < len(jksMagic)+sha1.Size {
		return nil, errDamagedJKS
	}
	body, digest := file[:len(file)-sha1.Size], file[len(file)-sha1.Size:]
	want := sha1.Sum(slices.Concat(utf16BigEndian(password), []byte("Mighty Aphrodite"), body))
	if password != "" && subtle.ConstantTimeCompare(digest, want[:]) != 1 {
		return nil, errWrongStorePassword
	}
	in := cryptobyte.String(body[len(jksMagic):])
	var version, count uint32
	if !in.ReadUint32(&version) || version != 2 || !in.ReadUint32(&count) {
		return nil, errDamagedJKS
	}
	var entries []jksEntry
	for range count {
		entry, err := readJKSEntry(&in)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func readJKSEntry(in *cryptobyte.String) (entry jksEntry, err error) {
	const keyTag, certificateTag, dateBytes = 1, 2, 8
	readBlob := func(out *[]byte) bool {
		var size uint32
		return in.ReadUint32(&size) && in.ReadBytes(out, int(size))
	}
	var tag uint32
	var alias, kind cryptobyte.String
	if !in.ReadUint32(&tag) || !in.ReadUint16LengthPrefixed(&alias) || !in.Skip(dateBytes) {
		return entry, errDamagedJKS
	}
	count := uint32(1)
	if tag != certificateTag && (tag != keyTag || !readBlob(&entry.protectedKey) || !in.ReadUint32(&count) || count == 0) {
		return entry, errDamagedJKS
	}
	for range count {
		var der []byte
		if !in.ReadUint16LengthPrefixed(&kind) || !readBlob(&der) {
			return entry, errDamagedJKS
		}
		certificate, err := x509.ParseCertificate(der)
		if err != nil {
			return entry, fmt.Errorf("the entry %.80q: %w", []byte(alias), err)
		}
		entry.chain = append(entry.chain, certificate)
	}
	return entry, nil
}

// key undoes Java's protection: a salt, the key under a stream of chained
// SHA-1 sums, and a checksum.
func (e jksEntry) key(password string) (crypto.Signer, error) {
	var protected encryptedKey
	if _, err := asn1.Unmarshal(e.protectedKey, &protected); err != nil || len(protected.Data) < 2*sha1.Size {
		return nil, errDamagedKey
	}
	secret, data := utf16BigEndian(password), protected.Data
	stream, plain := [sha1.Size]byte(data), bytes.Clone(data[sha1.Size:len(data)-sha1.Size])
	for chunk := range slices.Chunk(plain, sha1.Size) {
		stream = sha1.Sum(slices.Concat(secret, stream[:]))
		subtle.XORBytes(chunk, chunk, stream[:])
	}
	if sum := sha1.Sum(slices.Concat(secret, plain)); subtle.ConstantTimeCompare(sum[:], data[len(data)-sha1.Size:]) != 1 {
		return nil, errWrongKeyPassword
	}
	return asSigner(x509.ParsePKCS8PrivateKey(plain))
}
