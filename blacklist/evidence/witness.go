package evidence

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/pla"
)

const (
	// maxHeld bounds the headers kept of a suspect, in bytes: about 1,200 of them.
	// A proof then fits in a frame.
	maxHeld = 320 << 10
	// keepHeadersFor is how long a stream's headers are kept after it was last too fast.
	keepHeadersFor = time.Minute
	// checkGap spaces out the checking of signatures, in signed time.
	checkGap = 10 * time.Second
)

// A Witness watches one identity's packets for a flood. While they keep to their
// allowance it only counts, in about 200 bytes. Once a stream is too fast it keeps
// that stream's headers, until they are a proof by themselves; that takes one more
// burst. The zero Witness is ready. It is not safe for concurrent use.
type Witness struct {
	buckets   [4]bucket // of the streams that are deepest in debt
	suspect   *suspect
	nextCheck int64 // in Unix nanoseconds
}

// A bucket is a token bucket on one stream's signed times.
type bucket struct {
	streamKey
	next uint64
	at   int64   // in Unix nanoseconds
	debt float64 // events that the rate had not covered by then
}

// A streamKey is a stream under one credential. Part of the hash will do, since verifyHeaders
// has the last word.
type streamKey struct {
	stream     pla.StreamID
	credential uint64
}

func streamKeyOf(h *pla.Header) streamKey { return streamKey{h.Stream, shortHash(h)} }

func shortHash(h *pla.Header) uint64 { return binary.LittleEndian.Uint64(h.Credential[:]) }

type suspect struct {
	streamKey
	allowance allowance
	until     time.Time
	span      span
	headers   [][]byte
	held      int
}

// Note takes a packet of events and the credential that it names. If the packet
// completes a proof, Note returns it as one line of JSON with no line break, and
// why is [Flood.String].
//
// Call it once for each packet, as soon as its signer is known to be the
// connection's own key and its time is fresh, and before anything can set it aside
// for its order, credit or budget: a flood's packets are mostly set aside. The packet
// need not be verified, and is not kept. Note checks signatures itself, only when the
// headers would make a proof and at most once in ten seconds of signed time, which
// takes up to about 1,200 checks. A bad one ends the attempt and counts against nobody.
func (w *Witness) Note(p *pla.Packet, cred *identity.Credential) (proof []byte, why string) {
	limit := cred.Allowance() // cheaper than allowanceOf, and never higher
	if limit.Events == 0 {
		return nil, ""
	}
	tooFast := w.count(&p.Header, allowance{limit.Events, float64(limit.Burst)})
	if !tooFast && w.suspect == nil {
		return nil, ""
	}
	return w.gather(p, cred, tooFast)
}

func (w *Witness) gather(p *pla.Packet, cred *identity.Credential, tooFast bool) (proof []byte, why string) {
	if !w.chooseSuspect(streamKeyOf(&p.Header), p.Time, cred, tooFast) || cred.ValidAt(p.Time) != nil || !w.suspect.keep(p) {
		return nil, ""
	}
	headers := w.suspect.headers
	w.suspect, w.nextCheck = nil, p.Time.Add(checkGap).UnixNano()
	if flood, refusal := verifyHeaders(headers, cred); refusal == nil {
		if proof, err := marshal(flood, headers); err == nil {
			return proof, flood.String()
		}
	}
	return nil, ""
}

// count charges a stream for h, and reports whether it is over its allowance.
func (w *Witness) count(h *pla.Header, a allowance) bool {
	now := h.Time.UnixNano()
	t := w.bucketOf(h, now, a.rate)
	fresh := freshEvents(h, t.next)
	if fresh == 0 {
		return false
	}
	// The cap lets a stream that has stopped give up its place.
	t.debt = min(t.debtAt(now, a.rate), a.burst+margin) + float64(fresh)
	t.at, t.next = max(t.at, now), h.First+uint64(h.Count)
	return t.debt > a.burst+margin
}

func (w *Witness) bucketOf(h *pla.Header, now int64, rate float64) *bucket {
	for i := range w.buckets {
		if t := &w.buckets[i]; t.stream == h.Stream && t.credential == shortHash(h) {
			return t
		}
	}
	least := &w.buckets[0]
	for i := range w.buckets {
		if t := &w.buckets[i]; t.debtAt(now, rate) < least.debtAt(now, rate) {
			least = t
		}
	}
	*least = bucket{streamKey: streamKeyOf(h), at: now}
	return least
}

func (t *bucket) debtAt(now int64, rate float64) float64 {
	if earned := rate * 1e-9 * float64(max(0, now-t.at)); earned < t.debt {
		return t.debt - earned
	}
	return 0
}

// chooseSuspect settles who the suspect is, and reports whether that is s.
func (w *Witness) chooseSuspect(s streamKey, now time.Time, cred *identity.Credential, tooFast bool) bool {
	if old := w.suspect; old != nil && (now.After(old.until) || tooFast && old.streamKey != s && old.span.paidFor(old.allowance, now)) {
		w.suspect = nil
	}
	if w.suspect == nil && tooFast && now.UnixNano() >= w.nextCheck {
		w.suspect = &suspect{streamKey: s, allowance: allowanceOf(cred)}
	}
	if w.suspect == nil || w.suspect.streamKey != s {
		return false
	}
	if tooFast {
		w.suspect.until = now.Add(keepHeadersFor)
	}
	return w.suspect.allowance.rate > 0
}

// keep adds p's header, and reports whether the headers would now be a proof.
func (s *suspect) keep(p *pla.Packet) bool {
	header := p.SignedHeader()
	if s.held+len(header) > maxHeld || s.span.paidFor(s.allowance, p.Time) {
		s.span, s.headers, s.held = span{}, nil, 0
	}
	if !s.span.add(&p.Header) {
		return false
	}
	s.headers, s.held = append(s.headers, bytes.Clone(header)), s.held+len(header)
	return s.span.exceeds(s.allowance)
}
