package pla

import (
	"crypto/ed25519"
	crand "crypto/rand"
	"encoding/binary"
	"math/rand/v2"
)

// A Signer makes packets under one key. It is not safe for concurrent use.
type Signer struct {
	key   ed25519.PrivateKey
	salts *rand.ChaCha8
	tree  tree
}

// NewSigner returns a Signer for key.
func NewSigner(key ed25519.PrivateKey) *Signer {
	var seed [32]byte
	crand.Read(seed[:])
	return &Signer{key: key, salts: rand.NewChaCha8(seed)}
}

// Sign appends to dst a packet with the given leaves. It fills in the header's
// Signer and Count.
func (s *Signer) Sign(dst []byte, h Header, leaves [][]byte) ([]byte, error) {
	h.Signer, h.Count = [32]byte(s.key[ed25519.SeedSize:]), len(leaves)
	if err := h.check(); err != nil {
		return dst, err
	}
	start := len(dst)
	dst = h.append(dst)
	end := len(dst)
	dst = append(dst, make([]byte, ed25519.SignatureSize)...)
	dst = binary.BigEndian.AppendUint16(dst, uint16(len(leaves)))
	s.tree.reset(len(leaves))
	for i, data := range leaves {
		dst = binary.AppendUvarint(append(dst, 0), uint64(len(data)))
		salt := len(dst)
		// Without a salt, a proof would let its reader test guesses at withheld leaves.
		dst = binary.LittleEndian.AppendUint64(dst, s.salts.Uint64())
		dst = binary.LittleEndian.AppendUint64(dst, s.salts.Uint64())
		dst = append(dst, data...)
		s.tree.setLeaf(i, dst[salt:])
	}
	root, _ := s.tree.root(nil)
	if len(dst)-start > MaxSize {
		return dst[:start], ErrTooLarge
	}
	copy(dst[start+atRoot:], root[:])
	var buf [maxMessage]byte
	copy(dst[end:], sign(s.key, appendMessage(buf[:0], dst[start:end])))
	return dst, nil
}
