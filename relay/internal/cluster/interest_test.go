package cluster

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
)

func TestOnlyWantedTypesAreSentOnceASubscriptionHasWaited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := meet()
		expect := func(eventType string, want int) {
			t.Helper()
			a.offer(eventType)
			if got := a.records(recordEvents); got != want {
				t.Errorf("%d packets of %s were sent, want %d", got, eventType, want)
			}
			a.sent = nil
		}
		expect("quake.deep", 0)
		began, confirmed := time.Now(), make(chan struct{})
		go func() { b.process.want("quake.deep"); close(confirmed) }()
		synctest.Wait()
		b.beat(a)
		synctest.Wait()
		select {
		case <-confirmed:
			t.Error("the subscription did not wait for the other process")
		default:
		}
		a.beat(b)
		<-confirmed
		if waited := time.Since(began); waited > 0 {
			t.Errorf("it waited for %v more", waited)
		}
		expect("quake.deep", 1)
		expect("quake.deep.sea", 1)
		expect("quake", 0)
		expect("tide", 0)

		b.process.interest.release("quake.deep")
		time.Sleep(wantLinger + time.Second)
		b.beat(a)
		expect("quake.deep", 0)
	})
}

type gapCounter struct {
	broker.Subscriber
	gaps int
}

func (*gapCounter) Credential() *identity.Credential  { return client }
func (c *gapCounter) Gap(pla.StreamID, *wire.Refusal) { c.gaps++ }

func (t *testProcess) subscribe(eventType string) *gapCounter {
	counter, claim := new(gapCounter), &admission.Claim{Kind: pla.KindSubscription, Type: eventType}
	for _, sink := range []broker.Sink{t.process.subscriptions, t.process} {
		sink.Open(broker.Source{Subscriber: counter}).Route(claim)
	}
	return counter
}

// Otherwise a party could choose such a name, and time whether a type outside its grants has subscribers.
func TestASubscriptionWaitsAlthoughAnotherTypeHasItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := meet()
		b.subscribe("quake")
		b.beat(a)
		a.beat(b)
		twin := "tide"
		for n := 0; placeOf(twin) != placeOf("quake"); n++ {
			twin = "tide.t" + strconv.Itoa(n)
		}
		began := time.Now()
		b.subscribe(twin)
		if waited := time.Since(began); waited != confirmTime {
			t.Errorf("it waited for %v", waited)
		}
		if places, _ := b.process.interest.list(time.Now()); len(places) != 1 {
			t.Errorf("the places are %v", places)
		}
	})
}

func TestALateConfirmationIsAGapIfEventsCameMeanwhile(t *testing.T) {
	for _, c := range []struct {
		name          string
		known         bool
		before, after bool // a packet comes, around the subscription
		gaps          int
	}{
		{"slow", true, false, true, 1},
		{"slow and quiet", true, true, false, 0},
		{"not yet heard", false, false, true, 1},
		{"not yet heard and quiet", false, true, false, 0},
		{"started later", false, false, false, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			a, b := newTestProcess("a"), newTestProcess("b")
			if c.known {
				a, b = meet()
			}
			if c.before {
				a.offer("quake")
			}
			time.Sleep(time.Millisecond)
			counter := b.subscribe("quake")
			time.Sleep(time.Millisecond)
			if c.after {
				a.offer("quake")
			}
			b.beat(a)
			a.beat(b)
			a.beat(b)
			if counter.gaps != c.gaps {
				t.Errorf("%s: %d gaps, want %d", c.name, counter.gaps, c.gaps)
			}
		})
	}
}
