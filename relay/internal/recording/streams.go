package recording

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
)

var errUndecided = wire.Defer(wire.Unavailable, 0, "the events came ahead of their turn, and not again")

type streamKey struct {
	party *party
	id    pla.StreamID
}

// A stream tells resends from new events, so that each event counts once, with the
// last answer that it got.
type stream struct {
	streamKey
	order  int
	expiry time.Time

	seen    uint64        // numbers below have been counted as events
	decided uint64        // and those below this as accepted or refused
	stop    *wire.Refusal // why the rest are not
	live    uint64        // as far as the relay itself decided
	stalled []byte        // the event there, if it was sent
}

// skipTo refuses for good the undecided events below a number, since they do not come again.
func (s *stream) skipTo(n uint64) {
	if n > s.decided {
		s.party.refuse(cmp.Or(s.stop, errUndecided), int(min(n, s.seen)-s.decided))
		s.decided, s.seen = n, max(s.seen, n)
	}
}

func (pb *playback) finishStreams(all bool) {
	var ended []*stream
	for key, s := range pb.streams {
		if all || pb.now.Sub(s.expiry) > pla.TransitTolerance {
			ended = append(ended, s)
			delete(pb.streams, key)
		}
	}
	slices.SortFunc(ended, func(a, b *stream) int { return a.order - b.order })
	for _, s := range ended {
		s.skipTo(s.seen)
		s.stalled = nil
	}
}

func (c *conn) stream(b *admission.Burst) *stream {
	pb, key := c.playback, streamKey{c.party, b.Stream}
	s := pb.streams[key]
	if s == nil {
		pb.opened++
		s = &stream{streamKey: key, order: pb.opened, seen: b.First, decided: b.First}
		pb.streams[key] = s
		// When the SDK starts a new stream, it numbers its waiting events anew.
		if old := c.stalled[b.Type]; old != nil && b.First == 0 && old.stalled != nil && bytes.Equal(old.stalled, b.Leaves[0].Data) {
			old.skipTo(old.live)
			s.seen, s.decided, s.stop = old.seen-old.live, old.decided-old.live, old.stop
			old.seen, old.stalled = old.decided, nil
		}
	}
	// No stream can live longer, whatever its packets claim.
	s.expiry = pb.now.Add(10 * time.Minute)
	return s
}

// noteLive follows the relay's own answer. It reports whether the packet was in its turn.
func (c *conn) noteLive(s *stream, b *admission.Burst, next uint64) bool {
	if !b.Resume && b.First > s.live && next <= b.First {
		return false
	}
	if next = min(max(next, b.First), b.First+uint64(len(b.Leaves))); next < s.live {
		return true
	}
	s.live, s.stalled = next, nil
	delete(c.stalled, b.Type)
	if i := int(next - b.First); i < len(b.Leaves) {
		if c.stalled == nil {
			c.stalled = map[string]*stream{}
		}
		s.stalled, c.stalled[b.Type] = bytes.Clone(b.Leaves[i].Data), s
	}
	return true
}

func (c *conn) playPacket(rec *record) error {
	b := &c.playback.burst
	if b.Parse(rec.Packet) != nil || c.cred == nil {
		return errDamaged
	}
	b.Resume = rec.Resume
	s := c.stream(b)
	inTurn := c.noteLive(s, b, rec.Next)
	if inTurn || b.First > s.seen {
		s.skipTo(b.First)
	}
	if end := b.First + uint64(len(b.Leaves)); end > s.seen {
		c.party.Events += int(end - s.seen)
		s.seen = end
	}
	switch r := rec.Rejected; {
	case r != nil && (r.Reason == wire.BadSignature || r.Reason == wire.Malformed):
		s.stop = r // a replay checks no signatures
	case s.decided >= b.First:
		b.Resume = inTurn
		c.send(s, b, rec)
	case c.peer != nil && c.welcomed:
		// Ahead of its turn it decides nothing, but it uses up credit and can show a flood.
		_, _ = c.offer(b, rec, 0)
	}
	return nil
}

// send offers the gate a packet's undecided events. One that the relay took whole kept
// to its credit there, so it does here; any other goes as it came.
func (c *conn) send(s *stream, b *admission.Burst, rec *record) {
	signed, leaves := b.Header, b.Leaves
	defer func() { b.Leaves = leaves }()
	for end := signed.First + uint64(len(leaves)); s.decided < end; {
		if s.stop = c.blocked(signed.Type); s.stop != nil || !c.welcomed {
			return
		}
		b.Header, b.Leaves = signed, leaves[s.decided-signed.First:]
		if rec.Next == end {
			b.Leaves = b.Leaves[:c.await(c.now(), b.Leaves)]
		}
		b.First, b.Count = s.decided, len(b.Leaves)
		if s.decided, s.stop = c.offer(b, rec, c.party.Events-int(s.seen-s.decided)+1); s.stop != nil {
			return
		}
	}
}

// offer is publish for a packet that may be late.
func (c *conn) offer(b *admission.Burst, rec *record, nth int) (next uint64, stop *wire.Refusal) {
	named := b.Credential
	if c.restate(&b.Header, c.now().Sub(rec.Time)); rec.Rejected != nil {
		b.Credential = named
	}
	if next, stop = c.publish(b, nth); c.peer == nil {
		c.end(stop)
	}
	return next, stop
}
