package pla

import (
	"crypto/ed25519"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/weir-relay/weir/internal/varint"
)

const (
	// MaxLeaves is the most leaves under one signature.
	MaxLeaves = 1024
	// MaxSize is the most bytes in a packet, not counting its proof.
	MaxSize = 512 << 10

	saltSize = 16
)

// Errors from reading and checking a packet.
var (
	ErrMalformed = errors.New("malformed packet")
	ErrTooLarge  = errors.New("the packet is larger than 512 KiB; put fewer events in it")
	ErrSignature = errors.New("the packet's signature does not match its contents; it was altered, or signed with another key")

	errTruncated = fmt.Errorf("%w: it is cut short, or a length in it is wrong", ErrMalformed)
)

// A Leaf is one event, or the body of a packet that carries state.
type Leaf struct {
	Index int // its sequence number is the header's First plus Index
	Data  []byte

	salted []byte // salt, then Data
}

// A Packet is a signed header with some or all of its leaves. The zero Packet
// is ready for [Packet.Parse]; reusing one spares allocations. It is not safe
// for concurrent use.
type Packet struct {
	Header
	Leaves []Leaf // in ascending order of Index

	raw       []byte
	header    []byte
	signature []byte
	proof     []byte
	tree      tree
}

// Parse reads raw, which p then shares. Nothing in p can be trusted before
// [Packet.Verify] succeeds.
func (p *Packet) Parse(raw []byte) error {
	n, err := p.parse(raw)
	if err != nil {
		return err
	}
	if len(raw) < n+ed25519.SignatureSize+2 {
		return errTruncated
	}
	p.raw, p.header, p.signature = raw, raw[:n], raw[n:][:ed25519.SignatureSize]
	rest := raw[n+ed25519.SignatureSize:]
	if p.proof, err = p.parseLeaves(rest[2:], int(binary.BigEndian.Uint16(rest))); err != nil {
		return err
	}
	if len(raw)-len(p.proof) > MaxSize {
		return ErrTooLarge
	}
	return nil
}

func (p *Packet) parseLeaves(b []byte, n int) (rest []byte, err error) {
	if n < 1 || n > p.Count {
		return nil, fmt.Errorf("%w: it carries %d of %d leaves", ErrMalformed, n, p.Count)
	}
	p.Leaves = p.Leaves[:0]
	for next := 0; len(p.Leaves) < n; {
		var skip, size uint64
		skip, b, _ = varint.Cut(b)
		size, b, _ = varint.Cut(b) // a failure leaves no room for the salt
		if len(b) < saltSize || size > uint64(len(b)-saltSize) || skip >= uint64(p.Count-next) {
			return nil, errTruncated
		}
		salted := b[: saltSize+size : saltSize+size]
		p.Leaves = append(p.Leaves, Leaf{Index: next + int(skip), Data: salted[saltSize:], salted: salted})
		next, b = next+int(skip)+1, b[len(salted):]
	}
	return b, nil
}

// Peek returns the credential hash that an unverified packet names and how many
// leaves it claims to carry, without reading the rest.
func Peek(raw []byte) (credential [32]byte, leaves int, err error) {
	if len(raw) < atType {
		return credential, 0, errTruncated
	}
	at := atType + int(raw[atTypeLength]) + ed25519.SignatureSize
	if len(raw) < at+2 {
		return credential, 0, errTruncated
	}
	return [32]byte(raw[atCredential:]), int(binary.BigEndian.Uint16(raw[at:])), nil
}

// Bytes returns the encoded packet.
func (p *Packet) Bytes() []byte { return p.raw }

// Verify checks that key signed the header and that the leaves lie under its root.
func (p *Packet) Verify(key *PublicKey) error {
	var buf [maxMessage]byte
	if key.raw != p.Signer || !p.leavesMatchRoot() || !key.verify(appendMessage(buf[:0], p.header), p.signature) {
		return ErrSignature
	}
	return nil
}

// VerifyLeaves is [Packet.Verify] for a packet whose [Packet.SignedHeader] has been verified before.
func (p *Packet) VerifyLeaves() error {
	if !p.leavesMatchRoot() {
		return ErrSignature
	}
	return nil
}

// SignedHeader returns the start of [Packet.Bytes]: the header and its signature.
// It shows how much was signed and when, but nothing of the leaves.
func (p *Packet) SignedHeader() []byte {
	n := len(p.header) + len(p.signature)
	return p.raw[:n:n]
}

// VerifyHeader reads what [Packet.SignedHeader] returned, if key signed it.
func VerifyHeader(signed []byte, key *PublicKey) (Header, error) {
	var h Header
	var buf [maxMessage]byte
	switch n, err := h.parse(signed); {
	case err != nil:
		return Header{}, err
	case len(signed) != n+ed25519.SignatureSize:
		return Header{}, errTruncated
	case key.raw != h.Signer || !key.verify(appendMessage(buf[:0], signed[:n]), signed[n:]):
		return Header{}, ErrSignature
	default:
		return h, nil
	}
}

func (p *Packet) leavesMatchRoot() bool {
	p.tree.reset(p.Count)
	for i := range p.Leaves {
		p.tree.setLeaf(p.Leaves[i].Index, p.Leaves[i].salted)
	}
	root, ok := p.tree.root(p.proof)
	return ok && root == hash(p.header[atRoot:])
}

// AppendSubset appends a packet that has only some of p's leaves and verifies
// alone. keep holds at least one position in p.Leaves, in ascending order, and
// p must have been verified.
func (p *Packet) AppendSubset(dst []byte, keep []int) []byte {
	if len(keep) == len(p.Leaves) {
		return append(dst, p.raw...)
	}
	dst = append(append(dst, p.header...), p.signature...)
	dst = binary.BigEndian.AppendUint16(dst, uint16(len(keep)))
	var indexes [MaxLeaves]uint16
	next := 0
	for n, i := range keep {
		leaf := &p.Leaves[i]
		dst = binary.AppendUvarint(dst, uint64(leaf.Index-next))
		dst = append(binary.AppendUvarint(dst, uint64(len(leaf.Data))), leaf.salted...)
		indexes[n] = uint16(leaf.Index)
		next = leaf.Index + 1
	}
	return p.tree.appendProof(dst, indexes[:len(keep)])
}

// Cut returns a packet that has only some leaves of one which was verified before, or nil if that is damaged.
// keep is as for [Packet.AppendSubset].
func Cut(raw []byte, keep []int) []byte {
	var p Packet
	if p.Parse(raw) != nil || len(keep) < len(p.Leaves) && !p.leavesMatchRoot() {
		return nil
	}
	return p.AppendSubset(nil, keep)
}

// Clone returns a verified packet that outlasts the reuse of p, and shares only the bytes that
// p was parsed from. Several goroutines may cut subsets from it at once.
func (p *Packet) Clone() Packet {
	clone := *p
	clone.Leaves, clone.tree = slices.Clone(p.Leaves), tree{width: p.tree.width, nodes: slices.Clone(p.tree.nodes)}
	return clone
}
