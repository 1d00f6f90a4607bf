package authority

import (
	"crypto/ed25519"
	"errors"
	"net/netip"
	"slices"
	"time"

	"filippo.io/age"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/idtoken"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

// enrolJob gives a credential for an OIDC token. It takes the lock only once that is verified.
func (a *Authority) enrolJob(now time.Time, addr netip.Addr, key ed25519.PublicKey, request *wire.Enrolment) (*identity.Credential, *wire.Refusal) {
	rule, claims, r := a.verifyJob(now, key, request)
	if r != nil {
		return nil, r
	}
	name, missing := rule.NameFor(claims)
	if missing != "" {
		return nil, wire.Refuse(wire.NotGranted, "the OIDC token lacks the claim %q, of which the relay's rule makes a name; ask its operator", missing)
	}
	unlock, r := a.lock()
	defer unlock()
	if r != nil {
		return nil, r
	}
	t, label, id := a.Trust(), jobLabel(rule), identity.IDOf(key)
	if t.revoked.Has(inviteEntry(label)) || t.revoked.Has(id.String()) {
		return nil, wire.Refuse(wire.Revoked, "this key, or the rule %q for its OIDC token, was revoked; ask the relay's operator", rule.ID)
	}
	if h := a.register.get(id); h.Name != "" && h.Share != jobShare {
		return nil, wire.Refuse(wire.Invalid, "this key already has another credential; enrol with a new key")
	}
	terms := admin.Terms{
		Name: name, Publish: rule.Publish, Subscribe: rule.Subscribe, Wide: rule.Wide,
		Rate: rule.Rate, ByteRate: admin.DefaultByteRate(rule.Rate), TTL: admin.Seconds(time.Duration(rule.TTL).Seconds()),
	}
	granted, err := terms.Claims(now)
	granted.Invite = label
	var cred *identity.Credential
	if err == nil {
		cred, err = t.issuer.Issue(key, granted)
	}
	if err != nil {
		return nil, wire.Refuse(wire.NotGranted, "the relay cannot issue what its rule %q promises: %v; ask its operator", rule.ID, err)
	}
	if r := a.keepJobName(now, addr, rule, cred); r != nil {
		return nil, r
	}
	a.register.note(id, jobShare, func(h *holder) { h.describe(cred) })
	// Not in the audit log, which jobs would fill.
	a.setup.Log.Info("enrolled by OIDC", "rule", rule.ID, "name", name, "id", id, "subject", claims["sub"], "address", addr)
	return cred, nil
}

// verifyJob returns the first rule that a request's token meets. Only that rule's provider is asked for keys.
func (a *Authority) verifyJob(now time.Time, key ed25519.PublicKey, request *wire.Enrolment) (*policies.OIDCRule, map[string][]string, *wire.Refusal) {
	t, rules := a.Trust(), a.setup.Policy.Load().Enrolment.OIDC
	switch {
	case t.issuer == nil:
		return nil, nil, errNoIssuer
	case len(rules) == 0:
		return nil, nil, wire.Refuse(wire.NotGranted, "the relay takes no OIDC tokens; its operator can add an [[enrolment.oidc]] rule to the policy")
	case request.Name != "":
		return nil, nil, wire.Refuse(wire.Invalid, "an OIDC rule gives a name of its own; ask for none")
	}
	token, err := admin.OpenOIDC(request.OIDC, key, t.issuer.Key)
	if errors.Is(err, age.ErrIncorrectIdentity) {
		return nil, nil, wire.Defer(wire.Unavailable, time.Second, "the OIDC token is sealed to another issuer; the relay that was dialled may not have renewed its credential since a rotation, so try again or dial another")
	}
	var claims map[string][]string
	if err == nil {
		claims, err = idtoken.Claims(token)
	}
	if err != nil {
		return nil, nil, wire.Refuse(wire.Untrusted, "the OIDC token cannot be read (%.160q); give the provider's ID token as it came", err.Error())
	}
	i := slices.IndexFunc(rules, func(r policies.OIDCRule) bool { return r.Admits(claims) })
	if i < 0 {
		return nil, nil, wire.Refuse(wire.NotGranted, "no rule of the relay admits an OIDC token with the issuer %.100q, the audience %.80q and the claims of %.160q; ask its operator",
			claims["iss"], claims["aud"], claims["sub"])
	}
	return &rules[i], claims, a.jobs.verifier.Verify(now, token, &rules[i], rules, a.setup.Log)
}
