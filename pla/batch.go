package pla

import (
	"sync"

	voi "github.com/oasisprotocol/curve25519-voi/primitives/ed25519"
)

var verifiers = sync.Pool{New: func() any { return voi.NewBatchVerifier() }}

// A Batch verifies several packets together, at down to half the cost each, and
// with the same results as [Packet.Verify]. The zero Batch is empty. It is not safe
// for concurrent use.
type Batch struct {
	added   int
	pending []pendingSignature // of the packets whose leaves are right
}

type pendingSignature struct {
	position          int
	key               *PublicKey
	header, signature []byte
}

// Add checks p's leaves and keeps its signature for later. p may then be used for
// another packet, but the bytes that it was parsed from must not change.
func (b *Batch) Add(p *Packet, key *PublicKey) {
	if key.raw == p.Signer && p.leavesMatchRoot() {
		b.pending = append(b.pending, pendingSignature{b.added, key, p.header, p.signature})
	}
	b.added++
}

// Verify appends each packet's result, in the order added, and empties the batch.
func (b *Batch) Verify(results []error) []error {
	first := len(results)
	for range b.added {
		results = append(results, ErrSignature)
	}
	var buf [maxMessage]byte
	if len(b.pending) == 1 {
		if s := b.pending[0]; s.key.verify(appendMessage(buf[:0], s.header), s.signature) {
			results[first+s.position] = nil
		}
	} else if len(b.pending) > 1 {
		verifier := verifiers.Get().(*voi.BatchVerifier).Reset()
		defer verifiers.Put(verifier)
		for _, s := range b.pending {
			verifier.AddExpandedWithOptions(s.key.expanded, appendMessage(buf[:0], s.header), s.signature, rule)
		}
		_, valid := verifier.Verify(nil) // on a failure, it checks each alone
		for i, s := range b.pending {
			if valid[i] {
				results[first+s.position] = nil
			}
		}
	}
	clear(b.pending)
	b.added, b.pending = 0, b.pending[:0]
	return results
}
