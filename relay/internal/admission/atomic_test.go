package admission_test

import (
	"slices"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
)

const keyedPolicy = "[[type]]\nname = 'quake'\nkey = ['n']\nretain = '1h'\nattributes.n = { type = 'int', max = 99 }"

// limitedValues has room for so many values, and then gives its refusal.
type limitedValues struct {
	room, reserved int
	full           *wire.Refusal
}

func (v *limitedValues) Reserve(*admission.Burst, event.Event) *wire.Refusal {
	if v.reserved == v.room {
		return v.full
	}
	v.reserved++
	return nil
}

func (v *limitedValues) Cancel(*admission.Burst) { v.reserved = 0 }

// offer returns the burst as the gate has left it.
func (c *client) offer(h pla.Header, atomic bool, events ...event.Event) *admission.Burst {
	b := &admission.Burst{Atomic: atomic, Resume: true}
	tb.Check(c.fixture.t, b.Parse(rawclient.Sign(c.id.Key, h, events...)))
	_, reject := c.Publish(c.fixture.now, b)
	wantReason(c.fixture.t, reject, "")
	return b
}

func TestAFullQuotaTakesAllOfAnAtomicBatchAndOnlyTheRestOfAnother(t *testing.T) {
	permanent, temporary := wire.Refuse(wire.TooLarge, "full"), wire.Defer(wire.Unavailable, 0, "not yet")
	for _, c := range []struct {
		full           *wire.Refusal
		atomic         bool
		admitted, next int
		refused        []wire.Reason
	}{
		{permanent, false, 2, 5, []wire.Reason{wire.TooLarge}},
		{temporary, false, 2, 2, nil},
		{permanent, true, 0, 5, []wire.Reason{wire.Aborted, wire.TooLarge, wire.Aborted}},
		{temporary, true, 0, 0, nil},
	} {
		f, values := newFixture(t, keyedPolicy), &limitedValues{room: 2, full: c.full}
		f.Gate = admission.NewGate(admission.Setup{Policy: async.NewPointer(f.Policy()), Reporter: f, Ladder: f.ladder, Lists: f, Cases: f, Values: values})
		pub := f.connect(f.anyone(), "quake")
		b := pub.offer(pub.header("quake"), c.atomic, tb.Count(0, 5)...)
		var refused []wire.Reason
		for _, x := range pub.ack.Refused {
			refused = append(refused, x.Refusal.Reason)
		}
		if len(b.Admitted) != c.admitted || values.reserved != c.admitted || int(pub.ack.Next) != c.next || !slices.Equal(refused, c.refused) {
			t.Errorf("for %+v, %d are admitted and %d reserved, with the ack %+v", c, len(b.Admitted), values.reserved, pub.ack)
		}
		if forwarded := slices.Contains(pub.calls, "forward"); forwarded == c.atomic {
			t.Errorf("for %+v, the outlet got %v", c, pub.calls)
		}
	}
}

func TestDeletionsNeedOnlyTheTypesGrantAndGoOnlyToTheValues(t *testing.T) {
	f := newFixture(t, keyedPolicy)
	pub := f.connect(f.Issue("net", tb.Publish("quake: mag > 0"), tb.Publish("tide"))) // and it advertises nothing
	deleting := func(eventType string) pla.Header {
		h := pub.header(eventType)
		h.Kind = pla.KindDeletion
		return h
	}
	b := pub.offer(deleting("quake"), false, tb.Count(100, 102)...)
	if len(b.Admitted) != 2 || b.Log != "" || b.Values != policies.ValuesLog("quake") || f.CheckStored(b) != nil {
		t.Errorf("%d are admitted, for %q and %q, and withheld for %v", len(b.Admitted), b.Log, b.Values, f.CheckStored(b))
	}
	pub.wantCalls("ack")
	wantReason(t, pub.publish(deleting("tide"), tb.Event(`{"n":1}`)), wire.NotGranted)
	wantReason(t, pub.publish(deleting("flight"), tb.Event(`{"n":1}`)), wire.NotGranted)
	pub.noRoom = wire.Defer(wire.Unavailable, 0, "the disk is behind")
	wantReason(t, pub.publish(deleting("quake"), tb.Event(`{"n":1}`)), wire.Unavailable)
}

func TestAThrottleSavesUpForAnAtomicBatch(t *testing.T) {
	f := newFixture(t, "ladder.throttle_events = 5")
	id := f.anyone(tb.Rate(100, 100))
	f.convict(id, 1, policies.Enforce)
	pub := f.connect(id, "quake")
	size := len(pub.offer(pub.header("quake"), false, tb.Count(0, 50)...).Admitted) // the throttle's burst
	f.now = f.now.Add(pub.ack.Stop.Retry())
	if b := pub.offer(pub.header("quake"), true, tb.Count(0, size)...); len(b.Admitted) > 0 {
		t.Fatalf("%d of %d are admitted", len(b.Admitted), size)
	}
	f.now = f.now.Add(pub.ack.Stop.Retry() + time.Millisecond)
	if b := pub.offer(pub.header("quake"), true, tb.Count(0, size)...); len(b.Admitted) != size {
		t.Fatalf("%d of %d are admitted, and the rest get %v", len(b.Admitted), size, pub.ack.Stop)
	}
}
