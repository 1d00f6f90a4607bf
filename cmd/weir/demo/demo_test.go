package demo

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// faultsOf runs d to its end, and checks that it cleans up.
func faultsOf(t *testing.T, d *Demo) []string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	t.Cleanup(func() {
		check(t, d.Close())
		if _, err := os.Stat(d.Organisation().Dir); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("the demo's folder is still there: %v", err)
		}
	})
	check(t, d.Start(ctx))
	_, err := d.Populate(ctx)
	check(t, err)
	check(t, d.Attack(ctx, func(Outcome) {}))
	_, err = d.Warn(ctx)
	check(t, err)
	_, err = d.Snoop(ctx)
	check(t, err)
	_, err = d.Deliveries(ctx)
	check(t, err)
	return d.Faults
}

func TestTheDemoFailsForEachGateThatDoesNotHold(t *testing.T) {
	t.Parallel()
	exact, err := policies.Parse("test", []byte(`mesh.privacy = "exact"`))
	check(t, err)
	faults := faultsOf(t, &Demo{editPolicy: func(_ string, p *policies.Policy) {
		p.RateLimit.Mode, p.BlackHole.Mode, p.Floodwatch.Mode = policies.Off, policies.Off, policies.Observe
		p.Blacklist.Zones, p.Mesh = nil, exact.Mesh
	}})
	want := []string{
		"the flooder got 3000 of 3000", "the sweeper got 200 of 200", "the copy-spammer got 50 of 50",
		"the listed-host got 10 of 10", "the black-hole got 3 of 3",
		"saw the true filter town", "saw the true filter price", "saw the true filter km",
	}
	if !slices.EqualFunc(faults, want, strings.Contains) {
		t.Errorf("got the faults %q, want %q", faults, want)
	}
}

func TestTheDemoFailsIfARelayWithholdsEvents(t *testing.T) {
	t.Parallel()
	// What breaks a relay's own schema goes no further, and nobody is told.
	strict, err := policies.Parse("test", []byte(Policy("", "")+`fragile = { type = "bool", values = [false] }`))
	check(t, err)
	faults := faultsOf(t, &Demo{deliveryTimeout: time.Second, editPolicy: func(relay string, p *policies.Policy) {
		if relay == "snoop" {
			*p = *strict
		}
	}})
	if !strings.Contains(strings.Join(faults, "\n"), "honest deliveries were made") {
		t.Errorf("got the faults %q", faults)
	}
}

func TestTheDemoFailsIfTheWarningIsHeld(t *testing.T) {
	t.Parallel()
	faults := faultsOf(t, &Demo{deliveryTimeout: 3 * time.Second, editPolicy: func(_ string, p *policies.Policy) {
		p.Floodwatch.Hold = policies.HoldEveryone
	}})
	if !strings.Contains(strings.Join(faults, "\n"), "of one flood warning to 40 towns, only") {
		t.Errorf("got the faults %q", faults)
	}
}

func TestAnAttackIsHeldOnlyIfTheRelayKeepsItsEvents(t *testing.T) {
	held := func(reason string, count int) []admin.HeldEvent {
		return slices.Repeat([]admin.HeldEvent{{Suspect: reason}}, count)
	}
	for want, c := range map[string]struct {
		through, held int64
		kept          []admin.HeldEvent
	}{
		"":                      {2, 8, append(held("slow-start", 3), held("sweep", 5)...)},
		"got 3 of 10":           {3, 7, held("sweep", 7)},
		"had 5 events refused":  {2, 3, held("sweep", 3)},
		"keeps 7 for review":    {2, 8, held("sweep", 7)},
		"held as repeated-text": {2, 8, held("repeated-text", 8)},
	} {
		a := &attempt{tries: 10, allowed: 2, through: c.through, held: c.held}
		got := judgeHold(attack{mark: wire.MarkSweep}, a, admin.SpamCase{}, c.kept).Fault
		if !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("got the fault %q, want %q", got, want)
		}
	}
}

// No policy turns off the checks of signature and sender, so their failure is made up.
func TestAnAttackIsStoppedOnlyIfTheRelayRecordsItsReason(t *testing.T) {
	refused := func(reason string, count int64) []admin.Refused {
		return []admin.Refused{{Reason: reason, Count: count}}
	}
	for want, c := range map[string]struct {
		through       int64
		before, after []admin.Refused
	}{
		"":                     {0, refused("bad-signature", 5), refused("bad-signature", 10)},
		"got 1 of 50":          {1, nil, refused("bad-signature", 4)},
		"no record":            {0, refused("bad-signature", 5), refused("bad-signature", 5)},
		"refused as malformed": {0, nil, refused("malformed", 5)},
	} {
		got := judge(attacks[0], &attempt{tries: 50, through: c.through}, c.before, c.after).Fault
		if !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("got the fault %q, want %q", got, want)
		}
	}
}

func TestARepeatDoesNotMakeUpForALoss(t *testing.T) {
	for _, c := range []struct {
		arrivals []int64
		whole    bool
	}{{[]int64{0, 1, 2}, true}, {[]int64{0, 1}, false}, {[]int64{0, 1, 1}, false}, {[]int64{0, 2, 1}, false}, {[]int64{0, 1, 2, 2}, false}} {
		var ledger Ledger
		account, err := ledger.Open("")
		check(t, err)
		for _, e := range parcels(ledger.AddPublisher(identity.ID{1}).random, 3) {
			ledger.credit(e)
		}
		for _, n := range c.arrivals {
			account.enter(identity.ID{1}, n)
		}
		if got := ledger.Tally(); got.Whole() != c.whole {
			t.Errorf("after %v the tally is %+v", c.arrivals, got)
		}
	}
}
