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
	client *client
	id     pla.StreamID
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
		s.client.refuse(cmp.Or(s.stop, errUndecided), int(min(n, s.seen)-s.decided))
		s.decided, s.seen = n, max(s.seen, n)
	}
}

func (rr *recordingReplay) finishStreams(all bool) {
	var ended []*stream
	for key, s := range rr.streams {
		if all || rr.now.Sub(s.expiry) > pla.TransitTolerance {
			ended = append(ended, s)
			delete(rr.streams, key)
		}
	}
	slices.SortFunc(ended, func(a, b *stream) int { return a.order - b.order })
	for _, s := range ended {
		s.skipTo(s.seen)
		s.stalled = nil
	}
}

func (c *recordedConn) stream(b *admission.Burst) *stream {
	rr, key := c.recordingReplay, streamKey{c.client, b.Stream}
	s := rr.streams[key]
	if s == nil {
		rr.opened++
		s = &stream{streamKey: key, order: rr.opened, seen: b.First, decided: b.First}
		rr.streams[key] = s
		// When the SDK starts a new stream, it numbers its waiting events anew.
		if old := c.stalled[b.Type]; old != nil && b.First == 0 && old.stalled != nil && bytes.Equal(old.stalled, b.Leaves[0].Data) {
			old.skipTo(old.live)
			s.seen, s.decided, s.stop = old.seen-old.live, old.decided-old.live, old.stop
			old.seen, old.stalled = old.decided, nil
		}
	}
	// No stream can live longer, whatever its packets claim.
	s.expiry = rr.now.Add(10 * time.Minute)
	return s
}

// noteLive follows the relay's own answer. It reports whether the packet came in order.
func (c *recordedConn) noteLive(s *stream, b *admission.Burst, next uint64) bool {
	if !b.Resume && b.First > s.live && next <= b.First {
		return false
	}
	next = min(max(next, b.First), b.First+uint64(len(b.Leaves)))
	if next < s.live {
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

func (c *recordedConn) playPacket(rec *record) error {
	b := &c.recordingReplay.burst
	if b.Parse(rec.Packet) != nil || c.cred == nil {
		return errDamaged
	}
	b.Resume, b.Atomic = rec.Resume, rec.Atomic
	s := c.stream(b)
	inOrder := c.noteLive(s, b, rec.Next)
	if inOrder || b.First > s.seen {
		s.skipTo(b.First)
	}
	if end := b.First + uint64(len(b.Leaves)); end > s.seen {
		c.client.Events += int(end - s.seen)
		s.seen = end
	}
	switch r := rec.Rejected; {
	case r != nil && (r.Reason == wire.BadSignature || r.Reason == wire.Malformed):
		s.stop = r // a replay checks no signatures
	case s.decided >= b.First:
		b.Resume = inOrder
		c.send(s, b, rec)
	case c.peer != nil && c.welcomed:
		// Out of order it decides nothing, but it uses up credit and can show a flood.
		_, _ = c.offer(b, rec, 0)
	}
	return nil
}

// send offers the gate a packet's undecided events. One that the relay took whole kept
// to its credit there, so it does here; any other goes as it came.
func (c *recordedConn) send(s *stream, b *admission.Burst, rec *record) {
	signed, leaves := b.Header, b.Leaves
	defer func() { b.Leaves = leaves }()
	for end := signed.First + uint64(len(leaves)); s.decided < end; {
		s.stop = c.blocked(signed.Type)
		if s.stop != nil || !c.welcomed {
			return
		}
		b.Header, b.Leaves = signed, leaves[s.decided-signed.First:]
		if rec.Next == end {
			inCredit := c.await(c.now(), b.Leaves)
			if !b.Atomic {
				b.Leaves = b.Leaves[:inCredit]
			}
		}
		b.First, b.Count = s.decided, len(b.Leaves)
		s.decided, s.stop = c.offer(b, rec, c.client.Events-int(s.seen-s.decided)+1)
		if s.stop != nil {
			return
		}
	}
}

// offer is publish for a packet that may be late.
func (c *recordedConn) offer(b *admission.Burst, rec *record, nth int) (next uint64, stop *wire.Refusal) {
	named := b.Credential
	c.shiftHeader(&b.Header, c.now().Sub(rec.Time))
	if rec.Rejected != nil {
		b.Credential = named
	}
	next, stop = c.publish(b, nth)
	if c.peer == nil {
		c.end(stop)
	}
	return next, stop
}
