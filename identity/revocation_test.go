package identity

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func TestRevocationReachesAllBelow(t *testing.T) {
	team, alice := issuerClaims("team", "*"), claimsFor("alice", "*")
	team.Invite, alice.Invite = "teams", "fleet"
	upper := signChain(issuerClaims("top", "*"), team)
	id := func(name string) string { return idFor(name).String() }
	ours := []string{id("alice"), id("team"), id("top"), id("root"), "invite:teams", "invite:fleet"}
	everyone := append([]string{id("pat"), id("partner"), id("bob"), "fleet", "invite:", "alice"}, ours...)

	r := rootsWith(vouchForPartner(false, "*"))
	for name, tc := range map[string]struct {
		chain string
		cutBy []string
	}{
		"issued":  {below(upper, "team", "team", alice), ours},
		"proxied": {below(upper, "top", "team", alice), ours},
		"issuer":  {upper, []string{id("team"), id("top"), id("root"), "invite:teams"}},
		"vouched": {under("partner", "pat").String(), []string{id("pat"), id("partner"), id("top"), id("root")}},
	} {
		c := must(r.Verify(tc.chain))
		for _, entry := range everyone {
			if err := (Revocations{}).With(entry).Check(c); errors.Is(err, ErrRevoked) != slices.Contains(tc.cutBy, entry) {
				t.Errorf("%s, with %s revoked: %v", name, entry, err)
			}
		}
	}
}

func TestRevocationsAreImmutable(t *testing.T) {
	one := Revocations{}.With("b")
	two := one.With("a", "b")
	if one.Has("a") || one.Len() != 1 || !slices.Equal(two.List(), []string{"a", "b"}) {
		t.Errorf("the sets are %v and %v", one.List(), two.List())
	}
}

func TestRevocationsAreASet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var r Revocations
	want := map[string]bool{}
	for range 100 {
		var more []string
		for range random.IntN(8) {
			more = append(more, strconv.Itoa(random.IntN(300)))
			want[more[len(more)-1]] = true
		}
		old, before := r, r.List()
		r = r.With(more...)
		probe := strconv.Itoa(random.IntN(300))
		if !slices.Equal(r.List(), slices.Sorted(maps.Keys(want))) || r.Has(probe) != want[probe] || !slices.Equal(old.List(), before) {
			t.Fatalf("%q with %q gave %q", before, more, r.List())
		}
	}
}
