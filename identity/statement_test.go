package identity

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
)

var halfPast = epoch.Add(30 * time.Minute)

func adminClaims(name string, texts ...string) Claims {
	c := claimsFor(name, texts...)
	c.Roles = allRoles
	return c
}

func ourIssuer() *Identity { return newIssuer(adminClaims("top", "wide *")) }

// under returns a credential with every role and grant from the named root.
func under(root, name string) *Credential {
	c := adminClaims(name, "wide *")
	c.Expires = epoch.Add(24 * time.Hour)
	return must(IssueFromRoot(keyFor(root), public(keyFor(name)), c))
}

func vouchForPartner(wide bool, types ...string) string {
	return must(ourIssuer().Vouch(public(keyFor("partner")), "", types, wide, halfPast))
}

// forceVouch vouches for the partner with none of Vouch's scruples.
func forceVouch(typ, signer, chain string, types ...string) string {
	return must((&statement{Types: types}).sign(typ, keyFor(signer), public(keyFor("partner")), halfPast)) + "~" + chain
}

func succession(old, next string, end time.Time) string {
	return must(Succeed(keyFor(old), public(keyFor(next)), end))
}

func rootsWith(statements ...string) Roots {
	r, _ := roots.With(epoch, statements)
	return r
}

func trusts(r Roots, root string) bool {
	_, err := r.Verify(under(root, "someone").String())
	return err == nil
}

func TestVouchNarrows(t *testing.T) {
	for _, wide := range []bool{false, true} {
		r := rootsWith(vouchForPartner(wide, "alert"))
		c := must(r.Verify(under("partner", "pat").String()))
		for _, d := range []direction{publishing, subscribing} {
			fires, ok := c.scope(d, "alert.fire")
			_, flights := c.scope(d, "flight")
			_, all := c.scope(d, "*")
			if !ok || flights || all || fires.Wide() != wide || fires.Exempt() != wide {
				t.Errorf("wide %v, %s: fires %+v, flights %v, all %v", wide, d, fires, flights, all)
			}
		}
		if voucher, ok := c.Voucher(); !ok || voucher != idFor("top") || c.Has(RoleAdmin) || !c.Has(RoleRelay) || len(r.Keys()) != 1 {
			t.Errorf("voucher %v, roles %v, own roots %d", voucher, c.roles, len(r.Keys()))
		}
	}
}

func TestVouchGivesNoMoreThanItsIssuerHas(t *testing.T) {
	top := adminClaims("top", "wide *")
	top.Roles, top.Allowance = []Role{RoleIssuer, RoleAdmin}, Allowance{Events: 5, Burst: 5}
	vouch := must(newIssuer(top).Vouch(public(keyFor("partner")), "", []string{"*"}, true, epoch.Add(48*time.Hour)))
	c := must(rootsWith(vouch).Verify(under("partner", "pat").String()))
	if c.Has(RoleRelay) || c.Allowance() != top.Allowance || !c.Expires().Equal(top.Expires) {
		t.Errorf("roles %v, allowance %v, expiry %v", c.roles, c.Allowance(), c.Expires())
	}
	if r, _ := roots.With(top.Expires, []string{vouch}); trusts(r, "partner") {
		t.Error("the vouch outlives its issuer")
	}
}

func TestVouchEnds(t *testing.T) {
	vouch := vouchForPartner(false, "alert")
	r := rootsWith(vouch)
	c := must(r.Verify(under("partner", "pat").String()))
	if err := c.ValidAt(halfPast); !errors.Is(err, ErrExpired) || c.ValidAt(epoch) != nil {
		t.Errorf("a credential that was verified in time gives %v", err)
	}
	if later, believed := r.With(halfPast, []string{vouch}); trusts(later, "partner") || len(believed) > 0 {
		t.Error("an expired vouch counts")
	}
	if without, _ := r.With(epoch, nil); trusts(without, "partner") || !trusts(r, "partner") {
		t.Error("With keeps a withdrawn vouch, or changes its receiver")
	}
}

func TestAFormerRootCountsOnlyForWhatItSignedInItsTime(t *testing.T) {
	top := newIssuer(adminClaims("top", "wide *"))
	old := &Identity{Key: keyFor("pat"), Credential: under("partner", "pat")}
	statements := []string{
		must(top.VouchFormer(public(keyFor("partner")), halfPast)),
		must(old.VouchFormer(public(keyFor("thief")), halfPast)),
		succession("partner", "thief", halfPast),
	}
	r, believed := roots.With(halfPast.Add(time.Minute), statements)
	c := must(r.Verify(old.Credential.String()))
	if c.ValidAt(epoch) != nil || !errors.Is(c.ValidAt(halfPast), ErrExpired) || c.Has(RoleAdmin) || trusts(r, "thief") || len(believed) != 1 {
		t.Errorf("expiry %v, roles %v, %d statements believed", c.Expires(), c.roles, len(believed))
	}
	for _, stolen := range []string{"pat", "partner", "top"} {
		if (Revocations{}).With(idFor(stolen).String()).Check(c) == nil {
			t.Errorf("it counts with %s revoked", stolen)
		}
	}
}

func TestWhoMayVouch(t *testing.T) {
	top := adminClaims("top", "wide *")
	for name, chain := range map[string]string{
		"team":     signChain(top, adminClaims("team", "wide *")),
		"no admin": signChain(issuerClaims("no admin", "wide *")),
		"narrow":   signChain(adminClaims("narrow", "*")),
		"filtered": signChain(adminClaims("filtered", "wide alert: n > 1")),
		"flights":  signChain(adminClaims("flights", "wide flight")),
	} {
		id := &Identity{Key: keyFor(name), Credential: must(roots.Verify(chain))}
		if _, err := id.Vouch(public(keyFor("partner")), "", []string{"alert"}, false, halfPast); err == nil {
			t.Errorf("%s can sign a vouch", name)
		}
		if trusts(rootsWith(forceVouch(vouchType, name, chain, "alert")), "partner") {
			t.Errorf("%s is believed", name)
		}
	}
	if trusts(rootsWith(forceVouch(vouchType, "stranger", signChain(top), "alert")), "partner") {
		t.Error("a borrowed credential is believed")
	}
	if trusts(rootsWith(forceVouch(vouchType, "top", signChain(top))), "partner") {
		t.Error("a vouch for no types is believed")
	}
}

func TestTrustIsNotTransitive(t *testing.T) {
	theirs := &Identity{Key: keyFor("pat"), Credential: under("partner", "pat")}
	statements := []string{
		vouchForPartner(true, "*"),
		must(theirs.Vouch(public(keyFor("third")), "", []string{"*"}, true, halfPast)),
	}
	r, believed := rootsWith(statements...).With(epoch, statements)
	if trusts(r, "third") || !slices.Equal(believed, statements[:1]) {
		t.Errorf("%d statements are believed", len(believed))
	}
}

func TestPartnerCannotPoseAsOurIssuer(t *testing.T) {
	chain := below(under("partner", "pat").String(), "pat", "pat", issuerClaims("team", "*"))
	c := must(rootsWith(vouchForPartner(false, "*")).Verify(below(chain, "pat", "team", claimsFor("alice", "*"))))
	if c.Signer().IssuerID != idFor("pat").String() || !slices.Equal(sponsorNames(c), []string{"pat"}) {
		t.Errorf("signer %+v, sponsors %v", c.Signer(), sponsorNames(c))
	}
}

func TestSuccession(t *testing.T) {
	first := succession("root", "second", halfPast)
	r := rootsWith(first, succession("second", "third", epoch.Add(time.Hour)))
	for root, end := range map[string]time.Time{"root": halfPast, "second": epoch.Add(time.Hour), "third": epoch.Add(24 * time.Hour)} {
		if c := must(r.Verify(under(root, "alice").String())); !c.Expires().Equal(end) || !c.Has(RoleAdmin) {
			t.Errorf("under %s: expiry %v, roles %v", root, c.Expires(), c.roles)
		}
	}
	if _, believed := r.With(epoch, []string{first, first}); len(believed) != 1 {
		t.Errorf("a known statement, given twice, is believed %d times", len(believed))
	}
	sooner := rootsWith(first, succession("root", "second", epoch))
	wantError(t, must(sooner.Verify(under("root", "alice").String())).ValidAt(epoch), "was replaced")
}

func TestAPartnersSuccessorIsTrustedAsThePartnerWas(t *testing.T) {
	overlap := epoch.Add(10 * time.Minute)
	r := rootsWith(succession("partner", "heir", overlap), succession("heir", "third", epoch.Add(time.Hour)), vouchForPartner(false, "alert"))
	for root, end := range map[string]time.Time{"partner": overlap, "heir": halfPast, "third": halfPast} {
		c := must(r.Verify(under(root, "pat").String()))
		_, alerts := c.PublishScope("alert")
		_, flights := c.PublishScope("flight")
		if !alerts || flights || c.Has(RoleAdmin) || !c.Expires().Equal(end) || c.Sponsor() != "root:"+idFor("partner").String() {
			t.Errorf("under %s: alerts %v, flights %v, roles %v, ends %v, sponsor %s", root, alerts, flights, c.roles, c.Expires(), c.Sponsor())
		}
		if (Revocations{}).With(RevokedUnder(idFor("partner"), idFor("pat").String())).Check(c) == nil {
			t.Errorf("the partner's revocation misses its party under %s", root)
		}
	}
	if len(r.Keys()) != 1 || trusts(rootsWith(succession("partner", "heir", overlap)), "heir") {
		t.Error("the successor counts as our own, or with no vouch")
	}
}

func TestAPartnerCannotClaimAnotherRootAsItsSuccessor(t *testing.T) {
	other := must(ourIssuer().Vouch(public(keyFor("other")), "", []string{"flight"}, false, halfPast))
	r := rootsWith(vouchForPartner(false, "alert"), succession("partner", "other", halfPast), other)
	c := must(r.Verify(under("other", "olly").String()))
	if _, alerts := c.PublishScope("alert"); alerts || c.FirstRoot() != idFor("other") || r.Successors(idFor("partner")) != nil {
		t.Errorf("it is granted alerts: %v; its first root is %v", alerts, c.FirstRoot())
	}
	former := must(ourIssuer().VouchFormer(public(keyFor("old")), halfPast))
	if trusts(rootsWith(former, succession("old", "thief", halfPast)), "thief") {
		t.Error("a root that we have replaced has named another successor")
	}
}

func TestRetiredRootGainsNothing(t *testing.T) {
	first := succession("root", "second", halfPast)
	endless := payloadWith(object{"exp": time.Time{}.Unix(), "root": cnf(public(keyFor("second")))["jwk"]})
	for name, text := range map[string]string{
		"another successor": succession("root", "thief", halfPast),
		"itself":            succession("root", "root", halfPast),
		"a later end":       succession("root", "second", epoch.Add(time.Hour)),
		"no end":            signRaw(rootKey, `{"alg":"EdDSA","typ":"weir-successor+jwt"}`, endless),
		"a line break":      first + "\n",
	} {
		r, believed := rootsWith(first).With(epoch, []string{text})
		if c := must(r.Verify(under("root", "alice").String())); len(believed) > 0 || len(r.Keys()) != 2 || !c.Expires().Equal(halfPast) {
			t.Errorf("%s: believed %d, roots %d, expiry %v", name, len(believed), len(r.Keys()), c.Expires())
		}
	}
}

func TestEachTokenServesOnePurpose(t *testing.T) {
	// One payload has the claims of every kind, so only the typ tells them apart.
	payload := func(signer string) string {
		return payloadWith(object{"iss": idFor(signer), "root": cnf(public(keyFor("partner")))["jwk"], "types": []string{"*"}})
	}
	for _, typ := range []string{tokenType, vouchType, successorType, "JWT"} {
		header := `{"alg":"EdDSA","typ":"` + typ + `"}`
		byRoot := signRaw(rootKey, header, payload("root"))
		byIssuer := signRaw(keyFor("top"), header, payload("top")) + "~" + ourIssuer().Credential.String()
		_, err := roots.Verify(byRoot)
		got := [3]bool{err == nil, trusts(rootsWith(byIssuer), "partner"), trusts(rootsWith(byRoot), "partner")}
		if got != [3]bool{typ == tokenType, typ == vouchType, typ == successorType} {
			t.Errorf("%s as a credential, a vouch and a succession: %v", typ, got)
		}
	}
}

// FuzzRootsWith also signs its input with the keys that count, to reach past the
// checks of signatures.
func FuzzRootsWith(f *testing.F) {
	issuer := ourIssuer()
	first := succession("root", "second", halfPast)
	f.Add(first + " " + vouchForPartner(true, "alert"))
	for _, signer := range []string{"root", "top"} {
		f.Add(payloadWith(object{"iss": idFor(signer), "root": cnf(public(keyFor("partner")))["jwk"], "types": []string{"a"}}))
	}
	start, ours, theirs := rootsWith(first), under("root", "alice").String(), under("partner", "pat").String()
	f.Fuzz(func(t *testing.T, text string) {
		r, believed := start.With(epoch, append(strings.Fields(text),
			signRaw(rootKey, `{"alg":"EdDSA","typ":"weir-successor+jwt"}`, text),
			signRaw(issuer.Key, `{"alg":"EdDSA","typ":"weir-vouch+jwt"}`, text)+"~"+issuer.Credential.String()))
		if len(r.Keys()) != 2 || must(r.Verify(ours)).Expires().After(halfPast) {
			t.Error("a retired root has gained")
		}
		if c, err := r.Verify(theirs); err == nil && (c.Has(RoleAdmin) || c.Expires().After(issuer.Credential.Expires())) {
			t.Error("a partner has gained")
		}
		if _, again := start.With(epoch, believed); !slices.Equal(again, believed) {
			t.Error("what was believed does not stand alone")
		}
	})
}
