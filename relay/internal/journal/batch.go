package journal

import (
	"crypto/ed25519"
	"encoding/binary"
	"errors"

	"github.com/weir-relay/weir/internal/varint"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/store"
)

const (
	// batchVersion is what is written. The entries of version 1 have no marks.
	batchVersion = 2
	batchHeader  = 17
	// maxEntries is more than a batch has room for packets. An empty entry takes three bytes
	// of a page, and twenty times that once it is read.
	maxEntries = store.MaxEntry / ed25519.SignatureSize
)

var errDamaged = errors.New("a stored batch cannot be read")

// A Batch is the packets that one write made durable. It names the stamp of the batch
// before it, so that a reader notices any that is missing, for whatever cause.
type Batch struct {
	Stamp, Previous int64
	Entries         []Entry
}

// An Entry is a packet with its admitted events, and its signer's credential.
type Entry struct {
	Chain  string
	Packet []byte
	Mark   wire.Mark
	HeldAt int64 // a stamp, which events that are held and their release share; 0 if there is none
}

// hasHeldAt reports whether entries with a mark are written with that stamp.
func hasHeldAt(m wire.Mark) bool { return m.Held() || m.Released() }

func (e *Entry) size() int { return len(e.Chain) + len(e.Packet) + 3*binary.MaxVarintLen32 + 1 + 8 }

// Append writes each chain once. An entry has the chain's number, then the chain if it is new.
func (b *Batch) Append(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint64(append(dst, batchVersion), uint64(b.Stamp))
	dst = binary.BigEndian.AppendUint64(dst, uint64(b.Previous))
	numbers := map[string]int{}
	for _, e := range b.Entries {
		n, known := numbers[e.Chain]
		if !known {
			n = len(numbers)
			numbers[e.Chain] = n
		}
		dst = binary.AppendUvarint(dst, uint64(n))
		if !known {
			dst = varint.AppendString(dst, e.Chain)
		}
		dst = append(varint.AppendString(dst, e.Packet), byte(e.Mark))
		if hasHeldAt(e.Mark) {
			dst = binary.BigEndian.AppendUint64(dst, uint64(e.HeldAt))
		}
	}
	return dst
}

// stampOf returns the stamp of a batch, or 0 if data is too short for one.
func stampOf(data []byte) int64 {
	if len(data) < batchHeader {
		return 0
	}
	return int64(binary.BigEndian.Uint64(data[1:]))
}

// ParseBatch returns a batch that shares data.
func ParseBatch(data []byte) (*Batch, error) {
	if len(data) < batchHeader || data[0] < 1 || data[0] > batchVersion {
		return nil, errDamaged
	}
	b := &Batch{Stamp: int64(binary.BigEndian.Uint64(data[1:])), Previous: int64(binary.BigEndian.Uint64(data[9:]))}
	marked := data[0] > 1
	var chains []string
	for data = data[batchHeader:]; len(data) > 0; {
		n, rest, _ := varint.Cut(data)
		if n == uint64(len(chains)) {
			var chain []byte
			chain, rest, _ = varint.CutString(rest)
			chains = append(chains, string(chain))
		}
		packet, rest, ok := varint.CutString(rest)
		e := Entry{Packet: packet}
		if ok && marked {
			rest, ok = e.cutMark(rest)
		}
		if !ok || n >= uint64(len(chains)) || len(b.Entries) == maxEntries {
			return nil, errDamaged
		}
		e.Chain = chains[n]
		b.Entries = append(b.Entries, e)
		data = rest
	}
	return b, nil
}

// cutMark reads what follows an entry's packet.
func (e *Entry) cutMark(data []byte) (rest []byte, ok bool) {
	if len(data) == 0 {
		return nil, false
	}
	e.Mark, rest = wire.Mark(data[0]), data[1:]
	switch {
	case !hasHeldAt(e.Mark):
		return rest, true
	case len(rest) < 8:
		return nil, false
	default:
		e.HeldAt = int64(binary.BigEndian.Uint64(rest))
		return rest[8:], true
	}
}
