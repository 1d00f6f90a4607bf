package recording

import (
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
)

func madeUp(t *testing.T, name, invite string) *identity.Credential {
	t.Helper()
	maker := credentialMaker{map[string]*identity.Identity{}}
	cred, err := maker.credential(name, invite)
	check(t, err)
	return cred
}

func TestEachInviteIsOneSponsorOfStrangers(t *testing.T) {
	sponsors := map[string]bool{}
	for _, invite := range []string{"a", "b", "no\ncredential", "may have\nthese"} {
		plain, odd := madeUp(t, "station", invite), madeUp(t, "odd\nname", invite)
		if !plain.Stranger() || plain.Sponsor() != odd.Sponsor() || sponsors[plain.Sponsor()] {
			t.Errorf("the invite %q gives the sponsors %q and %q", invite, plain.Sponsor(), odd.Sponsor())
		}
		sponsors[plain.Sponsor()] = true
	}
	if madeUp(t, "station", "").Stranger() {
		t.Error("a publisher without an invite is a stranger")
	}
}

func TestHoldsEndWhenDueOrTooOld(t *testing.T) {
	e, _ := event.ParseJSON([]byte(`{"n":1}`))
	size, start := int64(len(e.Bytes())), time.Unix(1e9, 0)
	policy := policies.Default()
	policy.Floodwatch = policies.Floodwatch{HoldFor: policies.Duration(time.Hour), HoldSize: policies.Size(4 * size), HoldTotal: policies.Size(5 * size)}
	re, cred, other := newReplay(policy), madeUp(t, "a", "one"), madeUp(t, "b", "two")
	re.sender = re.client(cred.ID(), "a")

	const slow = wire.MarkSlowStart | wire.MarkHeld
	var decisions []decision
	for i, o := range []admission.Opinion{
		{Mark: wire.MarkRepeatedText, Why: "text"},
		{Mark: slow, Due: start.Add(time.Minute)},
		{Mark: slow, Due: start.Add(2 * time.Hour)},
		{Mark: wire.MarkSweep | wire.MarkHeld, Why: "grid", Sweep: true},
	} {
		re.first = i + 1
		re.forward(start, &admission.Burst{Publisher: cred, Admitted: []event.Event{e}, Positions: []int{0}, Opinion: o})
		decisions = append(decisions, re.latest)
	}
	if p := re.sender; p.FlaggedAt == nil || *p.FlaggedAt != 4 || p.Verdict != "grid" || p.Advice != "text" {
		t.Errorf("got %+v, want the sweep at the fourth event, and the text as advice", p.Outcome)
	}
	for _, c := range []struct {
		after          time.Duration
		own, others    int64 // events that there is room for
		held, delayed  int
		early, tooLate Fate
	}{
		{time.Second, 1, 2, 3, 0, Fate{"held", 1, "slow-start", ""}, Fate{"held", 1, "slow-start", ""}},
		{time.Minute, 2, 3, 2, 1, Fate{"delivered", 60, "slow-start", ""}, Fate{"held", 60, "slow-start", ""}},
		{3 * time.Hour, 4, 4, 2, 1, Fate{"delivered", 60, "slow-start", ""}, Fate{"held", 3600, "slow-start", ""}},
	} {
		re.advance(start.Add(c.after), 0)
		if own, others := re.holds.Room(cred, slow), re.holds.Room(other, slow); own != c.own*size || others != c.others*size {
			t.Errorf("after %v there is room for %d and %d events, want %d and %d", c.after, own/size, others/size, c.own, c.others)
		}
		if p := re.sender; p.Marked != 1 || p.Held != c.held || p.Delayed != c.delayed {
			t.Errorf("after %v: got %+v, want 1 marked, %d held and %d delayed", c.after, p.Outcome, c.held, c.delayed)
		}
		for i, want := range []Fate{{"marked", 0, "repeated-text", ""}, c.early, c.tooLate} {
			if got := decisions[i].fate(re.now); got != want {
				t.Errorf("after %v, event %d: got %+v, want %+v", c.after, i+1, got, want)
			}
		}
	}
}
