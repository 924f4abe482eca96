package auth

import (
	"bytes"
	"crypto"
	"crypto/aes"
	"crypto/cipher"
	"crypto/des"
	"crypto/pbkdf2"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"slices"
	"unicode/utf16"
)

const (
	oidPBES2       = "1.2.840.113549.1.5.13"
	oidPBKDF2      = "1.2.840.113549.1.5.12"
	oidSHA1And3DES = "1.2.840.113549.1.12.1.3"

	// maxKeyIterations keeps a damaged count from taking hours.
	maxKeyIterations = 5_000_000
)

var (
	errWrongKeyPassword = errors.New("the private key's password is wrong; check ssl.key.password")
	errDamagedKey       = errors.New("the encrypted private key is damaged")
)

// encryptedKey is the EncryptedPrivateKeyInfo of RFC 5958.
type encryptedKey struct {
	Algorithm pkix.AlgorithmIdentifier
	Data      []byte
}

func decryptPKCS8(der []byte, password string) (crypto.Signer, error) {
	var key encryptedKey
	if _, err := asn1.Unmarshal(der, &key); err != nil {
		return nil, errDamagedKey
	}
	var block cipher.Block
	var iv []byte
	var err error
	switch oid := key.Algorithm.Algorithm.String(); oid {
	case oidPBES2:
		block, iv, err = pbes2Cipher(key.Algorithm.Parameters.FullBytes, password)
	case oidSHA1And3DES:
		block, iv, err = pkcs12Cipher(key.Algorithm.Parameters.FullBytes, password)
	default:
		err = unknownEncryption(oid)
	}
	if err != nil {
		return nil, err
	}
	if size := block.BlockSize(); len(iv) != size || len(key.Data) == 0 || len(key.Data)%size != 0 {
		return nil, errDamagedKey
	}
	plain := make([]byte, len(key.Data))
	cipher.NewCBCDecrypter(block, iv).CryptBlocks(plain, key.Data)
	var sequence asn1.RawValue
	padding, err := asn1.Unmarshal(plain, &sequence)
	if err != nil || len(padding) == 0 || !bytes.Equal(padding, bytes.Repeat([]byte{byte(len(padding))}, len(padding))) {
		return nil, errWrongKeyPassword
	}
	return asSigner(x509.ParsePKCS8PrivateKey(sequence.FullBytes))
}

func unknownEncryption(oid string) error {
	return fmt.Errorf("the private key is encrypted by the algorithm %s; convert it with openssl pkcs8 -topk8 -v2 aes256", oid)
}

// pbes2Cipher follows RFC 8018, appendix A.4.
func pbes2Cipher(parameters []byte, password string) (cipher.Block, []byte, error) {
	var scheme struct{ Derivation, Encryption pkix.AlgorithmIdentifier }
	if _, err := asn1.Unmarshal(parameters, &scheme); err != nil {
		return nil, nil, errDamagedKey
	}
	if oid := scheme.Derivation.Algorithm.String(); oid != oidPBKDF2 {
		return nil, nil, unknownEncryption(oid)
	}
	var derivation struct {
		Salt       []byte
		Iterations int
		KeyBytes   int                      `asn1:"optional"`
		HMAC       pkix.AlgorithmIdentifier `asn1:"optional"`
	}
	_, err := asn1.Unmarshal(scheme.Derivation.Parameters.FullBytes, &derivation)
	if err != nil || derivation.Iterations < 1 || derivation.Iterations > maxKeyIterations {
		return nil, nil, errDamagedKey
	}
	newHash := map[string]func() hash.Hash{
		"": sha1.New, "1.2.840.113549.2.7": sha1.New, "1.2.840.113549.2.8": sha256.New224,
		"1.2.840.113549.2.9": sha256.New, "1.2.840.113549.2.10": sha512.New384, "1.2.840.113549.2.11": sha512.New,
	}[derivation.HMAC.Algorithm.String()]
	if newHash == nil {
		return nil, nil, unknownEncryption(derivation.HMAC.Algorithm.String())
	}
	encryption, known := map[string]struct {
		newCipher func([]byte) (cipher.Block, error)
		keyBytes  int
	}{
		"2.16.840.1.101.3.4.1.2": {aes.NewCipher, 16}, "2.16.840.1.101.3.4.1.22": {aes.NewCipher, 24},
		"2.16.840.1.101.3.4.1.42": {aes.NewCipher, 32}, "1.2.840.113549.3.7": {des.NewTripleDESCipher, 24},
	}[scheme.Encryption.Algorithm.String()]
	if !known {
		return nil, nil, unknownEncryption(scheme.Encryption.Algorithm.String())
	}
	key, err := pbkdf2.Key(newHash, password, derivation.Salt, derivation.Iterations, encryption.keyBytes)
	if err != nil {
		return nil, nil, err
	}
	block, err := encryption.newCipher(key)
	return block, scheme.Encryption.Parameters.Bytes, err
}

// pkcs12Cipher is PBE-SHA1-3DES, of RFC 7292, appendix C.
func pkcs12Cipher(parameters []byte, password string) (cipher.Block, []byte, error) {
	var p struct {
		Salt       []byte
		Iterations int
	}
	if _, err := asn1.Unmarshal(parameters, &p); err != nil || p.Iterations < 1 || p.Iterations > maxKeyIterations {
		return nil, nil, errDamagedKey
	}
	const forKey, forIV = 1, 2
	secret := append(utf16BigEndian(password), 0, 0)
	block, err := des.NewTripleDESCipher(pkcs12Derive(forKey, secret, p.Salt, p.Iterations, 24))
	return block, pkcs12Derive(forIV, secret, p.Salt, p.Iterations, des.BlockSize), err
}

// pkcs12Derive is the key derivation of RFC 7292, appendix B.2, with SHA-1.
func pkcs12Derive(purpose byte, secret, salt []byte, iterations, size int) (derived []byte) {
	const width = sha1.BlockSize
	fill := func(pattern []byte) []byte {
		return bytes.Repeat(pattern, width)[:(len(pattern)+width-1)/width*width]
	}
	input := slices.Concat(fill(salt), fill(secret))
	for len(derived) < size {
		sum := sha1.Sum(slices.Concat(fill([]byte{purpose}), input))
		for range iterations - 1 {
			sum = sha1.Sum(sum[:])
		}
		derived = append(derived, sum[:]...)
		for chunk := range slices.Chunk(input, width) {
			carry := 1
			for i := width - 1; i >= 0; i-- {
				carry += int(chunk[i]) + int(sum[i%len(sum)])
				chunk[i], carry = byte(carry), carry>>8
			}
		}
	}
	return derived[:size]
}

func utf16BigEndian(text string) (encoded []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		encoded = binary.BigEndian.AppendUint16(encoded, unit)
	}
	return encoded
}
