package eventset

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"

	"github.com/weir-relay/weir/pla"
)

// An ID names one event, in whichever packet and log it comes: its stream's [Key], and its number.
type ID [32]byte

// IDOf returns the id of a packet's leaf.
func IDOf(p *pla.Packet, leaf int) ID {
	return KeyOf(&p.Header).ID(p.First + uint64(p.Leaves[leaf].Index))
}

// ID returns the id of an event of the stream.
func (k Key) ID(seq uint64) (id ID) {
	copy(id[:], k.digest[:])
	binary.BigEndian.PutUint64(id[16:], uint64(k.expiry))
	binary.BigEndian.PutUint64(id[24:], seq)
	return id
}

// Short returns 32 hex digits that stand for the id where people see it.
func (id ID) Short() string {
	sum := sha256.Sum256(id[:])
	return hex.EncodeToString(sum[:16])
}

func (id ID) key() Key { return Key{[16]byte(id[:]), int64(binary.BigEndian.Uint64(id[16:]))} }

// seq is below 2⁶³, as every signed one is.
func (id ID) seq() uint64 { return binary.BigEndian.Uint64(id[24:]) &^ (1 << 63) }

// Has reports whether an event has been added, and not forgotten.
func (s *Set) Has(id ID) bool { return s.FindKey(id.key()).Has(id.seq()) }

// Add adds an event.
func (s *Set) Add(id ID) { s.OpenKey(id.key()).Add(id.seq()) }
