package identity

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base32"
	"fmt"

	"github.com/weir-relay/weir/pla"
)

// An ID names a party: it is the SHA-256 hash of its public key.
type ID [sha256.Size]byte

// idLength is short enough for one DNS label, so that ids can be blocklisted.
const idLength = 52

var idEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// IDOf returns the id of the party that holds key.
func IDOf(key ed25519.PublicKey) ID { return sha256.Sum256(key) }

// ParseID reads an id as [ID.String] writes it, and in no other spelling.
func ParseID(text string) (ID, error) {
	raw, err := idEncoding.DecodeString(text)
	if err != nil || len(raw) != len(ID{}) || ID(raw).String() != text {
		return ID{}, fmt.Errorf("%.64q is not an id; use the %d lower-case letters and digits that `weir id` prints", text, idLength)
	}
	return ID(raw), nil
}

// String returns the id as 52 characters of lower-case, unpadded base32.
func (id ID) String() string { return idEncoding.EncodeToString(id[:]) }

// MarshalText returns the text of [ID.String].
func (id ID) MarshalText() ([]byte, error) { return idEncoding.AppendEncode(nil, id[:]), nil }

// UnmarshalText sets id to the result of [ParseID].
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseID(string(text))
	return err
}

// checkKey refuses keys for which anyone can sign, by the rule of packets.
func checkKey(key ed25519.PublicKey) error {
	_, err := pla.NewPublicKey(key)
	return err
}

// publicOf is key.Public, with an error where that would panic.
func publicOf(key ed25519.PrivateKey) (ed25519.PublicKey, error) {
	if len(key) != ed25519.PrivateKeySize {
		return nil, fmt.Errorf("the private key has %d bytes; use one from ed25519.GenerateKey or DecryptKey", len(key))
	}
	return key.Public().(ed25519.PublicKey), nil
}
