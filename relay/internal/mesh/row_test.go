package mesh_test

import (
	"crypto/sha256"
	"fmt"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/varint"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// row runs three relays in a row.
func row(t *testing.T) (w *world, first, middle, last *relay) {
	w = unlinked(t, 1, 3)
	first, middle, last = w.relays[0], w.relays[1], w.relays[2]
	w.cables = []*cable{{a: first, b: middle, delay: 150 * time.Millisecond}, {a: middle, b: last, delay: 150 * time.Millisecond}}
	for _, r := range w.relays {
		w.start(r)
	}
	w.run(2 * time.Second)
	return w, first, middle, last
}

func TestCoveredPublisherLosesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		life    time.Duration
		refusal *wire.Refusal
	}{
		"its cover is revoked": {time.Minute, wire.Refuse(wire.Revoked, "revoked")},
		"its cover expires":    {5 * time.Second, nil},
	} {
		t.Run(name, func(t *testing.T) {
			w, first, _, last := row(t)
			w.subscribe(last, "quake", "x >= 0")
			cover, covered := w.advertiseAs(w.issue("cover"), c.life, first, "quake"), w.advertise(first, "quake")
			w.after(4*time.Second, func() { w.barred[cover.Credential.ID()] = c.refusal })
			var events []*posted
			for range 200 {
				events = append(events, w.publish(covered, 1)...)
				w.run(50 * time.Millisecond)
			}
			w.run(time.Second)
			w.expectAll("meanwhile", events)
		})
	}
}

func TestRevokedPublisherDrawsNothing(t *testing.T) {
	w, first, _, last := row(t)
	w.subscribe(last, "quake", "x >= 0")
	p := w.advertise(first, "quake")
	if w.run(3 * time.Second); len(first.node.Routes()) == 0 {
		t.Fatal("the advertisement drew no subscription")
	}
	w.barred[p.Credential.ID()] = wire.Refuse(wire.Revoked, "revoked")
	if w.run(4 * time.Second); len(first.node.Routes()) > 0 {
		t.Errorf("it still draws %v", first.node.Routes())
	}
}

// The world fails the test if a link is paused.
func TestManyReloadsStallNoLink(t *testing.T) {
	w, _, middle, _ := row(t)
	for range 50 {
		middle.node.Reload(w.now)
		w.tend(middle)
		w.run(100 * time.Millisecond)
	}
	clear(w.traffic)
	if w.run(5 * time.Second); w.traffic[wire.KindAgain] == 0 {
		t.Error("the neighbours were not asked again after the last reload")
	}
}

func TestGapsFromTwoSidesReachBoth(t *testing.T) {
	w, first, _, last := row(t)
	readers := []*reader{w.subscribe(first, "quake", "x >= 0"), w.subscribe(last, "quake", "x >= 0")}
	w.advertise(first, "quake")
	w.advertise(last, "quake")
	w.run(3 * time.Second)
	subject := sha256.Sum256([]byte("quake"))
	gap := wire.AppendMessage(nil, wire.KindGap, &wire.Gap{Subject: pla.StreamID(subject[:]), Cause: *wire.Defer(wire.SlowConsumer, 0, "slow")})
	w.cables[0].ends[0].Control(gap)
	w.cables[1].ends[1].Control(gap)
	w.run(2 * time.Second)
	for _, s := range readers {
		if s.gaps == 0 {
			t.Errorf("the subscriber at %s was told of no gap", s.relay.Credential.Name())
		}
	}
}

func TestAuditsLeaveRoomForAdvertisements(t *testing.T) {
	w, first, middle, last := row(t)
	for i := range 1100 {
		family := fmt.Sprint("invented", i)
		h := pla.Header{Kind: pla.KindAudit, Ingress: first.Credential.ID(), Type: family, Stream: w.rootTag(), First: 1, Time: w.now, Expiry: w.now.Add(time.Second)}
		audit, err := wire.SignNotice(first.Key, first.Credential, h, []byte("{}"))
		testbed.Check(t, err)
		w.cables[0].ends[0].Control(wire.AppendFrame(nil, wire.KindNotice, []byte{0, 0}, audit.Packet))
	}
	w.subscribe(last, "quake", "x >= 0")
	w.run(time.Second)
	events := w.publish(w.advertise(middle, "quake"), 1)
	w.run(2 * time.Second)
	w.expectAll("past the relay that passed the audits on", events)
}

// A grant reads the issuer of a proxied credential as its chain says, at every relay.
func TestGrantOnTheIssuerGetsNoRelayBlamed(t *testing.T) {
	w, first, _, last := row(t)
	top, p := w.issue("top", identity.RoleIssuer), w.issue("publisher")
	steps := append(p.Credential.Steps(), w.issue("department", identity.RoleIssuer).Credential.Steps()...)
	grant, err := filter.Parse("$issuer = 'department'")
	testbed.Check(t, err)
	steps[0].Publish = []identity.Grant{{Type: "quake", Filter: grant}}
	p.Credential, err = top.Reissue(steps)
	testbed.Check(t, err)
	w.chains[p.Credential.String()] = p.Credential

	s := w.subscribe(last, "quake", "x >= 0")
	w.publish(w.advertiseAs(p, time.Minute, first, "quake"), 1)
	if w.run(5 * time.Second); first.forwarded != 1 || len(s.got) != 1 {
		t.Errorf("%d events were forwarded and %d delivered, want 1 and 1", first.forwarded, len(s.got))
	}
}

func TestSubtypesDoNotMultiplyFilters(t *testing.T) {
	const filters, subtypes = 150, 200
	w, first, _, last := row(t)
	for i := range filters {
		w.subscribe(last, "quake", fmt.Sprintf("a%d > 1", i))
	}
	w.subscribe(last, "quake", "x >= 0")
	id := w.issue("publisher")
	p := w.advertiseAs(id, time.Minute, first, "quake.real")
	if w.run(3 * time.Second); len(first.node.Routes()) <= filters {
		t.Fatalf("one subtype drew only %d filters", len(first.node.Routes()))
	}
	for i := range subtypes {
		w.advertiseAs(id, time.Minute, first, fmt.Sprint("quake.invented", i))
	}
	events := w.stream([]*writer{p}, 3*time.Second)
	w.run(time.Second)
	w.expectAll("among many subtypes", events)
	if routes := len(first.node.Routes()); routes > 1+subtypes {
		t.Errorf("%d subtypes drew %d filters", 1+subtypes, routes)
	}
}

func TestARelayOutranksItsLinkStateFromAClockThatWasAhead(t *testing.T) {
	w, first, middle, _ := row(t)
	h := pla.Header{Kind: pla.KindLinkState, Type: event.AnyType, First: uint64(w.now.Add(time.Hour).UnixNano()), Time: w.now, Expiry: w.now.Add(time.Minute)}
	stale, err := wire.SignNotice(first.Key, first.Credential, h, []byte(`{"links":[]}`))
	testbed.Check(t, err)
	// The last relay brings it, so the middle one passes it on to its signer.
	w.cables[1].ends[1].Control(wire.AppendFrame(nil, wire.KindNotice, varint.AppendString([]byte{0}, stale.Chain), stale.Packet))
	for _, want := range []int{1, 2} {
		w.run(400 * time.Millisecond)
		if got := middle.node.Relays(); got != want {
			t.Fatalf("%d relays can be reached, want %d", got, want)
		}
	}
}
