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

// A batch is the packets that one write made durable. It names the stamp of the batch
// before it, so that a reader notices any that is missing, for whatever cause.
type batch struct {
	stamp, previous int64
	entries         []entry
}

// An entry is a packet with its admitted events, and its signer's credential.
type entry struct {
	chain  string
	packet []byte
	mark   wire.Mark
	heldAt int64 // a stamp, which events that are held and their release share; 0 if there is none
}

// hasHeldAt reports whether entries with a mark are written with that stamp.
func hasHeldAt(m wire.Mark) bool { return m.Held() || m.Released() }

func (e *entry) size() int { return len(e.chain) + len(e.packet) + 3*binary.MaxVarintLen32 + 1 + 8 }

// append writes each chain once. An entry has the chain's number, then the chain if it is new.
func (b *batch) append(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint64(append(dst, batchVersion), uint64(b.stamp))
	dst = binary.BigEndian.AppendUint64(dst, uint64(b.previous))
	numbers := map[string]int{}
	for _, e := range b.entries {
		n, known := numbers[e.chain]
		if !known {
			n = len(numbers)
			numbers[e.chain] = n
		}
		dst = binary.AppendUvarint(dst, uint64(n))
		if !known {
			dst = varint.AppendString(dst, e.chain)
		}
		dst = append(varint.AppendString(dst, e.packet), byte(e.mark))
		if hasHeldAt(e.mark) {
			dst = binary.BigEndian.AppendUint64(dst, uint64(e.heldAt))
		}
	}
	return dst
}

// parseBatch returns a batch that shares data.
func parseBatch(data []byte) (*batch, error) {
	if len(data) < batchHeader || data[0] < 1 || data[0] > batchVersion {
		return nil, errDamaged
	}
	b := &batch{stamp: int64(binary.BigEndian.Uint64(data[1:])), previous: int64(binary.BigEndian.Uint64(data[9:]))}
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
		e := entry{packet: packet}
		if ok && marked {
			rest, ok = e.cutMark(rest)
		}
		if !ok || n >= uint64(len(chains)) || len(b.entries) == maxEntries {
			return nil, errDamaged
		}
		e.chain = chains[n]
		b.entries = append(b.entries, e)
		data = rest
	}
	return b, nil
}

// cutMark reads what follows an entry's packet.
func (e *entry) cutMark(data []byte) (rest []byte, ok bool) {
	if len(data) == 0 {
		return nil, false
	}
	e.mark, rest = wire.Mark(data[0]), data[1:]
	switch {
	case !hasHeldAt(e.mark):
		return rest, true
	case len(rest) < 8:
		return nil, false
	default:
		e.heldAt = int64(binary.BigEndian.Uint64(rest))
		return rest[8:], true
	}
}
