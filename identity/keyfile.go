package identity

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"strconv"

	"filippo.io/age"
	"filippo.io/age/armor"
	"github.com/weir-relay/weir/internal/textfile"
)

const (
	maxKeyFileSize = 256 << 10
	// maxWorkFactor holds scrypt to 1 GiB. age writes 18, and would read 22.
	maxWorkFactor = 20
	privateKeyPEM = "PRIVATE KEY"
)

// EncryptKey returns an armored age file that holds key as PKCS #8 PEM.
func EncryptKey(key ed25519.PrivateKey, recipients ...age.Recipient) ([]byte, error) {
	if _, err := publicOf(key); err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	var file bytes.Buffer
	armored := armor.NewWriter(&file)
	w, err := age.Encrypt(armored, recipients...)
	if err != nil {
		return nil, fmt.Errorf("encrypting a key: %w", err)
	}
	if err := errors.Join(pem.Encode(w, &pem.Block{Type: privateKeyPEM, Bytes: der}), w.Close(), armored.Close()); err != nil {
		return nil, fmt.Errorf("encrypting a key: %w", err)
	}
	return file.Bytes(), nil
}

// DecryptKey reads a file like those of [EncryptKey], armored or not. If none
// of the identities opens it, the error wraps [age.NoIdentityMatchError].
//
// Anyone who knows a recipient can make such a file, so compare the key with
// the one that you expect.
func DecryptKey(r io.Reader, identities ...age.Identity) (ed25519.PrivateKey, error) {
	src, err := readAgeFile(r)
	if err != nil {
		return nil, err
	}
	capped := make([]age.Identity, len(identities))
	for i, id := range identities {
		capped[i] = cappedIdentity{id}
	}
	plain, err := age.Decrypt(src, capped...)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(plain)
	if err != nil {
		return nil, err
	}
	defer clear(text)
	if block, _ := pem.Decode(text); block != nil && block.Type == privateKeyPEM {
		parsed, err := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, ok := parsed.(ed25519.PrivateKey); ok && err == nil {
			return key, nil
		}
	}
	return nil, errors.New("the age file does not hold an Ed25519 key in PKCS #8 PEM")
}

func readAgeFile(r io.Reader) (io.Reader, error) {
	file, err := io.ReadAll(io.LimitReader(textfile.Decode(r), maxKeyFileSize+1))
	if err != nil {
		return nil, err
	}
	text := bytes.TrimSpace(file)
	switch {
	case len(file) > maxKeyFileSize:
		return nil, fmt.Errorf("a key file has at most %d KiB", maxKeyFileSize>>10)
	case bytes.HasPrefix(text, []byte(armor.Header)):
		return armor.NewReader(bytes.NewReader(text)), nil
	case bytes.HasPrefix(file, []byte("age-encryption.org/")):
		return bytes.NewReader(file), nil
	}
	// age's own error would quote the first line, which may be a secret.
	return nil, errors.New("not an age file")
}

// A cappedIdentity keeps a file from choosing how much memory it costs to
// open, whatever kind of identity would go on to run scrypt.
type cappedIdentity struct{ age.Identity }

func (c cappedIdentity) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	for _, s := range stanzas {
		if s.Type != "scrypt" || len(s.Args) != 2 {
			continue
		}
		if n, err := strconv.Atoi(s.Args[1]); err != nil || n > maxWorkFactor {
			return nil, fmt.Errorf("its scrypt work factor is %.8q, and the limit is %d", s.Args[1], maxWorkFactor)
		}
	}
	return c.Identity.Unwrap(stanzas)
}
