package retention_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/retention"
)

func TestOneRelayEndsRetentionOnlyWhenToldTo(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a := start(t, org, "a", retain("q=2h", "q.a=3h", "q.off=0"))
		a.reload()
		a = a.restart(a.disk)
		a.wantLog("q.x", "q=2h")
		a.wantLog("q.a", "q.a=3h")
		a.wantLog("q.off", "")
		a.reload("q=1h/8MiB", "q.a=3h", "q.off=0")
		a.wantLog("q", "q=1h/8MiB")
		a.reload("q=0")
		a = a.restart(a.disk)
		a.wantLog("q", "")
		a.wantLog("q.a", "q.a=3h/8MiB")
	})
}

func TestARemovedTableKeepsTheMoreOfItsOwnAndItsParents(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a := start(t, org, "a", retain("q=2h", "q.short=1h", "q.long=3h", "q.off=0"))
		b := start(t, org, "b", "")
		meet(a, b)
		a.reload("q=2h")
		meet(a, b)
		for _, n := range []*node{a, b} {
			n.wantLog("q.short", "q=2h")
			n.wantLog("q.off", "q=2h")
			n.wantLog("q.long", "q.long=3h")
		}
		a.reload("q=0")
		a.wantLog("q.short", "")
	})
}

func TestTheMostThatAnyPolicyStatesWins(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a, b, c := start(t, org, "a", retain("q=5h/8MiB")), start(t, org, "b", retain("q=1h/9MiB", "q.a=0")), start(t, org, "c", "")
		meet(a, b, c)
		for _, n := range []*node{a, b, c} {
			n.wantLog("q.a", "q=5h/9MiB")
		}
		b.wantWarning("overruled, since the organisation retains more: q (5h, 9MiB), q.a (5h, 9MiB)")
		if by := c.List()[0].StatedBy; !slices.Equal(by, []string{"a", "b"}) {
			t.Errorf("the rule is stated by %v", by)
		}

		// What was overruled stays so when the other policy falls silent, and over a restart.
		b.reload("q=0", "q.a=0")
		a = a.restart(a.disk)
		b = b.restart(b.disk, "q=0", "q.a=0")
		meet(a, b, c)
		for _, n := range []*node{a, b, c} {
			n.wantLog("q", "q=5h/9MiB")
			if least := n.disk.least["q"]; n != b && least != 5*time.Hour {
				t.Errorf("%s once kept only %v", n.id.Credential.Name(), least)
			}
		}
		c.reload("q=2h")
		meet(a, b, c)
		a.wantLog("q", "q=2h")
	})
}

func TestPoliciesThatAreLoweredTogetherTakeEffect(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a, b := start(t, org, "a", retain("q=5h")), start(t, org, "b", retain("q=5h"))
		meet(a, b)
		a.reload("q=2h")
		a.wantLog("q", "q=5h")
		b.reload("q=2h")
		meet(a, b)
		a.wantLog("q", "q=2h")
		a.reload("q=0")
		meet(a, b)
		b.reload("q=0")
		meet(a, b)
		a.wantLog("q", "")
		a.wantWarning("")
	})
}

func TestANewOrRestoredRelayErasesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a, b := start(t, org, "a", retain("q=1h")), start(t, org, "b", "")
		backup := a.disk.copy()
		a.reload("q=5h")
		meet(a, b)
		a = a.restart(backup, "q=1h")
		c := start(t, org, "c", retain("q=1s"))
		meet(a, b, c)
		a = a.restart(newDisk())
		meet(a, b, c)
		for _, n := range []*node{a, b, c} {
			n.wantLog("q", "q=5h")
		}
		c.wantWarning("overruled")
	})
}

func TestTheStatementOfARevokedOrSilentRelayIsWithdrawn(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a, b, c := start(t, org, "a", retain("q=5h", "r=5h")), start(t, org, "b", ""), start(t, org, "c", retain("q=3h"))
		c.tell(b, c.id.Credential)
		a.tell(b, a.id.Credential)
		b.reload("q=1h")
		b = b.restart(b.disk, "q=1h")
		b.wantLog("q", "q=5h")
		b.setup.Authority.LearnRevocations(time.Now(), org.Issuer().Credential, []string{a.id.Credential.ID().String()})
		time.Sleep(2 * time.Second)
		b.wantLog("q", "q=3h")
		time.Sleep(noticeLife)
		b.wantLog("q", "q=1h")
		b.wantLog("r", "r=5h")
	})
}

func TestLogsWithoutRulesAreRemembered(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		d := newDisk()
		for _, name := range []string{"kept", "lowered", "ended"} {
			d.logs[name] = policies.Retention{Type: name, Age: 5 * time.Hour, Size: 8 << 20}
		}
		a := run(t, relayOf(org, "a", "*"), d, retention.Setup{HasDisk: true}, retain("lowered=1h", "ended=0"))
		a.wantLog("kept", "kept=5h/8MiB")
		a.wantLog("lowered", "lowered=1h")
		a.wantLog("ended", "")
	})
}

func TestARelaySpeaksForAndStoresOnlyWhatItIsGranted(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a := start(t, org, "a", retain("q=1h", "r=1h"))
		b := run(t, relayOf(org, "b", "q.a"), newDisk(), retention.Setup{HasDisk: true}, retain("s=2h", "q.a.x=2h"))
		meet(a, b)
		a.wantLog("s", "")
		a.wantLog("q.a.x", "q.a.x=2h")
		b.wantLog("q.a", "q=1h")
		b.wantLog("r", "")
		b.wantLog("s", "s=2h")
	})
}

func TestALearnedRuleWithoutRoomStopsNoOther(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a, b := start(t, org, "a", retain("big=1h", "small=1h/8MiB", "tiny=1h/4MiB", "own=2h")), start(t, org, "b", retain("own=1h/4MiB"))
		b.disk.room = 32 << 20
		meet(a, b)
		b = b.restart(b.disk, "own=1h/4MiB")
		b.wantLog("big", "")
		b.wantLog("small", "small=1h/8MiB")
		b.wantLog("own", "own=1h/4MiB")
		b.wantWarning("big (1h, 4GiB), own (2h, 4GiB), so durable readers get gaps")
		b.wantUnstored(b.note("big"))

		if b.setPolicy(retain("own=1h/4MiB", "more=1h")) == nil {
			t.Fatal("a policy's own log had no room, and the reload passed")
		}
		tb.Check(t, b.setPolicy("retention.max_size = '8MiB'"))
		b.wantLog("big", "big=1h/8MiB")
		b.wantLog("more", "")

		b.reload()
		b.disk.mu.Lock()
		b.disk.room = 0
		b.disk.mu.Unlock()
		time.Sleep(10 * time.Minute)
		b.wantLog("big", "big=1h")
		b.wantWarning("")
	})
}

func TestANewRelayHasPublishersWaitOnce(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		dialler := func(name string) *node {
			return run(t, relayOf(org, name, "*"), newDisk(), retention.Setup{HasDisk: true, HasPeers: true}, "")
		}
		wantWait := func(n *node) {
			t.Helper()
			if _, unknown := n.LogOf("q"); unknown == nil || unknown.Reason != wire.Unavailable {
				t.Fatalf("got %v, want a wait", unknown)
			}
		}
		a, b, c := start(t, org, "a", retain("q=1h")), dialler("b"), dialler("c")
		c.tell(b, c.id.Credential)
		a.tell(b, a.id.Credential, 0)
		wantWait(b)
		a.tell(b, a.id.Credential)
		b.wantLog("q", "q=1h")
		b.wantLog("chat", "")

		wantWait(c)
		time.Sleep(5 * time.Second)
		c.wantLog("q", "")
		c.restart(c.disk).wantLog("q", "")
	})
}

func TestTheProcessesOfAClusterShareTheirRules(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a, leader := start(t, org, "a", retain("q=5h")), start(t, org, "b", "")
		other := run(t, leader.id, leader.disk, leader.setup, "")
		meet(a, leader)
		other.sync()
		other.wantLog("q", "q=5h")
		other.reload("q=1h", "r=1h")
		leader.sync()
		leader.wantLog("q", "q=5h")
		leader.wantLog("r", "r=1h")
	})
}

func TestAThousandRulesAreShared(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		var rules []string
		for i := range 1000 {
			rules = append(rules, fmt.Sprintf("fleet.t%d=1h", i))
		}
		a, b := start(t, org, "a", retain(rules...)), start(t, org, "b", "")
		a.tell(b, a.id.Credential)
		if got := len(b.Rules()); got != len(rules) {
			t.Errorf("%d rules were learned", got)
		}
	})
}

func TestANoticeThatNoPolicyCouldGiveIsRefused(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a := start(t, org, "a", "")
		for body, want := range map[string]int{
			`{"types":{"q":{"version":1}}}`: 1, // on its own page only
			`{"types":{"*":{"version":1}}}`: 0,
			`{"types":{"q":{}}}`:            0,
			`{"types":{"q":{"version":1,"keep":{"age":"1","size":"4194304"}}}}`: 0,
			`{"types":{"q":{"version":1,"stated":{"age":"1000000000"}}}}`:       0,
			`[]`: 0,
		} {
			taken := 0
			for number := range retention.Pages {
				if a.Hear(a.id.Credential, number, &wire.Notice{Body: []byte(body)}) {
					taken++
				}
			}
			if taken != want {
				t.Errorf("%s was taken as %d pages", body, taken)
			}
		}
	})
}

func TestARelayIsLearningUntilWhatItHasHeardIsInForce(t *testing.T) {
	simulate(t, func(t *testing.T, org *tb.Organisation) {
		a, b := start(t, org, "a", retain("q=1h")), start(t, org, "b", "")
		b.disk.hang = make(chan struct{})
		a.tell(b, a.id.Credential)
		if !b.Learning() {
			t.Error("a subscription would be refused for good")
		}
		close(b.disk.hang)
		time.Sleep(time.Second)
		b.wantLog("q", "q=1h")
		if b.Learning() {
			t.Error("it is still learning")
		}
	})
}
