// Package pow is the proof of work that open enrolment asks of a stranger.
//
// A nonce solves a challenge if the SHA-256 hash of "weir/1 work\x00", the
// challenge, and the nonce as eight big-endian bytes starts with enough zero bits.
//
// It is part of weir's implementation, and its API may change in any release.
package pow

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"sync"
)

// MaxBits is the most work that [Solve] takes on, so that a relay cannot keep a
// client busy for ever.
const MaxBits = 32

const (
	label     = "weir/1 work\x00"
	nonceSize = 8
	batch     = 4096 // hashes between looks at the context
)

// Check reports whether nonce solves the challenge with at least that many zero bits.
func Check(challenge []byte, bits int, nonce uint64) bool {
	return newPuzzle(challenge).solvedBy(nonce, bits)
}

// Solve finds a nonce that [Check] accepts, in about 2^bits hashes spread over all
// cores. If ctx ends first, it returns ctx's error.
func Solve(ctx context.Context, challenge []byte, bits int) (nonce uint64, err error) {
	if bits < 0 || bits > MaxBits {
		return 0, fmt.Errorf("the relay asks for %d bits of proof of work, outside 0 to %d; ask its operator for an invite", bits, MaxBits)
	}
	search, stop := context.WithCancel(ctx)
	defer stop()
	workers := uint64(runtime.GOMAXPROCS(0))
	found := make(chan uint64, workers)
	var wg sync.WaitGroup
	for first := range workers {
		wg.Go(func() {
			if nonce, ok := newPuzzle(challenge).search(search, bits, first, workers); ok {
				found <- nonce
				stop()
			}
		})
	}
	wg.Wait()
	if len(found) == 0 {
		return 0, ctx.Err()
	}
	return <-found, nil
}

// A puzzle is the text that is hashed, with room for the nonce at its end.
type puzzle []byte

func newPuzzle(challenge []byte) puzzle {
	return slices.Concat([]byte(label), challenge, make([]byte, nonceSize))
}

func (p puzzle) search(ctx context.Context, bits int, nonce, stride uint64) (uint64, bool) {
	for ctx.Err() == nil {
		for range batch {
			if p.solvedBy(nonce, bits) {
				return nonce, true
			}
			nonce += stride
		}
	}
	return 0, false
}

func (p puzzle) solvedBy(nonce uint64, bits int) bool {
	binary.BigEndian.PutUint64(p[len(p)-nonceSize:], nonce)
	for _, b := range sha256.Sum256(p) {
		if bits <= 0 || b>>max(8-bits, 0) != 0 {
			break
		}
		bits -= 8
	}
	return bits <= 0
}
