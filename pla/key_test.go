package pla

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha512"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/oasisprotocol/curve25519-voi/curve"
	"github.com/oasisprotocol/curve25519-voi/curve/scalar"
)

func encodePoint(p *curve.EdwardsPoint) []byte {
	return new(curve.CompressedEdwardsY).SetEdwardsPoint(p)[:]
}

// abovePrime spells a small y as y + 2^255 - 19.
func abovePrime(y byte) []byte {
	return slices.Concat([]byte{0xed + y}, bytes.Repeat([]byte{0xff}, 30), []byte{0x7f})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// signWithNonce signs as testKey with a chosen nonce r and a chosen spelling of R.
func signWithNonce(r uint64, encodedR, message []byte) []byte {
	secret := sha512.Sum512(testKey.Seed())
	secret[0] &= 248
	secret[31] = secret[31]&127 | 64
	challenge := sha512.Sum512(slices.Concat(encodedR, testKey[ed25519.SeedSize:], message))
	s := scalar.New().Mul(must(scalar.NewFromBytesModOrderWide(challenge[:])), must(scalar.NewFromBytesModOrder(secret[:32])))
	return slices.Concat(encodedR, must(s.Add(s, scalar.NewFromUint64(r)).MarshalBinary()))
}

// The signatures on which implementations of Ed25519 tend to differ.
func signMixedOrderR(message []byte) []byte {
	return signWithNonce(1, encodePoint(curve.NewEdwardsPoint().Add(curve.ED25519_BASEPOINT_POINT, curve.EIGHT_TORSION[1])), message)
}

func signSmallOrderR(message []byte) []byte {
	return signWithNonce(0, encodePoint(curve.EIGHT_TORSION[1]), message)
}

func signNonCanonicalR(message []byte) []byte { return signWithNonce(0, abovePrime(1), message) }

func signUnreducedS(message []byte) []byte {
	order, _ := new(big.Int).SetString("1000000000000000000000000000000014def9dea2f79cd65812631a5cf5d3ed", 16)
	signature := ed25519.Sign(testKey, message)
	s := signature[32:]
	slices.Reverse(s)
	order.Add(order, new(big.Int).SetBytes(s)).FillBytes(s)
	slices.Reverse(s)
	return signature
}

func TestWeakKeysAreRefused(t *testing.T) {
	keys := [][]byte{nil, testKey[32:63], testKey[31:], append([]byte{2}, make([]byte, 31)...)} // no point has y = 2
	for _, point := range curve.EIGHT_TORSION {
		keys = append(keys, encodePoint(point))
	}
	for y := range byte(19) {
		keys = append(keys, abovePrime(y))
	}
	for _, key := range keys {
		if _, err := NewPublicKey(key); err == nil {
			t.Errorf("%x is accepted", key)
		}
		if len(key) == 32 {
			negated := slices.Concat(key[:31], []byte{key[31] ^ 0x80})
			if _, err := NewPublicKey(negated); err == nil {
				t.Errorf("%x is accepted", negated)
			}
		}
	}
	if _, err := NewPublicKey(append([]byte{3}, make([]byte, 31)...)); err != nil {
		t.Errorf("y = 3 is refused in its canonical spelling too: %v", err)
	}
}

func TestSignaturesAgreeWithTheStandardLibrary(t *testing.T) {
	rng := rand.NewChaCha8([32]byte{})
	for i := range 100 {
		key, message := keyOf(byte(i)), make([]byte, 5*i)
		_, _ = rng.Read(message)
		signature, public := sign(key, message), publicOf(t, key)
		if !bytes.Equal(signature, ed25519.Sign(key, message)) || !public.verify(message, signature) {
			t.Fatalf("key %d: the signature differs or fails", i)
		}
		if public.verify(append(message, 0), signature) {
			t.Fatalf("key %d: the signature serves another message", i)
		}
	}
}
