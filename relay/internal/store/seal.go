package store

import (
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"

	"golang.org/x/crypto/chacha20poly1305"
)

var errForged = errors.New("it was not written by this relay")

// A sealer keeps an outside cluster from reading or forging what a relay gives it. The zero
// sealer leaves data as it is.
type sealer struct{ aead cipher.AEAD }

func newSealer(relay ed25519.PrivateKey) (sealer, error) {
	key, err := hkdf.Key(sha256.New, relay.Seed(), nil, "weir/1 site", chacha20poly1305.KeySize)
	if err != nil {
		return sealer{}, err
	}
	aead, err := chacha20poly1305.NewX(key)
	return sealer{aead}, err
}

// associatedData names where a message belongs, so that it cannot be moved or played again.
func associatedData(subject string, seq uint64) []byte {
	return fmt.Appendf(nil, "%s %d", subject, seq)
}

func (s sealer) seal(data, associated []byte) []byte {
	if s.aead == nil {
		return data
	}
	nonce := make([]byte, s.aead.NonceSize(), s.aead.NonceSize()+len(data)+s.aead.Overhead())
	rand.Read(nonce)
	return s.aead.Seal(nonce, nonce, data, associated)
}

// open overwrites data.
func (s sealer) open(data, associated []byte) ([]byte, error) {
	if s.aead == nil {
		return data, nil
	}
	n := s.aead.NonceSize()
	if len(data) < n {
		return nil, errForged
	}
	plain, err := s.aead.Open(data[n:n], data[:n], data[n:], associated)
	if err != nil {
		return nil, errForged
	}
	return plain, nil
}
