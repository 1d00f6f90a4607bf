package pla

import (
	"crypto/ed25519"
	"errors"

	"github.com/oasisprotocol/curve25519-voi/curve"
	voi "github.com/oasisprotocol/curve25519-voi/primitives/ed25519"

	"github.com/weir-relay/weir/internal/lru"
)

// rule is the one way in which signatures are checked, alone or in a batch:
// cofactored, with canonical encodings and no small-order key. Were there two
// rules, a publisher could get one relay to forward what the next one rejects.
var rule = &voi.Options{Verify: &voi.VerifyOptions{AllowSmallOrderR: true}}

var errWeakKey = errors.New("not a usable Ed25519 public key; make a new key")

// A PublicKey is a signer's key, expanded (to about 1.5 KB) for quick checks.
type PublicKey struct {
	raw      [ed25519.PublicKeySize]byte
	expanded *voi.ExpandedPublicKey
}

// NewPublicKey expands key. It refuses keys that are not canonical or have a
// small order, for which anyone can make signatures.
func NewPublicKey(key ed25519.PublicKey) (*PublicKey, error) {
	var compressed curve.CompressedEdwardsY
	if _, err := compressed.SetBytes(key); err != nil || !compressed.IsCanonicalVartime() {
		return nil, errWeakKey
	}
	var point curve.EdwardsPoint
	if _, err := point.SetCompressedY(&compressed); err != nil || point.IsSmallOrder() {
		return nil, errWeakKey
	}
	expanded, err := voi.NewExpandedPublicKey(voi.PublicKey(key))
	if err != nil {
		return nil, errWeakKey
	}
	return &PublicKey{raw: compressed, expanded: expanded}, nil
}

// keptKeys bounds a [Keys] to about 1.5 MB.
const keptKeys = 1024

// Keys keeps the keys of the latest signers expanded. It is safe for concurrent use.
type Keys struct {
	kept lru.Shared[[ed25519.PublicKeySize]byte, *PublicKey]
}

// NewKeys returns an empty Keys.
func NewKeys() Keys { return Keys{lru.NewShared[[ed25519.PublicKeySize]byte, *PublicKey](keptKeys)} }

// Of takes the key of a verified credential, which [NewPublicKey] is known to accept.
func (ks Keys) Of(sound ed25519.PublicKey) *PublicKey {
	raw := [ed25519.PublicKeySize]byte(sound)
	key, ok := ks.kept.Get(raw)
	if !ok {
		key, _ = NewPublicKey(sound)
		ks.kept.Add(raw, key)
	}
	return key
}

func (k *PublicKey) verify(message, signature []byte) bool {
	return voi.VerifyExpandedWithOptions(k.expanded, message, signature, rule)
}

func sign(key ed25519.PrivateKey, message []byte) []byte {
	return voi.Sign(voi.PrivateKey(key), message)
}
