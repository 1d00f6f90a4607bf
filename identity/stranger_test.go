package identity

import "testing"

func TestStrangersAndSponsors(t *testing.T) {
	with := func(c Claims, invite string, singleUse bool) Claims {
		c.Invite, c.SingleUse = invite, singleUse
		return c
	}
	id := func(name string) ID { return IDOf(public(keyFor(name))) }
	issuer, delegate, alice := issuerClaims("issuer", "*"), issuerClaims("delegate", "*"), claimsFor("alice", "*")
	rotated, posing := alice, with(alice, "mine", true)
	rotated.FirstID, posing.FirstID = id("first"), id("other")
	for name, tc := range map[string]struct {
		steps    []Claims
		stranger bool
		sponsor  string
	}{
		"from the root":              {[]Claims{alice}, false, id("alice").String()},
		"issued":                     {[]Claims{issuer, alice}, false, id("alice").String()},
		"with a new key":             {[]Claims{issuer, rotated}, false, id("first").String()},
		"single-use invite":          {[]Claims{issuer, with(alice, "one", true)}, false, "invite:one"},
		"shared invite":              {[]Claims{issuer, with(alice, "many", false)}, true, "invite:many"},
		"a delegate":                 {[]Claims{issuer, delegate}, false, "issuer:" + id("delegate").String()},
		"a delegate's":               {[]Claims{issuer, delegate, posing}, true, "issuer:" + id("delegate").String()},
		"a delegate's delegate's":    {[]Claims{issuer, delegate, issuerClaims("sub", "*"), posing}, true, "issuer:" + id("delegate").String()},
		"an invited delegate's":      {[]Claims{issuer, with(delegate, "one", true), posing}, true, "invite:one"},
		"a shared invite's issuer's": {[]Claims{issuer, with(delegate, "many", false), posing}, true, "invite:many"},
	} {
		direct := must(roots.Verify(signChain(tc.steps...)))
		creds := []*Credential{direct}
		if steps := direct.Steps(); len(steps) > 1 {
			creds = append(creds, must(newIssuer(issuer).Reissue(steps[:len(steps)-1])))
		}
		for _, c := range creds {
			if c.Stranger() != tc.stranger || c.Sponsor() != tc.sponsor {
				t.Errorf("%s: got %t and %s, want %t and %s", name, c.Stranger(), c.Sponsor(), tc.stranger, tc.sponsor)
			}
		}
		foreign := Roots{[]anchor{{publicKey: direct.root.publicKey, limit: grants("*"), voucher: newIssuer(issuer).Credential}}}
		if c := must(foreign.Verify(direct.String())); !c.Stranger() || c.Sponsor() != "root:"+id("root").String() {
			t.Errorf("%s, under another root: got %t and %s", name, c.Stranger(), c.Sponsor())
		}
	}
}
