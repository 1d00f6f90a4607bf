package mesh_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

var types = []string{"quake", "alert.fire", "alert.flood"}

// A reader is a subscriber that, unlike the SDK, hides no duplicate.
type reader struct {
	relay    *relay
	claim    *admission.Claim
	source   *mesh.Source
	got      map[*posted]bool
	next     map[pla.StreamID]uint64
	gaps     int
	marks    map[*posted]wire.Mark
	released []*posted
}

// A writer is a publisher with one stream.
type writer struct {
	*identity.Identity
	relay  *relay
	claim  *admission.Claim
	source *mesh.Source
	seq    uint64
}

type posted struct {
	by    *writer
	event event.Event
	at    time.Time
}

func (w *world) subscribe(r *relay, eventType, text string) *reader {
	f, err := filter.Parse(text)
	testbed.Check(w.t, err)
	s := &reader{relay: r, claim: &admission.Claim{Kind: pla.KindSubscription, Type: eventType, Filter: f}, got: map[*posted]bool{}, marks: map[*posted]wire.Mark{}, next: map[pla.StreamID]uint64{}}
	r.readers = append(r.readers, s)
	w.route(r, &s.source, s.claim)
	return s
}

func (w *world) subscribeAtRandom() *reader {
	low := w.IntN(1000)
	text := pick(w, []string{fmt.Sprintf("x BETWEEN %d AND %d", low, low+300), fmt.Sprintf("x > %d AND site = 's%d'", low/2, w.IntN(4)), fmt.Sprint("x < ", low)})
	return w.subscribe(pick(w, w.relays), pick(w, []string{"quake", "quake", "alert", "alert.fire", event.AnyType}), text)
}

func (w *world) unsubscribe(s *reader) {
	s.relay.readers = slices.DeleteFunc(s.relay.readers, func(other *reader) bool { return other == s })
	w.unroute(s.relay, s.source, s.claim)
}

func (w *world) advertise(r *relay, eventType string) *writer {
	return w.advertiseAs(w.issue("publisher"), 10*time.Minute, r, eventType)
}

func (w *world) advertiseAs(id *identity.Identity, life time.Duration, r *relay, eventType string) *writer {
	p := &writer{Identity: id, relay: r}
	subject := w.seed()
	h := pla.Header{Kind: pla.KindAdvertisement, Ingress: r.Credential.ID(), Type: eventType, Stream: pla.StreamID(subject[:]), Time: w.now, Expiry: w.now.Add(life)}
	signed, err := wire.SignNotice(p.Key, p.Credential, h, []byte{wire.OpSet})
	testbed.Check(w.t, err)
	p.claim = &admission.Claim{Kind: h.Kind, Type: eventType, Signed: signed, Publisher: p.Credential}
	r.writers = append(r.writers, p)
	w.route(r, &p.source, p.claim)
	return p
}

func (w *world) leave(p *writer) {
	p.relay.writers = slices.DeleteFunc(p.relay.writers, func(other *writer) bool { return other == p })
	w.unroute(p.relay, p.source, p.claim)
}

func (w *world) route(r *relay, source **mesh.Source, c *admission.Claim) {
	if r.node != nil {
		*source = r.node.NewSource()
		(*source).Route(c)
		w.tend(r)
	}
}

func (w *world) unroute(r *relay, source *mesh.Source, c *admission.Claim) {
	if r.node != nil {
		source.Unroute(c)
		w.tend(r)
	}
}

// reconnect brings a relay's clients back after a restart.
func (w *world) reconnect(r *relay) {
	for _, s := range r.readers {
		w.route(r, &s.source, s.claim)
	}
	for _, p := range r.writers {
		w.route(r, &p.source, p.claim)
	}
}

// publish sends one packet of n events, unless the writer's relay is down.
func (w *world) publish(p *writer, n int) []*posted {
	if p.relay.node == nil {
		return nil
	}
	first := len(w.posted)
	b, frame := w.burst(p, n)
	defer frame.Release()
	p.relay.deliver(w, b)
	p.source.Publish(b, frame)
	w.tend(p.relay)
	return w.posted[first:]
}

// burst signs a packet of n events, and returns it as admitted.
func (w *world) burst(p *writer, n int) (*admission.Burst, *outbox.Buffer) {
	b := &admission.Burst{Publisher: p.Credential}
	for i := range n {
		e := testbed.Event(`{"n": %d, "x": %d, "site": "s%d"}`, len(w.posted), w.IntN(1000), w.IntN(4))
		b.Admitted, b.Positions, w.posted = append(b.Admitted, e), append(b.Positions, i), append(w.posted, &posted{p, e, w.now})
	}
	h := p.claim.Signed.Header
	h.Credential = p.Credential.Hash()
	h.Kind, h.First, h.Time, p.seq = pla.KindEvents, p.seq, w.now, p.seq+uint64(n)
	frame := outbox.BufferOf(rawclient.Sign(p.Key, h, b.Admitted...))
	key, err := pla.NewPublicKey(p.Credential.Key())
	testbed.Check(w.t, err)
	testbed.Check(w.t, b.Parse(frame.B))
	testbed.Check(w.t, b.Verify(key))
	return b, frame
}

func (s *reader) wants(p *posted) bool {
	return event.Includes(s.claim.Type, p.by.claim.Type) && s.claim.Filter.Match(p.event, nil)
}

func (r *relay) deliver(w *world, b *admission.Burst) {
	for i, e := range b.Admitted {
		p, seq := w.posted[e.Get("n").Int()], b.First+uint64(b.Leaves[b.Positions[i]].Index)
		for _, s := range r.readers {
			if !s.wants(p) {
				continue
			}
			if b.Mark.Released() {
				s.released = append(s.released, p)
				continue
			}
			if seq < s.next[b.Stream] {
				w.t.Fatalf("%s delivered %v twice, or out of order", r.Credential.Name(), e)
			}
			s.got[p], s.marks[p], s.next[b.Stream] = true, b.Mark, seq+1
		}
	}
}

func (*relay) ShareDigest(identity.ID, string, []byte) {}

func (r *relay) Gap(eventType string, _ *wire.Refusal) {
	for _, s := range r.readers {
		if event.Related(eventType, s.claim.Type) {
			s.gaps++
		}
	}
}

// missing returns how many deliveries of some events are due, and when the last of those
// that did not come was published. A path through avoid does not count.
func (w *world) missing(events []*posted, avoid *relay) (due, missed int, last time.Time) {
	reach := map[*relay]map[*relay]bool{}
	for _, p := range events {
		if reach[p.by.relay] == nil {
			reach[p.by.relay] = w.reachable(p.by.relay, avoid)
		}
		for r := range reach[p.by.relay] {
			for _, s := range r.readers {
				if !s.wants(p) {
					continue
				}
				if due++; !s.got[p] {
					missed, last = missed+1, p.at
				}
			}
		}
	}
	return due, missed, last
}
