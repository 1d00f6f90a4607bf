package identity

import (
	"slices"
	"testing"
	"time"
)

// below signs c as the next step of chain, with the key of signer and naming parent
// as its issuer.
func below(chain, signer, parent string, c Claims) string {
	return must(signToken(keyFor(signer), idFor(parent), public(keyFor(c.Name)), c)) + "~" + chain
}

func idFor(name string) ID { return IDOf(public(keyFor(name))) }

func sponsorNames(c *Credential) (names []string) {
	for _, s := range c.Sponsors() {
		names = append(names, s.Name)
	}
	return names
}

func TestReissueKeepsTheHolderBelowItsIssuer(t *testing.T) {
	top, team, alice := issuerClaims("top", "wide *"), issuerClaims("team", "alert: n > 1"), claimsFor("alice", "wide *")
	top.Roles, alice.Roles = allRoles, allRoles
	top.Expires, team.Allowance = epoch.Add(24*time.Hour), Allowance{Events: 5, Burst: 5}
	steps := must(roots.Verify(signChain(top, team, alice))).Steps()[:2]
	for i := range steps {
		steps[i].Expires = epoch.Add(2 * time.Hour)
	}
	c := must(roots.Verify(must(newIssuer(top).Reissue(steps)).String()))

	if got := c.Steps(); !got[0].Proxied || got[1].Proxied || !c.Expires().Equal(epoch.Add(2*time.Hour)) {
		t.Errorf("the steps are %+v", got)
	}
	if c.Signer().IssuerID != idFor("team").String() || !slices.Equal(sponsorNames(c), []string{"team", "top"}) {
		t.Errorf("signer %+v, sponsors %v", c.Signer(), sponsorNames(c))
	}
	alerts, _ := c.PublishScope("alert")
	if _, other := c.PublishScope("flight"); other || alerts.Wide() || alerts.Allows(eventOf(`{"n":1}`), nil) || !alerts.Allows(eventOf(`{"n":2}`), nil) {
		t.Errorf("the holder may publish %v, and flights: %v", alerts, other)
	}
	if c.Has(RoleAdmin) || c.Allowance() != team.Allowance {
		t.Errorf("admin: %v, allowance: %v", c.Has(RoleAdmin), c.Allowance())
	}
}

func TestOnlyTheTopIssuerSignsInAnothersStead(t *testing.T) {
	top, team, alice := issuerClaims("top", "*"), issuerClaims("team", "*"), claimsFor("alice", "*")
	chain := signChain(top, team)
	for _, signer := range []string{"stranger", "alice", "root"} {
		wantUntrusted(t, below(chain, signer, "team", alice), "not the next key")
	}
	wantUntrusted(t, below(chain, "top", "top", alice), "iss is not the next key")
	wantUntrusted(t, below(chain, "top", "stranger", alice), "iss is not the next key")
	wantUntrusted(t, below(signChain(top, claimsFor("bob", "*")), "top", "bob", alice), "not an issuer")
	wantUntrusted(t, must(signToken(rootKey, idFor("team"), public(keyFor("alice")), alice)), "iss is not the next key")

	// A delegate puts a rival's key below itself, to issue in the rival's name.
	wantUntrusted(t, below(signChain(top, team, issuerClaims("rival", "*")), "team", "rival", alice), "directly below the root")
}

func TestReissueRefuses(t *testing.T) {
	top := newIssuer(issuerClaims("top", "*"))
	alice := []Step{{Key: public(keyFor("alice")), Claims: claimsFor("alice", "*")}}
	_, err := top.Reissue(nil)
	wantError(t, err, "at least one step")
	_, err = newIssuer(claimsFor("bob", "*")).Reissue(alice)
	wantError(t, err, "not an issuer")
	_, err = (&Identity{Key: keyFor("stranger"), Credential: top.Credential}).Reissue(alice)
	wantError(t, err, "not the next key")
}
