package identity

import (
	"testing"
	"time"
)

// chainUnder returns the chain of the last of some parties, which are below the named root and its issuer.
func chainUnder(root string, parties ...Claims) string {
	key := keyFor(root + " issuer")
	id := &Identity{Key: key, Credential: must(IssueFromRoot(keyFor(root), public(key), issuerClaims("issuer", "*")))}
	for _, c := range parties {
		key = keyFor(id.Credential.String() + c.Name)
		id = &Identity{Key: key, Credential: must(id.Issue(public(key), c))}
	}
	return id.Credential.String()
}

// federation trusts "partner" as coastguard, "third" under no name, and "former" as our own.
func federation() Roots {
	all, end := []string{"*"}, epoch.Add(time.Hour)
	r, _ := NewRoots(public(rootKey), public(keyFor("ours"))).With(epoch, []string{
		must(ourIssuer().Vouch(public(keyFor("partner")), "coastguard", all, true, end)),
		must(ourIssuer().Vouch(public(keyFor("third")), "", all, true, end)),
		must(ourIssuer().VouchFormer(public(keyFor("former")), end)),
		succession("partner", "next partner", end),
		succession("third", "next third", end),
	})
	return r
}

func TestANameMeansOneParty(t *testing.T) {
	r, usgs, field := federation(), claimsFor("usgs"), issuerClaims("field", "*")
	posing := chainUnder("ours", issuerClaims("coastguard", "*"), usgs)
	for chain, want := range map[string][2]string{
		chainUnder("ours", usgs):                       {"usgs", "issuer"},
		chainUnder("former", usgs):                     {"usgs", "issuer"},
		chainUnder("ours", field, usgs):                {"field/usgs", "field"},
		chainUnder("partner", usgs):                    {"coastguard/usgs", "coastguard/issuer"},
		chainUnder("next partner", field, usgs):        {"coastguard/field/usgs", "coastguard/field"},
		chainUnder("partner", claimsFor("field/usgs")): {"coastguard/field%2Fusgs", "coastguard/issuer"},
		chainUnder("ours", claimsFor("a%2Fb 5%")):      {"a%252Fb 5%", "issuer"},
		chainUnder("next third", usgs):                 {idFor("third").String() + "/usgs", idFor("third").String() + "/issuer"},
		posing:                                         {must(r.Verify(posing)).Sponsors()[0].ID.String() + "/usgs", "coastguard"},
	} {
		c := must(r.Verify(chain))
		name, issuer := r.Names(c.Naming())
		if got := [2]string{c.Name(), c.Signer().IssuerName}; got != want || got != [2]string{name, issuer} {
			t.Errorf("got %q, and %q of %q from its naming; want %q", got, name, issuer, want)
		}
	}
}

func TestAPublishGrantIsReadAlikeEverywhere(t *testing.T) {
	const own = "gauge: station = $publisher"
	for _, test := range []struct {
		parties         []Claims
		passes, refused string
	}{
		{[]Claims{claimsFor("d1", own+" AND $publisher = 'd1' AND $issuer = 'issuer'")}, "d1", "coastguard/d1"},
		{[]Claims{issuerClaims("field", own), claimsFor("d1", own)}, "field/d1", "d1"},
		{[]Claims{issuerClaims("field", "gauge"), claimsFor("d1", own+" AND $publisher = 'd1'")}, "d1", "d2"},
	} {
		for _, r := range []Roots{federation(), NewRoots(public(keyFor("partner")))} {
			c := must(r.Verify(chainUnder("partner", test.parties...)))
			s, _ := c.PublishScope("gauge")
			allows := func(station string) bool { return s.Allows(eventOf(`{"station":"`+station+`"}`), c.Signer()) }
			if !allows(test.passes) || !allows(c.ID().String()) || allows(test.refused) || !s.Covers(c.OwnFilter("gauge", grants(own)[0].Filter)) {
				t.Errorf("%s under %v: want %s and its id, and not %s", c.Name(), s, test.passes, test.refused)
			}
		}
	}
}

func TestAPartnersGrantMeansItsOwnNames(t *testing.T) {
	r := federation()
	for grant, want := range map[string][3]bool{ // of its own usgs, ours and the third's
		"gauge: $publisher = 'usgs'":        {true, false, false},
		"gauge: $publisher = 'survey/usgs'": {false, true, true},
		"gauge: $publisher <> 'usgs'":       {false, true, true},
		"gauge: $issuer = 'issuer'":         {true, false, false},
	} {
		relay := claimsFor("relay", grant)
		relay.Subscribe = nil
		subscribes, _ := must(r.Verify(chainUnder("partner", claimsFor("desk", grant)))).SubscribeScope("gauge")
		carries, _ := must(r.Verify(chainUnder("partner", relay))).CarryScope("gauge")
		for i, root := range []string{"partner", "ours", "third"} {
			e, by := eventOf(`{"x":1}`), must(r.Verify(chainUnder(root, claimsFor("usgs")))).Signer()
			if subscribes.Allows(e, by) != want[i] || carries.Allows(e, by) != want[i] || carries.Knows(by) != (i == 0) {
				t.Errorf("%s of %s: want %v", grant, by.Name, want[i])
			}
		}
	}
}
