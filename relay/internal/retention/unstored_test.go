package retention_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay/internal/retention"
)

func TestUnstoredEventsShowOnceTheirTypeIsRetained(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a := start(t, org, "a", retain("r.kept=1h"))
		a.note("q.a")
		last := a.note("q.a")
		a.note("r")
		a.wantUnstored()
		time.Sleep(time.Hour)
		a = a.restart(a.disk, "q=1h")
		a.wantUnstored(last)
	})
}

func TestTheFirstUnstoredEventShowsAtOnceAndTheRestAtAPace(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a, b := start(t, org, "a", retain("q=1h")), run(t, relayOf(org, "b", "*"), newDisk(), retention.Setup{}, "")
		meet(a, b)
		b.wantLog("q", "")
		changed := b.Watch()
		first := b.note("q")
		b.wantUnstored(first)
		<-changed
		last := b.note("q")
		time.Sleep(4 * time.Second)
		b.wantUnstored(first)
		time.Sleep(time.Second)
		b.wantUnstored(last)

		time.Sleep(time.Minute)
		writes := b.disk.writes()
		time.Sleep(time.Hour)
		if b.disk.writes() != writes {
			t.Error("an idle relay has written")
		}
		b.wantUnstored(b.note("q"))
	})
}

func TestAfterAKillUnstoredEventsCountUntilTheRestart(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a := start(t, org, "a", retain("stored=1h"))
		a.note("q")
		left := a.disk.copy()
		time.Sleep(time.Minute)
		a = a.restart(left, "q=1h")
		until := retention.Unstored{Type: "q", Until: time.Now().UnixNano()}
		a.wantUnstored(until)
		time.Sleep(time.Minute)
		a.restart(a.disk.copy()).wantUnstored(until)
	})
}

func TestAnExcludedSubtypeSaysSinceWhen(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a, b := start(t, org, "a", retain("q=1h")), start(t, org, "b", "")
		since := time.Now().UnixNano()
		a.reload("q=1h", "q.off=0")
		time.Sleep(time.Hour)
		meet(a, b)
		want := b.note("q.off.x")
		want.ExcludedSince = since
		b.wantUnstored(want)
	})
}

func TestManyUnstoredTypesLoseNoGapAndMakeNoNewOnes(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a := start(t, org, "a", retain("stored=1h"))
		var last retention.Unstored
		for i := range 600 {
			last = a.note(fmt.Sprint("f", i, ".x"))
		}
		a.wantUnstored()
		a.reload("stored=1h", "f599=1h")
		last.Type = "f599"
		a.wantUnstored(last)
		a.note("f598.x")
		time.Sleep(time.Minute)
		a.restart(a.disk).wantUnstored(last)
	})
}

func TestAClusterKnowsWhatAKilledProcessHasNotStored(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a := run(t, relayOf(org, "a", "*"), newDisk(), retention.Setup{}, "")
		meet(a, start(t, org, "b", retain("q=1h")))
		other := run(t, a.id, a.disk, a.setup, "")
		first := other.note("q")
		a.sync()
		a.wantUnstored(first)
		time.Sleep(4 * time.Second)
		last := other.note("q")
		other.kill()
		a.sync()
		time.Sleep(15 * time.Second)
		told := a.Unstored()[0]
		if told.Until < last.Until || told.Until > time.Now().UnixNano() {
			t.Errorf("the entry ends %v after the last event", time.Duration(told.Until-last.Until))
		}
		time.Sleep(time.Hour)
		run(t, a.id, a.disk, a.setup, "").wantUnstored(told)
	})
}

func TestAStoreThatHangsHoldsUpLiveEventsBriefly(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a, began := start(t, org, "a", ""), time.Now()
		a.disk.hang = make(chan struct{})
		defer close(a.disk.hang)
		for i := range 20 {
			a.NoteUnstored(fmt.Sprint("t", i), false)
		}
		if waited := time.Since(began); waited > 2*time.Second {
			t.Errorf("publishers waited for %v", waited)
		}
	})
}

func TestThePacketPathDoesNotAllocate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := start(t, tb.NewOrganisation(t), "a", retain("q=1h"))
		if n := testing.AllocsPerRun(100, func() {
			a.For("q.a.b")
			_, _ = a.LogOf("chat.room")
			a.NoteUnstored("chat.room", false)
		}); n != 0 {
			t.Errorf("%v allocations", n)
		}
	})
}

func TestAnotherOrganisationsRulesAreHeardButNotObeyed(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		theirs := start(t, tb.NewOrganisation(t), "theirs", retain("q=1h", "r=1h"))
		vouch, err := org.Issuer().Vouch(theirs.id.Roots.Keys()[0], "", []string{"q"}, false, time.Now().Add(noticeLife))
		tb.Check(t, err)
		id := relayOf(org, "ours", "*")
		id.Roots, _ = id.Roots.With(time.Now(), []string{vouch})
		ours := run(t, id, newDisk(), retention.Setup{HasDisk: true}, "")
		theirs.tell(ours, ours.setup.Authority.Verify(theirs.id.Credential.String()))
		ours = ours.restart(ours.disk)
		ours.wantLog("q", "")
		ours.note("r")
		ours.wantUnstored(ours.note("q.a"))
	})
}

func TestAKillAddsNothingToTheNoteOfATypeThatIsStored(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a := start(t, org, "a", "")
		last := a.note("q")
		a.reload("q=1h")
		time.Sleep(time.Second)
		a.restart(a.disk.copy(), "q=1h").wantUnstored(last)
	})
}

func TestASubtypeThatWasAlwaysLeftOutIsNoGapAndCostsOneWrite(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a, b := start(t, org, "a", retain("older=1h")), start(t, org, "b", "")
		a.reload("q=1h", "q.off=0")
		meet(a, b)
		b.reload("q=1h", "q.off=0")
		meet(a, b)
		last, writes := a.note("q.off.x"), a.disk.writes()
		for range 3 {
			time.Sleep(time.Minute)
			last = a.note("q.off.x")
		}
		a.wantUnstored()
		if more := a.disk.writes() - writes; more > 0 {
			t.Errorf("%d more writes", more)
		}
		b.reload("q=1h")
		a.reload("q=1h")
		meet(a, b)
		a.wantUnstored(last)
	})
}

func TestARelayThatCannotWriteLearnsARuleAndTellsOfItsEvents(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a, b := start(t, org, "a", retain("q=1h")), start(t, org, "b", "")
		b.disk.full.Store(true)
		meet(a, b)
		last := b.note("q")
		b.wantUnstored(last)
		b.disk.full.Store(false)
		time.Sleep(time.Minute)
		b = b.restart(b.disk.copy())
		b.wantLog("q", "q=1h")
		b.wantUnstored(last)
	})
}
