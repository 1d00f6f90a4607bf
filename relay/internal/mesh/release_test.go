package mesh_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// A releaseScene is a row of three relays with a subscriber at the second and the third. A
// publisher at the first has left packets behind, and no relay remembers it.
type releaseScene struct {
	*world
	first, middle, last *relay
	near, far           *reader
	publisher           *writer
	bursts              []*admission.Burst
	frames              []*outbox.Buffer
	queue               broker.Feed
}

func newReleaseScene(t *testing.T, packets, events int) *releaseScene {
	s := new(releaseScene)
	s.world, s.first, s.middle, s.last = row(t)
	s.near, s.far = s.subscribe(s.middle, "quake", "x >= 0"), s.subscribe(s.last, "quake", "x >= 0")
	s.publisher, s.queue = s.advertise(s.first, "quake"), s.first.node.Open(broker.Source{Origin: broker.FromReview})
	for range packets {
		b, frame := s.burst(s.publisher, events)
		b.Mark = wire.MarkReleased
		s.bursts, s.frames = append(s.bursts, b), append(s.frames, frame)
	}
	s.leave(s.publisher)
	s.run(3 * time.Minute)
	return s
}

// release releases some packets, as fast as the node takes them.
func (s *releaseScene) release(from, to int) (waited time.Duration) {
	began := s.now
	for i := from; i < to; i++ {
		for s.queue.Congested() {
			s.run(10 * time.Millisecond)
		}
		s.queue.Publish(s.bursts[i], s.frames[i])
		s.tend(s.first)
	}
	return s.now.Sub(began)
}

// want lets all settle, and fails unless a subscriber has had just these events, and a gap or none.
func (s *releaseScene) want(r *reader, gap bool, events ...*posted) {
	s.t.Helper()
	s.run(15 * time.Second)
	if !slices.Equal(r.released, events) || (r.gaps > 0) != gap {
		s.t.Errorf("%s had %d released events and %d gaps, want %d and a gap: %v", r.relay.Credential.Name(), len(r.released), r.gaps, len(events), gap)
	}
}

// toMiddle and toLast are the sending ends of the two links.
func (s *releaseScene) toMiddle() *end { return s.cables[0].ends[0] }
func (s *releaseScene) toLast() *end   { return s.cables[1].ends[0] }

func TestALargeReleaseIsPacedAndArrivesWhole(t *testing.T) {
	s := newReleaseScene(t, 40, 500)
	if s.release(0, 40) == 0 {
		t.Error("the releaser never had to wait")
	}
	s.want(s.near, false, s.posted...)
	s.want(s.far, false, s.posted...)
	if s.first.node.HasWaiting() {
		t.Error("packets wait for ever")
	}
}

func TestAReleaseIsJudgedAsOfItsSignedTime(t *testing.T) {
	for name, c := range map[string]struct {
		age     time.Duration
		refusal *wire.Refusal
		events  int
	}{
		"its credential has expired since": {wire.MaxHold - time.Hour, nil, 2},
		"it is older than any hold":        {wire.MaxHold + time.Hour, nil, 0},
		"its publisher is revoked":         {time.Hour, wire.Refuse(wire.Revoked, "revoked"), 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newReleaseScene(t, 0, 0)
			now := s.now
			s.now = now.Add(-c.age)
			p := &writer{Identity: s.issue("former"), claim: s.publisher.claim}
			p.claim.Signed.Credential, p.claim.Signed.Expiry = p.Credential.Hash(), s.now.Add(time.Minute)
			b, frame := s.burst(p, 2)
			s.now, s.barred[p.Credential.ID()], b.Mark = now, c.refusal, wire.MarkReleased
			s.queue.Publish(b, frame)
			s.tend(s.first)
			s.want(s.far, c.events == 0, s.posted[:c.events]...)
		})
	}
}

func TestAReleaseKeepsWithinEachLinksGrants(t *testing.T) {
	s := newReleaseScene(t, 3, 1)
	grant, err := filter.Parse("n != 1")
	testbed.Check(t, err)
	claims := s.last.Credential.Steps()[0].Claims
	claims.Publish, claims.Subscribe = nil, []identity.Grant{{Type: "quake", Filter: grant}}
	s.stop(s.last)
	s.last.Credential, err = identity.IssueFromRoot(s.root, s.last.Credential.Key(), claims)
	testbed.Check(t, err)
	s.chains[s.last.Credential.String()] = s.last.Credential
	s.start(s.last)
	s.run(2 * time.Second)
	s.release(0, 3)
	s.want(s.far, false, s.posted[0], s.posted[2])
	if r, _ := wire.ParseRelease(s.toLast().offered[1][wire.HeaderSize:]); len(r.Packet)+len(r.Chain) > 0 {
		t.Error("the event outside the grant crossed the link")
	}
}

func TestALostReleaseIsAGap(t *testing.T) {
	t.Run("all of it, on a later hop", func(t *testing.T) {
		s := newReleaseScene(t, 2, 1)
		s.toLast().full = true
		s.release(0, 2)
		s.want(s.near, false, s.posted...)
		s.want(s.far, true)
	})
	t.Run("its start", func(t *testing.T) {
		s := newReleaseScene(t, 2, 1)
		s.toLast().full = true
		s.release(0, 1)
		s.run(time.Second)
		s.toLast().full = false
		s.release(1, 2)
		s.want(s.far, true, s.posted[1])
	})
	t.Run("over a link's budget", func(t *testing.T) {
		s := newReleaseScene(t, 2, 10)
		s.policy.Mesh.Budget.Events, s.policy.Mesh.Budget.Burst = 1, 10
		s.middle.node.Reload(s.now)
		s.release(0, 2)
		s.want(s.near, true, s.posted[:10]...)
		s.want(s.far, true, s.posted[:10]...)
	})
	t.Run("while the ingress has no link", func(t *testing.T) {
		s := newReleaseScene(t, 1, 1)
		s.cables[0].cut = true
		s.rewire()
		s.release(0, 1)
		s.want(s.far, true) // for the partition
		s.far.gaps = 0
		s.cables[0].cut = false
		s.rewire()
		s.want(s.far, true)
	})
	t.Run("still queued when the ingress dies", func(t *testing.T) {
		s := newReleaseScene(t, 1, 1)
		s.toMiddle().full = true
		s.release(0, 1)
		s.run(time.Second)
		s.stop(s.first)
		s.want(s.far, true)
	})
	t.Run("made for the relay's former key", func(t *testing.T) {
		s := newReleaseScene(t, 1, 1)
		s.stop(s.first)
		s.first.Identity = s.issue("rekeyed", identity.RoleRelay)
		s.start(s.first)
		s.queue = s.first.node.NewSource()
		s.release(0, 1)
		s.want(s.far, true)
	})
}

func TestAReleaseWaitsForRoomButNotForEver(t *testing.T) {
	s := newReleaseScene(t, 2, 1)
	s.toMiddle().full = true
	s.release(0, 1)
	s.run(3 * time.Second)
	s.toMiddle().full = false
	s.want(s.far, false, s.posted[0])
	s.toMiddle().full = true
	s.release(1, 2)
	s.want(s.far, true, s.posted[0])
}

func TestARelayThatStartsAfterAReleaseReportsNoGap(t *testing.T) {
	s := newReleaseScene(t, 2, 1)
	s.stop(s.last)
	s.release(0, 1)
	s.run(10 * time.Second)
	s.start(s.last)
	s.run(2 * time.Second)
	s.release(1, 2)
	s.want(s.far, false, s.posted[1])
}

func TestAReleaseCannotBeReplayed(t *testing.T) {
	s := newReleaseScene(t, 1, 1)
	s.release(0, 1)
	for _, wait := range []time.Duration{time.Second, 3 * time.Minute, 10 * time.Minute} {
		s.run(wait)
		s.toLast().Control(s.toLast().offered[0])
	}
	s.want(s.far, false, s.posted...)
}

func TestOnlyTheIngressCanRelease(t *testing.T) {
	s := newReleaseScene(t, 2, 2)
	b := s.bursts[0]
	for name, c := range map[string]struct {
		by     *relay
		body   []byte
		forged bool
	}{
		"a transit relay signs":      {s.middle, wire.ReleaseBody(s.rootTag(), &b.Packet, b.Positions), false},
		"it forges the signature":    {s.first, wire.ReleaseBody(s.rootTag(), &b.Packet, b.Positions), true},
		"it adds an event":           {s.first, wire.ReleaseBody(s.rootTag(), &b.Packet, b.Positions[:1]), false},
		"it swaps in another packet": {s.first, wire.ReleaseBody(s.rootTag(), &s.bursts[1].Packet, b.Positions), false},
	} {
		frame := s.releaseFrame(c.by, 0, c.body, b, c.forged)
		if _, reject := s.toLast().far.receive(wire.KindRelease, frame[wire.HeaderSize:]); reject == nil {
			t.Errorf("%s, and is not blamed", name)
		}
	}
	for _, mark := range []wire.Mark{wire.MarkReleased, wire.MarkReleased | wire.MarkSweep, wire.MarkHeld} {
		frame := wire.AppendDelivery(nil, mark, pla.StreamID{}, b.Bytes())
		if _, reject := s.toLast().far.receive(wire.KindMarked, frame[wire.HeaderSize:]); reject == nil {
			t.Errorf("the mark %#x is not blamed", mark)
		}
	}
	s.want(s.far, false)
}

func (s *releaseScene) releaseFrame(by *relay, number uint64, body []byte, b *admission.Burst, forged bool) []byte {
	h := pla.Header{Kind: pla.KindRelease, Type: "quake", First: number, Time: s.now, Expiry: s.now.Add(time.Minute)}
	signed, err := wire.SignNotice(by.Key, by.Credential, h, body)
	testbed.Check(s.t, err)
	if forged {
		signed.Packet[bytes.Index(signed.Packet, body)-20] ^= 1
	}
	return (&wire.Release{Notice: signed, Chain: b.Publisher.String(), Packet: b.Bytes()}).Append(nil)
}

// large returns a released packet of n events of 200 KiB.
func (s *releaseScene) large(n int) (*admission.Burst, *outbox.Buffer) {
	var events []event.Event
	for range n {
		events = append(events, testbed.Event(`{"n": %d, "x": 1, "text": %q}`, len(s.posted), strings.Repeat("a", 200<<10)))
		s.posted = append(s.posted, &posted{s.publisher, events[len(events)-1], s.now})
	}
	h := s.publisher.claim.Signed.Header
	h.Kind = pla.KindEvents
	b, frame := &admission.Burst{Opinion: admission.Opinion{Mark: wire.MarkReleased}}, outbox.BufferOf(rawclient.Sign(s.publisher.Key, h, events...))
	key, err := pla.NewPublicKey(s.publisher.Credential.Key())
	if err != nil || !b.ParseAdmitted(frame.B, s.publisher.Credential, key) {
		s.t.Fatal("the packet does not verify")
	}
	return b, frame
}

func TestALargePacketIsReleasedInParts(t *testing.T) {
	s := newReleaseScene(t, 0, 0)
	s.queue.Publish(s.large(2))
	s.tend(s.first)
	s.want(s.far, false, s.posted...)
	if frames := len(s.toLast().offered); frames != 2 {
		t.Errorf("it took %d frames", frames)
	}
}

func TestAnIngressThatReleasesTooFastIsShed(t *testing.T) {
	testbed.Long(t)
	s := newReleaseScene(t, 0, 0)
	s.toLast().full = true
	b, _ := s.large(2)
	const packets = 350 // of 400 KiB
	for i := range uint64(packets) {
		frame := s.releaseFrame(s.first, i, wire.ReleaseBody(s.rootTag(), &b.Packet, b.Positions), b, false)
		if _, reject := s.toMiddle().far.receive(wire.KindRelease, frame[wire.HeaderSize:]); reject != nil {
			t.Fatal(reject)
		}
	}
	s.run(2 * time.Second)
	if got := len(s.near.released) / 2; got == 0 || got == packets || s.near.gaps == 0 {
		t.Errorf("%d of %d packets were taken, with %d gaps", got, packets, s.near.gaps)
	}
}
