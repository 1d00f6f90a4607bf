package journal

import (
	"crypto/ed25519"
	"encoding/binary"
	"errors"

	"github.com/weir-relay/weir/internal/varint"
	"github.com/weir-relay/weir/relay/internal/store"
)

const (
	batchVersion = 1
	batchHeader  = 17
	// maxEntries is more than a batch has room for packets. An empty entry takes two bytes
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
}

func (e *entry) size() int { return len(e.chain) + len(e.packet) + 3*binary.MaxVarintLen32 }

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
		dst = varint.AppendString(dst, e.packet)
	}
	return dst
}

// parseBatch returns a batch that shares data.
func parseBatch(data []byte) (*batch, error) {
	if len(data) < batchHeader || data[0] != batchVersion {
		return nil, errDamaged
	}
	b := &batch{stamp: int64(binary.BigEndian.Uint64(data[1:])), previous: int64(binary.BigEndian.Uint64(data[9:]))}
	var chains []string
	for data = data[batchHeader:]; len(data) > 0; {
		n, rest, _ := varint.Cut(data)
		if n == uint64(len(chains)) {
			var chain []byte
			chain, rest, _ = varint.CutString(rest)
			chains = append(chains, string(chain))
		}
		packet, rest, ok := varint.CutString(rest)
		if !ok || n >= uint64(len(chains)) || len(b.entries) == maxEntries {
			return nil, errDamaged
		}
		b.entries = append(b.entries, entry{chains[n], packet})
		data = rest
	}
	return b, nil
}
