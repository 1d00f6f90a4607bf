package pow

import (
	"context"
	"crypto/sha256"
	"errors"
	"math/big"
	"strings"
	"testing"
)

func TestCheckCountsLeadingZeros(t *testing.T) {
	for nonce := range uint64(1 << 16) {
		sum := sha256.Sum256(append([]byte("weir/1 work\x00abc\x00\x00\x00\x00\x00\x00"), byte(nonce>>8), byte(nonce)))
		zeros := 256 - new(big.Int).SetBytes(sum[:]).BitLen()
		if !Check([]byte("abc"), zeros, nonce) || Check([]byte("abc"), zeros+1, nonce) || Check([]byte("abc"), 300, nonce) {
			t.Fatalf("nonce %d is not judged to have %d zero bits", nonce, zeros)
		}
	}
}

func TestSolve(t *testing.T) {
	for bits := range 18 {
		challenge := make([]byte, bits*5)
		if nonce, err := Solve(t.Context(), challenge, bits); err != nil || !Check(challenge, bits, nonce) {
			t.Errorf("%d bits: nonce %d, error %v", bits, nonce, err)
		}
	}
}

func TestSolveRefusesEndlessWork(t *testing.T) {
	for _, bits := range []int{-1, 33} {
		if _, err := Solve(t.Context(), nil, bits); err == nil || !strings.Contains(err.Error(), "0 to 32") {
			t.Errorf("%d bits: %v", bits, err)
		}
	}
}

func TestSolveStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Solve(ctx, nil, MaxBits); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
