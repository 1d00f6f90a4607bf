package journal

import (
	"crypto/ed25519"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/weir-relay/weir/internal/varint"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/store"
)

// A batch's first byte is its form. The package comment has the layouts.
const (
	formUnmarked = 1 // is only read
	formWhole    = 2 // needs nothing beside it
	formStored   = 3 // may refer to the log's chains
	formChains   = 4 // is no batch, but an entry of those chains
)

const (
	batchHeader = 17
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

	// These are only in the stored form.
	sinceSummary uint64 // how many batches back the log's last whole summary starts, or 0
	summary      []byte // a part of one
}

// StampOf returns a stamp for the entry at a place, which orders it among those of all batches.
func (b *Batch) StampOf(place int) int64 { return b.Stamp + int64(place) }

// An Entry is a packet with its admitted events, and its signer's credential. If that is lost,
// Chain is empty, and the packet cannot be parsed.
type Entry struct {
	Chain  string
	Packet []byte
	Mark   wire.Mark
	HeldAt int64 // a stamp, which events that are held and their release share; 0 if there is none
	// Copied is set in a copy of current values that were stored before, and is the stamp that they had there.
	Copied int64
}

// copyFlag is no mark, since no event is both held and released.
const copyFlag = 0xff

// hasHeldAt reports whether entries with a mark are written with that stamp.
func hasHeldAt(m wire.Mark) bool { return m.Held() || m.Released() }

func (e *Entry) size() int { return len(e.Chain) + len(e.Packet) + 3*binary.MaxVarintLen32 + 2*(1+8) }

// Append writes the form that needs nothing beside it.
func (b *Batch) Append(dst []byte) []byte {
	return b.appendEntries(appendHeader(dst, formWhole, b.Stamp, b.Previous), make([]place, len(b.Entries)))
}

// appendStored takes the place of each entry's sender, which is zero if it has none.
func (b *Batch) appendStored(dst []byte, places []place) []byte {
	dst = binary.AppendUvarint(appendHeader(dst, formStored, b.Stamp, b.Previous), b.sinceSummary)
	return b.appendEntries(varint.AppendString(dst, b.summary), places)
}

func appendHeader(dst []byte, form byte, stamp, other int64) []byte {
	dst = binary.BigEndian.AppendUint64(append(dst, form), uint64(stamp))
	return binary.BigEndian.AppendUint64(dst, uint64(other))
}

// appendEntries writes each sender once. An entry has the sender's number, then the sender if it is new.
func (b *Batch) appendEntries(dst []byte, places []place) []byte {
	type source struct {
		chain string
		at    place
	}
	numbers := map[source]int{}
	for i, e := range b.Entries {
		from := source{chain: e.Chain}
		if places[i] != (place{}) {
			from, e.Packet = source{at: places[i]}, e.Packet[pla.SenderSize:]
		}
		n, known := numbers[from]
		if !known {
			n = len(numbers)
			numbers[from] = n
		}
		dst = binary.AppendUvarint(dst, uint64(n))
		if !known {
			dst = from.at.append(varint.AppendString(dst, from.chain))
		}
		dst = varint.AppendString(dst, e.Packet)
		if e.Copied != 0 {
			dst = binary.BigEndian.AppendUint64(append(dst, copyFlag), uint64(e.Copied))
		}
		dst = append(dst, byte(e.Mark))
		if hasHeldAt(e.Mark) {
			dst = binary.BigEndian.AppendUint64(dst, uint64(e.HeldAt))
		}
	}
	return dst
}

// stampOf returns the stamp that follows the form, or 0 if data is too short.
func stampOf(data []byte) int64 {
	if len(data) < batchHeader {
		return 0
	}
	return int64(binary.BigEndian.Uint64(data[1:]))
}

// secondStampOf is for data that has a stamp.
func secondStampOf(data []byte) int64 { return int64(binary.BigEndian.Uint64(data[9:])) }

// ParseBatch reads what [Batch.Append] wrote. The batch shares data.
func ParseBatch(data []byte) (*Batch, error) {
	if len(data) > 0 && data[0] == formStored {
		return nil, errDamaged
	}
	return parseBatch(data, nil)
}

// parseBatch reads any form. It passes on the errors of find.
func parseBatch(data []byte, find func(place) (sender, error)) (*Batch, error) {
	if len(data) < batchHeader || data[0] < formUnmarked || data[0] > formStored {
		return nil, errDamaged
	}
	form, b := data[0], &Batch{Stamp: stampOf(data), Previous: secondStampOf(data)}
	data = data[batchHeader:]
	if form == formStored {
		var ok bool
		b.sinceSummary, data, _ = varint.Cut(data)
		if b.summary, data, ok = varint.CutString(data); !ok {
			return nil, errDamaged
		}
	}
	var senders []sender
	for len(data) > 0 {
		n, rest, _ := varint.Cut(data)
		if n == uint64(len(senders)) {
			from, after, err := cutSender(rest, form, find)
			if err != nil {
				return nil, err
			}
			senders, rest = append(senders, from), after
		}
		packet, rest, ok := varint.CutString(rest)
		e := Entry{Packet: packet}
		if ok && form != formUnmarked {
			rest, ok = e.cutMark(rest)
		}
		if !ok || n >= uint64(len(senders)) || len(b.Entries) == maxEntries {
			return nil, errDamaged
		}
		if e.Chain = senders[n].chain; senders[n].start != nil {
			e.Packet = slices.Concat(senders[n].start, packet)
		}
		b.Entries = append(b.Entries, e)
		data = rest
	}
	return b, nil
}

func cutSender(data []byte, form byte, find func(place) (sender, error)) (_ sender, rest []byte, _ error) {
	chain, rest, _ := varint.CutString(data)
	if len(chain) > 0 || form != formStored {
		return sender{chain: string(chain)}, rest, nil
	}
	at, rest, ok := cutPlace(rest)
	if !ok {
		return sender{}, nil, errDamaged
	}
	from, err := find(at)
	return from, rest, err
}

// cutMark reads what follows an entry's packet.
func (e *Entry) cutMark(data []byte) (rest []byte, ok bool) {
	if len(data) > 8 && data[0] == copyFlag {
		e.Copied, data = int64(binary.BigEndian.Uint64(data[1:])), data[9:]
	}
	if len(data) == 0 || data[0] == copyFlag {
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
