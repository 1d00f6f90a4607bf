package identity_test

import (
	"crypto/ed25519"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
)

func TestTheCustodianIsNamedBesideItsDevice(t *testing.T) {
	_, root, _ := ed25519.GenerateKey(nil)
	roles, everything := []identity.Role{identity.RoleIssuer, identity.RoleRelay}, []identity.Grant{{Type: event.AnyType}}
	issue := func(by *identity.Identity, c identity.Claims) *identity.Identity {
		t.Helper()
		public, key, _ := ed25519.GenerateKey(nil)
		c.Expires = time.Now().Add(time.Hour)
		if c.Publish == nil {
			c.Publish = everything
		}
		cred, err := identity.IssueFromRoot(root, public, c)
		if by != nil {
			cred, err = by.Issue(public, c)
		}
		if err != nil {
			t.Fatal(err)
		}
		return &identity.Identity{Key: key, Credential: cred}
	}
	issuer := issue(nil, identity.Claims{Name: "issuer", Roles: roles})
	field := issue(issuer, identity.Claims{Name: "field", Roles: roles})
	hub, van := issue(issuer, identity.Claims{Name: "hub", Roles: roles[1:]}), issue(field, identity.Claims{Name: "van", Roles: roles[1:]})
	for _, c := range []struct {
		issuer, relay *identity.Identity
		want          string
	}{{issuer, hub, "hub"}, {issuer, van, "field/van"}, {field, van, "field/van"}, {field, field, "field"}, {field, hub, "field/hub"}} {
		device := issue(c.issuer, identity.Claims{Name: "gauge", Custodian: c.relay.Credential.CustodianFor(c.issuer.Credential)}).Credential
		if by := device.Signer(); by.CustodianName != c.want || by.CustodianID != c.relay.Credential.Signer().ID {
			t.Errorf("got %+v, want %s", by, c.want)
		}
	}

	// Each filter must read alike in a subscription and in a publish grant, and lose nothing on a link.
	e, _ := event.ParseJSON([]byte(`{"via": "field/van"}`))
	for text, want := range map[string][2]bool{ // of a device, and of a party that holds its own key
		"$custodian = 'field/van'":                           {true, false},
		"$custodian = '" + van.Credential.Signer().ID + "'":  {true, false},
		"$custodian <> '" + hub.Credential.Signer().ID + "'": {true, false},
		"$custodian NOT IN ('hub')":                          {true, false},
		"$custodian LIKE 'field/%'":                          {true, false},
		"$custodian = 'issuer'":                              {false, false},
		"$custodian IS NULL":                                 {false, true},
		"$custodian IS NULL OR $custodian = 'field/van'":     {true, true},
		"via = $custodian":                                   {true, false},
		"via <> $custodian":                                  {false, false},
	} {
		f, err := filter.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		for i, held := range []identity.Custodian{van.Credential.CustodianFor(issuer.Credential), {}} {
			cred := issue(issuer, identity.Claims{Name: "gauge", Custodian: held, Publish: []identity.Grant{{Type: "tide", Filter: f}}}).Credential
			scope, _ := cred.PublishScope("tide")
			if f.Match(e, cred.Signer()) != want[i] || scope.Allows(e, cred.Signer()) != want[i] || want[i] && !identity.Portable(f).Match(e, cred.PortableSigner()) {
				t.Errorf("%s, with the custodian %q: want %v", text, held.Name, want[i])
			}
		}
	}
}
