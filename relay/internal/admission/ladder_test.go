package admission_test

import (
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

func (f *fixture) confirmSpam(id *identity.Identity, types ...string) {
	for _, name := range types {
		f.ladder.Escalate(admin.Verdict{ID: id.Credential.ID(), Rule: admin.RuleSweep, Type: name, Why: "3 sponsors reported it", Time: f.now})
	}
}

// wantReasons publishes three events of each type, which is more than a throttle lets through.
func (f *fixture) wantReasons(id *identity.Identity, want map[string]wire.Reason) {
	f.t.Helper()
	for name, reason := range want {
		c := f.connect(id, name)
		r := c.publish(c.header(name), tb.Count(0, 3)...)
		wantReason(f.t, r, reason)
		if r != nil && strings.Contains(r.Message, "reported") {
			f.t.Errorf("the publisher is told %q", r.Message)
		}
	}
}

func TestAConfirmationBindsOnlyItsTypeInEveryMode(t *testing.T) {
	for _, mode := range []string{"enforce", "observe", "off"} {
		f := newFixture(t, "floodwatch.mode = '"+mode+"'")
		id := f.anyone()
		f.confirmSpam(id, "chat.room", "news", "ads")
		want := map[string]wire.Reason{"chat.room": wire.Sweep, "chat.room.a": wire.Sweep, "news": wire.Sweep, "chat": "", "chat.rooms": "", "quake": ""}
		f.wantReasons(id, want)
		f.confirmSpam(id, "chat.room")
		f.wantReasons(id, want)
		f.confirmSpam(id, "chat.room")
		f.wantReasons(id, map[string]wire.Reason{"quake": wire.Listed})
	}
}

func TestAConfirmationDoesNotWeakenAVerdictForFlooding(t *testing.T) {
	f := newFixture(t, "")
	quarantined, throttled := f.anyone(), f.anyone()
	f.convict(quarantined, 2, policies.Enforce)
	f.confirmSpam(quarantined, "chat")
	f.wantReasons(quarantined, map[string]wire.Reason{"chat": wire.Rate, "quake": wire.Rate})

	f.confirmSpam(throttled, "chat")
	f.convict(throttled, 1, policies.Enforce)
	f.confirmSpam(throttled, "news")
	f.wantReasons(throttled, map[string]wire.Reason{"quake": wire.Rate})
	for _, name := range []string{"chat", "news"} {
		c := f.connect(throttled, name)
		wantReason(t, c.publish(c.header(name), tb.Count(0, 1)...), wire.Rate)
	}
}

func TestAStoredSuspicionBindsOnlyItsTypeAndIsNoRepeat(t *testing.T) {
	for mode, reason := range map[string]wire.Reason{"enforce": wire.Sweep, "off": ""} {
		f := newFixture(t, "floodwatch.mode = '"+mode+"'")
		id := f.anyone()
		f.ladder.Restore(admin.Verdict{
			ID: id.Credential.ID(), Rule: admin.RuleSweep, Type: "river", Step: admin.Quarantined,
			Time: f.now, Until: f.now.Add(time.Hour), Forget: f.now.Add(2 * time.Hour),
		})
		f.wantReasons(id, map[string]wire.Reason{"river": reason, "quake": ""})
		f.confirmSpam(id, "river")
		if v, _ := f.ladder.Verdict(f.now, id.Credential.ID()); v.Step != admin.Throttled {
			t.Errorf("the first confirmation gives %+v", v)
		}
	}
}
