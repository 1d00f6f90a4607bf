package mesh_test

import (
	"crypto/ed25519"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

// A checker is the world as one relay trusts it.
type checker struct {
	*world
	relay *relay
}

func (c checker) trusted() map[identity.ID][]string {
	types := map[identity.ID][]string{c.relay.Credential.Root(): {event.AnyType}}
	for root, family := range c.relay.guests {
		types[root] = []string{family}
	}
	return types
}

func (c checker) Verify(chain string) *identity.Credential {
	if cred := c.chains[chain]; cred != nil && (cred.Root() == c.relay.Credential.Root() || c.relay.guests[cred.Root()] != "") {
		return cred
	}
	return nil
}

// guest issues a publisher under a new root, which no relay trusts yet.
func (w *world) guest() *identity.Identity {
	own := w.root
	defer func() { w.root = own }()
	w.root = ed25519.NewKeyFromSeed(new(w.seed())[:])
	return w.issue("guest")
}

// trust has a running relay trust a publisher's root for one family, or with "" for none.
func (w *world) trust(r *relay, publisher *identity.Identity, family string) {
	if r.guests == nil {
		r.guests = map[identity.ID]string{}
	}
	r.guests[publisher.Credential.Root()] = family
	if family == "" {
		delete(r.guests, publisher.Credential.Root())
	}
	r.node.Reload(w.now)
	w.tend(r)
}

func (r *relay) takesQuakesOf(p *writer) bool { return r.guests[p.Credential.Root()] == "quake" }

// joinedTo returns the relays that a path of trusting ones joins to a publisher.
func (w *world) joinedTo(p *writer) []*relay {
	joined := []*relay{p.relay}
	for i := 0; i < len(joined); i++ {
		for _, c := range w.cables {
			if r := c.other(joined[i]); r != nil && r.takesQuakesOf(p) && !slices.Contains(joined, r) {
				joined = append(joined, r)
			}
		}
	}
	return joined
}

// troubles counts the alarms that audits have raised, and the events that relays have refused.
func (w *world) troubles() (count int64) {
	for _, c := range w.cables {
		for _, e := range c.ends {
			var p admin.Peer
			e.link.Describe(&p)
			count += int64(p.Alarms)
			for _, tally := range p.WeRefused {
				count += tally.Events
			}
		}
	}
	return count
}

// wantRoutedByTrust publishes, and judges what a new subscriber of each writer's type gets at each relay.
func (w *world) wantRoutedByTrust(writers []*writer) {
	w.t.Helper()
	readers := map[*writer][]*reader{}
	for _, p := range writers {
		for _, r := range w.relays {
			readers[p] = append(readers[p], w.subscribe(r, p.claim.Type, "x >= 0"))
		}
	}
	w.run(3 * time.Second)
	counts := map[*writer]int{}
	for _, e := range w.stream(writers, 2*time.Second) {
		counts[e.by]++
	}
	w.run(4 * time.Second)
	for _, p := range writers {
		joined := w.joinedTo(p)
		for _, s := range readers[p] {
			want, gap := 0, s.relay.takesQuakesOf(p)
			if slices.Contains(joined, s.relay) {
				want, gap = counts[p], false
			}
			if len(s.got) != want || (s.gaps > 0) != gap {
				w.t.Errorf("%s had %d events of %s and %d gaps, want %d and a gap: %t", s.relay.Credential.Name(), len(s.got), p.claim.Type, s.gaps, want, gap)
			}
			w.unsubscribe(s)
		}
	}
	if count := w.troubles(); count > 0 {
		w.t.Errorf("%d alarms were raised, or events refused", count)
	}
}

var trustSeeds = flag.Uint64("trust-seeds", 3, "how many meshes TestEventsFollowRandomTrust tries")

func TestEventsFollowRandomTrust(t *testing.T) {
	for seed := range *trustSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			if seed > 0 {
				testbed.Long(t)
			}
			t.Parallel()
			w := newWorld(t, seed, 8)
			var readers []*reader
			for _, r := range w.relays {
				w.start(r)
				readers = append(readers, w.subscribe(r, "quake", "x < 500")) // these go onto every tree
			}
			var writers []*writer
			for i := range 3 {
				id, at := w.guest(), pick(w, w.relays)
				w.trust(at, id, "quake")
				writers = append(writers, w.advertiseAs(id, 5*time.Minute, at, fmt.Sprint("quake.n", i)))
			}
			for range 2 {
				for _, p := range writers {
					for _, r := range w.relays {
						if r != p.relay {
							w.trust(r, p.Identity, pick(w, []string{"quake", "quake", "quake", "tide", ""}))
						}
					}
				}
				w.run(6 * time.Second)
				w.wantRoutedByTrust(writers)
			}
			for _, s := range readers {
				w.unsubscribe(s)
			}
			w.run(70 * time.Second)
			for _, r := range w.relays {
				if routes := r.node.Routes(); len(routes) > 0 {
					t.Errorf("with no subscriber left, %s has the routes %v", r.Credential.Name(), routes)
				}
			}
		})
	}
}

func TestAReleaseIsAGapOnlyWhereItsRootIsTrustedAndItCannotArrive(t *testing.T) {
	for _, trusting := range [][2]bool{{true, true}, {true, false}, {false, true}, {false, false}} {
		s := newReleaseScene(t, 0, 0)
		id := s.guest()
		for r, trusts := range map[*relay]bool{s.first: true, s.middle: trusting[0], s.last: trusting[1]} {
			if trusts {
				s.trust(r, id, "quake")
			}
		}
		s.run(5 * time.Second)
		b, frame := s.burst(s.advertiseAs(id, time.Minute, s.first, "quake"), 1)
		b.Mark = wire.MarkReleased
		s.queue.Publish(b, frame)
		s.tend(s.first)
		arriving := func(does bool) []*posted { return map[bool][]*posted{true: s.posted}[does] }
		s.want(s.near, false, arriving(trusting[0])...)
		s.want(s.far, !trusting[0] && trusting[1], arriving(trusting[0] && trusting[1])...)
	}
}

// The relays learn of the new root one after another, and the client does not sign its advertisement anew.
func TestAStreamGoesOnUnderANewRoot(t *testing.T) {
	for lag, gap := range map[time.Duration]bool{500 * time.Millisecond: false, 4 * time.Second: true} {
		w, first, middle, last := row(t)
		s, p, next := w.subscribe(last, "quake", "x >= 0"), w.advertise(first, "quake"), w.guest()
		w.publish(p, 1) // it still waits when the root changes
		w.trust(first, next, "quake")
		w.after(lag/2, func() { w.trust(middle, next, "quake") })
		w.after(lag, func() { w.trust(last, next, "quake") })
		p.Identity = next
		w.stream([]*writer{p}, 6*time.Second)
		w.run(time.Second)
		if all := len(s.got) == len(w.posted); all == gap || (s.gaps > 0) != gap {
			t.Errorf("with a lag of %v, %d of %d events came, and %d gaps", lag, len(s.got), len(w.posted), s.gaps)
		}
	}
}
