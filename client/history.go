package client

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	// The bytes that each of a history's tables may take.
	recentBytes = 1 << 20
	heldBytes   = 16 << 20
)

// A history is the events that a subscription has returned. A duplicate window cannot judge a
// released event, which comes days after its stream has ended and behind higher numbers.
//
// A full history forgets. So no flood can make it drop an event that is new. It lasts for one run;
// what earlier runs had of a log, the relay tells from their cursor.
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

// A streamKey is a hash, which saves room. It is too long for a publisher to find another's.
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

// open turns to a verified packet.
func (h *history) open(p *pla.Header, mark wire.Mark) {
	key := keyOf(p)
	h.mark, h.inRecent, h.inHeld = mark, h.recent.open(key), nil
	if mark.Held() || mark.Released() {
		h.inHeld = h.held.open(key)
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
