package review_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
)

func TestAReleaseDeliversOnceAndTrustsForGood(t *testing.T) {
	run(t, "[[type]]\nname = 'chat'\nretain = '1h'", func(t *testing.T, f *fixture) {
		p := f.publisher("ann", "guests")
		p.hold(3)
		p.delay(3, time.Hour)
		p.hold(3)
		p.beReported(3)
		f.wantCases("ann chat 0 9 3")
		if done := f.release("ann"); len(done) != 1 || done[0].Events != 9 {
			t.Errorf("the decisions are %+v", done)
		}
		f.wantReleased(0, 9)
		if !slices.Equal(f.sink.logged, numbers(0, 9)) {
			t.Errorf("the log got %v", f.sink.logged)
		}
		if audit := f.audited("spam-release"); len(audit) != 1 || !strings.HasPrefix(audit[0], p.id()) {
			t.Errorf("the audit log has %q", audit)
		}
		f.wantNothingStored()
		f.crash()
		f.release(p.id())
		f.pass(30 * 24 * time.Hour)
		f.wantReleased(0, 0)
		f.wantCases()
		for eventType, released := range map[string]bool{"chat": true, "chat.room": true, "chatter": false} {
			if got := f.Standing(p.Credential.ID(), eventType); got != (admission.Standing{Released: released}) {
				t.Errorf("on %s the standing is %+v", eventType, got)
			}
		}
	})
}

func TestAReleaseIsPacedAndFinishedAfterACrash(t *testing.T) {
	run(t, "[subscribers]\nqueue = '1MiB'", func(t *testing.T, f *fixture) {
		large, small := f.publisher("large", "guests"), f.publisher("small", "guests")
		large.padding = strings.Repeat("x", 10_000)
		for range 20 {
			large.hold(15)
		}
		f.release("large")
		first := f.takeReleased()
		if len(first) == 0 || len(first) > 100 {
			t.Fatalf("the call waited for %d events of 10 kB", len(first))
		}
		small.next = 1000
		small.hold(1)
		f.release("small")
		if first = append(first, f.takeReleased()...); !slices.Contains(first, 1000) {
			t.Error("a small release waits for a large one")
		}
		f.crash()
		f.takeReleased()
		f.pass(5 * time.Second)
		f.wantReleased(0, 0) // subscribers may not be back
		f.pass(time.Minute)
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(first, f.takeReleased()))))
		if !slices.Equal(all, append(numbers(0, 300), 1000)) {
			t.Errorf("%d events were released", len(all))
		}
		f.wantNothingStored()
	})
}

func TestAReleaseWaitsForCongestion(t *testing.T) {
	run(t, "", func(_ *testing.T, f *fixture) {
		f.publisher("ann", "guests").hold(3)
		f.sink.congested.Store(true)
		f.release("ann")
		f.wantReleased(0, 0)
		f.sink.congested.Store(false)
		f.pass(time.Second)
		f.wantReleased(0, 3)
	})
}

func TestAReleaseWaitsUntilThisProcessMayDeliver(t *testing.T) {
	run(t, "", func(_ *testing.T, f *fixture) {
		f.publisher("ann", "guests").hold(5)
		f.sink.follows.Store(true)
		f.release("ann")
		f.wantReleased(0, 0)
		f.sink.follows.Store(false)
		f.pass(2 * time.Second)
		f.wantReleased(0, 5)
	})
}

func TestAConfirmationDiscardsAndClimbsOneStep(t *testing.T) {
	run(t, "", func(t *testing.T, f *fixture) {
		p := f.publisher("ann", "guests")
		for _, c := range []struct {
			offend func()
			events int64
			step   admin.Step
		}{
			{func() { p.hold(2); p.hold(2); p.delay(1, time.Minute) }, 5, admin.Throttled},
			{func() { p.send(1, wire.MarkSweep, 0) }, 0, admin.Quarantined},
			{func() { p.beReported(1) }, 0, admin.Listed},
		} {
			c.offend()
			if done := f.confirm(p.id()); len(done) != 1 || done[0].Events != c.events || done[0].Verdict.Step != c.step {
				t.Fatalf("the decisions are %+v, want %d events and %s", done, c.events, c.step)
			}
			f.wantCases()
			if again := f.confirm(p.id()); len(again) > 0 {
				t.Errorf("a repeated call decided %+v", again)
			}
			f.crash()
		}
		f.pass(time.Hour)
		f.wantReleased(0, 0)
		f.wantNothingStored()
		if audit := f.audited("spam-confirm"); len(audit) != 3 {
			t.Errorf("the audit log has %q", audit)
		}
	})
}

func TestAConfirmationIsFinishedAfterACrash(t *testing.T) {
	run(t, "", func(t *testing.T, f *fixture) {
		p := f.publisher("ann", "guests")
		for range 100 {
			p.delay(1, time.Minute)
		}
		f.disk.latency = 100 * time.Millisecond
		f.confirm("ann")
		if chunks, _ := f.stored("held."); chunks == 0 {
			t.Fatal("nothing is left to discard")
		}
		f.disk.broken.Store(true)
		f.stop()
		f.disk.latency = 0
		f.crash()
		p.hold(1)
		f.wantCases("ann chat 0 1 0")
		f.pass(time.Hour)
		f.release("ann")
		f.wantReleased(100, 101)
		f.wantNothingStored()
	})
}

func TestAConfirmationOrABanUndoesARelease(t *testing.T) {
	run(t, "", func(t *testing.T, f *fixture) {
		for name, undo := range map[string]func(*publisher){"confirm": func(p *publisher) { f.confirm(p.id()) }, "ban": f.ban} {
			p := f.publisher(name, "guests")
			p.hold(1)
			f.release(name)
			undo(p)
			f.crash()
			if f.Standing(p.Credential.ID(), "chat").Released {
				t.Errorf("the release outlasts a %s", name)
			}
		}
	})
}

func TestAReleasePassesToTheNextKey(t *testing.T) {
	run(t, "", func(t *testing.T, f *fixture) {
		p, next := f.publisher("ann", "guests"), identity.ID{1}
		p.hold(1)
		f.release("ann")
		f.check(f.Rotated(time.Now(), p.Credential.ID(), next))
		if !f.Standing(next, "chat").Released {
			t.Error("the next key is a stranger again")
		}
	})
}

func TestSlowStartReleasesWhenDue(t *testing.T) {
	run(t, "", func(t *testing.T, f *fixture) {
		p := f.publisher("ann", "guests")
		p.delay(2, 10*time.Minute)
		p.delay(4, 20*time.Minute)
		p.hold(1)
		if c := f.Cases()[0]; c.Held != 7 || c.Delayed != 6 {
			t.Errorf("the case is %+v", c)
		}
		f.pass(10*time.Minute - time.Second)
		f.wantReleased(0, 0)
		f.pass(2 * time.Second)
		f.wantReleased(0, 2)
		f.crash()
		f.pass(10 * time.Minute)
		f.wantReleased(2, 6)
		f.wantCases("ann chat 0 1 0")
		if f.Standing(p.Credential.ID(), "chat").Released {
			t.Error("slow start has made the publisher trusted")
		}
	})
}

func TestReportsEndWhatSlowStartPostponed(t *testing.T) {
	for name, c := range map[string]struct {
		invite   string
		sponsors int
		stays    bool
	}{"two sponsors": {"guests", 2, false}, "a named publisher": {"", 5, false}, "three sponsors": {"guests", 3, true}} {
		t.Run(name, func(t *testing.T) {
			run(t, "", func(t *testing.T, f *fixture) {
				p := f.publisher("ann", c.invite)
				room := p.room(held)
				p.delay(5, time.Minute)
				p.beReported(c.sponsors)
				f.pass(time.Hour)
				f.crash()
				if p.room(held) != room {
					t.Error("the publisher can tell from its room")
				}
				if c.stays {
					f.pass(time.Hour)
					f.wantReleased(0, 0)
					f.wantCases("ann chat 0 5 3")
					f.release("ann")
				}
				f.wantReleased(0, 5)
			})
		})
	}
}

func TestAnAllowedStrangerCountsAsNamed(t *testing.T) {
	run(t, "", func(t *testing.T, f *fixture) {
		p := f.publisher("ann", "guests")
		_, r := f.setup.Lists.Allow(f.admin(), admin.ListRequest{Target: p.id()})
		f.check(r)
		p.beReported(3)
		if got := f.Figures(); got.Named != 1 || got.Strangers != 0 {
			t.Errorf("no alert would fire on %+v", got)
		}
		if done := f.confirm("ann"); len(done) != 1 || done[0].Verdict != nil {
			t.Errorf("the admin is told of a verdict that does not bind: %+v", done)
		}
	})
}

func TestNothingOfABannedOrRevokedPublisherIsReleased(t *testing.T) {
	run(t, "", func(t *testing.T, f *fixture) {
		banned, revoked := f.publisher("banned", "guests"), f.publisher("revoked", "guests")
		banned.delay(2, time.Minute)
		revoked.delay(3, time.Minute)
		revoked.hold(1)
		f.ban(banned)
		_, r := f.setup.Authority.Revoke(f.admin(), admin.Target{Target: revoked.id()})
		f.check(r)
		f.pass(time.Hour)
		for _, name := range []string{"banned", "revoked", "guests"} {
			if _, r := f.Release(f.admin(), admin.SpamQuery{Target: name}); r == nil || !strings.Contains(r.Message, "cannot be released") {
				t.Errorf("releasing %s: %v", name, r)
			}
		}
		f.wantReleased(0, 0)
		f.wantCases("banned chat 0 2 0", "revoked chat 0 1 0")
		_, r = f.setup.Lists.Unban(f.admin(), admin.ListRequest{Target: banned.id()})
		f.check(r)
		f.release("guests")
		f.wantReleased(0, 2)
	})
}

func TestHeldEventsExpire(t *testing.T) {
	run(t, "[floodwatch]\nhold_for = '2h'", func(t *testing.T, f *fixture) {
		p := f.publisher("ann", "guests")
		p.hold(2)
		f.pass(time.Hour)
		for range 100 {
			f.pass(time.Second)
			p.hold(1)
		}
		if got := f.Figures(); got.Held != 102 || got.Holding != 1 || got.Waited != time.Hour+100*time.Second {
			t.Errorf("the figures are %+v", got)
		}
		f.pass(time.Hour)
		f.wantCases("ann chat 0 100 0")
		f.pass(time.Hour)
		f.wantCases()
		if audit := f.audited("spam-expire"); len(audit) == 0 || len(audit) > 40 || !strings.Contains(audit[0], "with 2 held events") {
			t.Errorf("the audit log has %d entries: %.200q", len(audit), audit)
		}

		p.hold(1)
		f.pass(time.Minute)
		shorter := *f.policy.Load()
		shorter.Floodwatch.HoldFor = policies.Duration(time.Second)
		f.policy.Store(&shorter)
		f.Recheck()
		f.wantNothingStored()
		f.wantReleased(0, 0)
	})
}

func TestTargets(t *testing.T) {
	run(t, "", func(t *testing.T, f *fixture) {
		ann := f.publisher("ann", "guests")
		ann.hold(1)
		ann.eventType = "tide.high"
		ann.hold(2)
		f.publisher("twin", "guests").hold(4)
		f.publisher("twin", "others").hold(8)
		for query, want := range map[admin.SpamQuery]int{
			{Target: "ann"}: 3, {Target: ann.id()}: 3, {Target: ann.id()[:8]}: 3, {Target: "ann", Type: "tide"}: 2, {Target: "ann", Most: 2}: 2,
			{Target: "guests"}: 7, {Target: "invite:others"}: 8, {Target: "ann", Type: "quake"}: 0,
			{Target: "twin"}: -1, {Target: "nobody"}: -1, {Target: ""}: -1, {Target: ann.id()[:3]}: -1, {Target: "ann", Type: "no type"}: -1,
		} {
			shown, r := f.Show(f.admin(), query)
			if (r != nil) != (want < 0) || r == nil && len(shown) != want {
				t.Errorf("%+v shows %d events (%v), want %d", query, len(shown), r, want)
			}
		}
	})
}
