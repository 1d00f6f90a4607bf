package identity

import "testing"

func TestHolderIsTheLastInTheChain(t *testing.T) {
	const own = "cmd: $topic[1] = $holder"
	root := newIssuer(issuerClaims("issuer", "*"))
	delegate := func(grant string) *Identity {
		key := keyFor("field")
		return &Identity{Key: key, Credential: must(root.Issue(public(key), issuerClaims("field", grant)))}
	}
	for _, c := range []struct {
		issuer      *Identity
		grant, gets string
	}{
		{root, own, "d1"},
		{delegate("cmd: to = $holder"), "cmd: to = $holder", "field/d1"},
		{delegate("cmd: to = $holder"), "cmd", "field/d1"},
	} {
		cred := must(c.issuer.Issue(public(keyFor("d1")), claimsFor("d1", c.grant)))
		scope, _ := cred.SubscribeScope("cmd")
		for _, to := range []string{"d1", "d2", "field", "field/d1", "$holder", cred.ID().String()} {
			e := eventOf(`{"$topic":"cmd/` + to + `","to":"` + to + `"}`)
			if want := to == c.gets || to == cred.ID().String(); scope.Allows(e, root.Credential.Signer()) != want || scope.Cover().Match(e, nil) != want && c.grant != "cmd: to = $holder" {
				t.Errorf("under %q, allowing %s should be %v", scope, to, want)
			}
		}
		if got := cred.Claims().Subscribe[0].String(); got != c.grant {
			t.Errorf("the grant would be renewed as %q", got)
		}
	}
}
