package client

import (
	"crypto/sha256"
	"encoding/binary"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	// The bytes that each of a history's tables may take.
	recentBytes = 1 << 20
	heldBytes   = 16 << 20
	// repeatWithin is how far along a log a release is expected again, after a crash of its relay.
	repeatWithin = time.Hour
)

// A history is the events that a subscription has returned. A duplicate window cannot judge a
// released event, which comes days after its stream has ended and behind higher numbers.
//
// A full history forgets. So no flood can make it drop an event that is new.
type history struct {
	recent spanTable // all but the held events
	// held has the held and released events, which an honest relay may send again. They have a
	// table of their own, so that other traffic does not push them out.
	held spanTable
	gaps int // so far

	// These are about the packet that is being read.
	mark             wire.Mark
	inRecent, inHeld *streamSpans // the second is nil for a packet that is neither held nor released
}

func newHistory() history {
	return history{recent: spanTable{limit: recentBytes}, held: spanTable{limit: heldBytes}}
}

// A streamKey is too long for a publisher to find a stream with the key of another's.
type streamKey [16]byte

// keyOf includes the expiry, since a signer may use a stream's id again once that has passed.
func keyOf(h *pla.Header) streamKey {
	var b [32 + 16 + 8]byte
	copy(b[:], h.Signer[:])
	copy(b[32:], h.Stream[:])
	binary.BigEndian.PutUint64(b[48:], uint64(h.Expiry.UnixNano()))
	sum := sha256.Sum256(b[:])
	return streamKey(sum[:])
}

// open turns to a verified packet, which has a position if it is from a log.
func (h *history) open(p *pla.Header, mark wire.Mark, at *wire.Position) {
	key := keyOf(p)
	h.mark, h.inRecent, h.inHeld = mark, h.recent.open(key), nil
	if !mark.Held() && !mark.Released() {
		return
	}
	h.inHeld = h.held.open(key)
	if at != nil {
		life := repeatWithin
		if mark.Held() {
			life += wire.MaxHold
		}
		h.inHeld.until = max(h.inHeld.until, time.Unix(0, at.Stamp).Add(life).Unix())
	}
}

// has reports whether an event of the packet has been returned before.
func (h *history) has(seq uint64) bool {
	return h.inRecent.has(seq) || h.mark.Released() && h.inHeld.has(seq)
}

// add notes that an event of the packet is returned.
func (h *history) add(seq uint64) {
	one := span{seq, seq + 1}
	if h.mark.Held() {
		h.addHeld(one)
		return
	}
	h.recent.add(h.inRecent, one)
	if h.mark.Released() {
		h.held.add(h.inHeld, one)
	}
}

// addHeld joins an event to the stream's last held one, unless there has been a gap since. Only
// a subscription that takes everything gets here, so what lies between was returned or does not match.
func (h *history) addHeld(one span) {
	s := h.inHeld
	if s.heldTo > 0 && s.gaps == h.gaps {
		one.from = min(one.from, s.heldTo)
	}
	s.heldTo, s.gaps = one.to, h.gaps
	h.held.add(s, one)
}

// save returns what the next subscription from a cursor must know: up to most spans of
// held and released events, the latest first.
func (h *history) save(cursor *wire.Cursor, most int) (saved []byte) {
	var reached int64 // in every log
	for i, p := range cursor.Positions {
		if seconds := time.Unix(0, p.Stamp).Unix(); i == 0 || seconds < reached {
			reached = seconds
		}
	}
	for s := range h.held.latest {
		if s.until < reached && s != h.inHeld { // which add may yet use
			h.held.remove(s)
			continue
		}
		for _, one := range s.spans[max(0, len(s.spans)-most):] {
			saved = append(saved, s.key[:]...)
			saved = binary.AppendUvarint(saved, uint64(s.until))
			saved = binary.AppendUvarint(saved, one.from)
			saved = binary.AppendUvarint(saved, one.to-one.from)
		}
		if most -= len(s.spans); most <= 0 {
			break
		}
	}
	return saved
}

// load takes in what save returned, as far as it can be read.
func (h *history) load(saved []byte) {
	if len(saved) < len(streamKey{}) {
		return
	}
	key, rest := streamKey(saved), saved[len(streamKey{}):]
	var numbers [3]uint64
	for i := range numbers {
		var size int
		if numbers[i], size = binary.Uvarint(rest); size <= 0 {
			return
		}
		rest = rest[size:]
	}
	h.load(rest) // the older ones first
	s := h.held.open(key)
	s.until = int64(numbers[0])
	h.held.add(s, span{numbers[1], numbers[1] + numbers[2]})
}
