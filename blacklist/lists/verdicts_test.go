package lists_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

const evidence = `{"headers":["a"]}`

// escalate does as the gate does for a verdict that lasts an hour and is remembered for two.
func (o *fixture) escalate(id identity.ID, step admin.Step, observed bool) {
	v := admin.Verdict{ID: id, Rule: admin.RuleFlood, Why: "it was too quick", Observed: observed, Time: time.Now(), Evidence: []byte(evidence)}
	for reached := admin.Step(""); reached != step; {
		penalty, _ := o.ladder.Escalate(v)
		reached = penalty.Step
	}
}

func (o *fixture) wantStanding(id identity.ID, want string) admin.Explanation {
	o.t.Helper()
	d := must(o, o.Why, admin.Target{Target: id.String()})[0]
	refused := o.Check(o.t.Context(), blacklist.Subject{ID: id.String()}).Status == blacklist.Listed
	if d.Standing != want || refused != (want == "listed") {
		o.t.Fatalf("got %+v (refused: %t), want %s", d, refused, want)
	}
	return d
}

func TestVerdictsOutlastARestartAndThenEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, throttled, listed, observed := newFixture(t), identity.ID{1}, identity.ID{2}, identity.ID{3}
		o.escalate(throttled, admin.Throttled, false)
		o.escalate(listed, admin.Listed, false)
		o.escalate(observed, admin.Listed, true)
		o.Flush()
		for range 2 {
			o.wantStanding(throttled, "throttled")
			o.wantStanding(observed, "clean")
			if v := o.wantStanding(listed, "listed").Verdict; string(v.Evidence) != evidence {
				t.Errorf("the evidence is %s", v.Evidence)
			}
			if steps := o.StepCounts(time.Now()); len(steps) != 3 || o.Listings() != 1 {
				t.Errorf("the ladder has %+v, with %d listings", steps, o.Listings())
			}
			tb.Check(t, o.start())
		}

		o.run()
		time.Sleep(time.Hour)
		synctest.Wait()
		if d := o.wantStanding(listed, "clean"); d.Verdict == nil || o.Listings() > 0 {
			t.Errorf("once the step is over: %+v, with %d listings", d, o.Listings())
		}
		time.Sleep(time.Hour)
		synctest.Wait()
		for key := range o.disk.records {
			if strings.HasPrefix(key, "verdict.") {
				t.Errorf("the store still has %s", key)
			}
		}
	})
}

func TestAPardonLasts(t *testing.T) {
	o, stored, waiting := newFixture(t), identity.ID{1}, identity.ID{2}
	o.escalate(stored, admin.Listed, false)
	o.Flush()
	o.escalate(waiting, admin.Listed, false)
	for _, id := range []identity.ID{stored, waiting} {
		if out := must(o, o.Unban, admin.ListRequest{Target: id.String()})[0]; !out.Pardoned {
			t.Errorf("got %+v", out)
		}
	}
	o.Flush()
	for range 2 {
		if o.wantStanding(stored, "clean").Verdict != nil || o.wantStanding(waiting, "clean").Verdict != nil {
			t.Error("a verdict is remembered")
		}
		tb.Check(t, o.start())
	}
}

func TestANewKeyInheritsTheVerdict(t *testing.T) {
	o, old, next := newFixture(t), identity.ID{1}, identity.ID{2}
	o.escalate(old, admin.Quarantined, false)
	if r := o.Rotated(time.Now(), old, next); r != nil {
		t.Fatal(r)
	}
	tb.Check(t, o.start())
	o.wantStanding(next, "quarantined")

	o.disk.fault = func() (bool, bool) { return false, false }
	if o.Rotated(time.Now(), next, identity.ID{3}) == nil {
		t.Error("a key was replaced though its verdict could not be stored")
	}
}

func TestAVerdictIsStoredOnceTheStoreIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, id := newFixture(t), identity.ID{1}
		var back atomic.Bool
		o.disk.fault = func() (bool, bool) { return back.Load(), back.Load() }
		o.run()
		synctest.Wait()
		o.escalate(id, admin.Throttled, false)
		synctest.Wait()
		back.Store(true)
		time.Sleep(time.Second)
		synctest.Wait()
		tb.Check(t, o.start())
		o.wantStanding(id, "throttled")
	})
}

func TestTheSerialFollowsTheEndOfABan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newFixture(t)
		o.run()
		synctest.Wait()
		o.Blame(time.Now(), o.operator.Credential, "it forged", time.Now().Add(time.Minute))
		serial := o.Serial()
		time.Sleep(time.Minute)
		synctest.Wait()
		if o.Serial() == serial || o.Listings() > 0 {
			t.Errorf("the serial went from %d to %d, with %d listings", serial, o.Serial(), o.Listings())
		}
	})
}

func (o *fixture) confirm(id identity.ID, eventType string) {
	o.ladder.Escalate(admin.Verdict{ID: id, Rule: admin.RuleSweep, Type: eventType, Why: strings.Repeat("\x00", 2000), Time: time.Now()})
}

func TestEachVerdictOfAnIdentityIsStoredAndInherited(t *testing.T) {
	o, old, next := newFixture(t), identity.ID{1}, identity.ID{2}
	o.escalate(old, admin.Throttled, false)
	for _, name := range []string{"chat", "news", "chat"} {
		o.confirm(old, name)
	}
	o.Flush()
	if r := o.Rotated(time.Now(), old, next); r != nil {
		t.Fatal(r)
	}
	tb.Check(t, o.start())
	for _, id := range []identity.ID{old, next} {
		if d := o.wantStanding(id, "quarantined"); d.Verdict.Type != "chat" || !d.Verdict.Confirmed || len(d.OtherVerdicts) != 2 {
			t.Errorf("got %+v and %+v", d.Verdict, d.OtherVerdicts)
		}
	}
	if floods := o.Floods(time.Now()); len(floods) != 2 || string(floods[0].Evidence) != evidence {
		t.Errorf("the floods are %+v", floods)
	}
	if steps := o.StepCounts(time.Now()); len(steps) != 1 || steps[0].Identities != 2 {
		t.Errorf("the ladder has %+v", steps)
	}
}

func TestConfirmationsOnManyTypesFitTheStore(t *testing.T) {
	o, id := newFixture(t), identity.ID{1}
	o.escalate(id, admin.Throttled, false)
	for i := range 300 {
		o.confirm(id, fmt.Sprint("chat.room", i))
	}
	o.Flush()
	tb.Check(t, o.start())
	if n := len(o.ladder.Penalties(id)); n != 100 || len(o.Floods(time.Now())) != 1 {
		t.Errorf("%d verdicts are left, and the floods are %+v", n, o.Floods(time.Now()))
	}
}

func TestAVerdictStoredAloneOpens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newFixture(t)
		for i, step := range []string{"throttled", "quarantined", "listed"} {
			id := identity.ID{byte(i + 1)}
			o.disk.records["verdict."+id.String()] = fmt.Appendf(nil, `{"id":%q,"name":"gauge","type":"river","rule":"sweep","why":"it swept",
				"step":%q,"time":"2000-01-01T00:00:00Z","until":"2000-01-01T01:00:00Z","forgotten":"2000-01-08T00:00:00Z"}`, id, step)
			tb.Check(t, o.start())
			if v := o.wantStanding(id, step).Verdict; v.Confirmed || v.Why != "it swept" {
				t.Errorf("got %+v", v)
			}
		}
	})
}
