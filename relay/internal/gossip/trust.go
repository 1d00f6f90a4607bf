package gossip

import (
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// bundleSubject is that of the issuer's trust bundle. Any other carries only successions.
var bundleSubject pla.StreamID

func fixed(subject pla.StreamID, signer *identity.Identity, body []byte) announcement {
	return announcement{subject: subject, signer: signer, version: string(body), body: func() []byte { return body }}
}

// trustBundles returns the organisation's trust bundle, and its successions under each replaced root.
func trustBundles(now time.Time, trust *authority.Trust) (announcements []announcement) {
	if trust.Voucher() == nil {
		return nil
	}
	for _, former := range trust.FormerIdentities(now) {
		root := former.Credential.Root()
		s := fixed(pla.StreamID(root[:]), former, encode(authority.TrustBundle{Statements: trust.Successions()}))
		s.until = former.Credential.Expires()
		announcements = append(announcements, s)
	}
	whole := fixed(bundleSubject, trust.Voucher(), encode(trust.Bundle()))
	whole.entries = rootEntries(trust.Bundle().Trusted)
	return append(announcements, whole)
}

func rootEntries(roots []admin.Trusted) entries {
	all := entries{}
	for _, r := range roots {
		all[r.Root.String()] = entryOf(r, time.Time{})
	}
	return all
}

func (g *Gossip) applyTrust(now time.Time, n *wire.Notice, by *identity.Credential) (keep bool, _ *wire.Refusal) {
	bundle, r := parse[authority.TrustBundle](n.Body, "trust")
	whole := n.Stream == bundleSubject
	switch {
	case r != nil:
		return false, r
	case whole && !authority.MayVouch(by):
		return false, wire.Refuse(wire.NotGranted, "trusted roots are signed by %q, which is not its root's issuer; only that can name them", by.Name())
	case !validNow(now, by) || !whole && !by.Has(identity.RoleRelay):
		return false, nil
	}
	if _, foreign := by.Voucher(); whole && !foreign {
		g.setup.Authority.LearnBundle(now, by, n.First, bundle)
		g.relearnTrust(now, n, by, bundle)
	}
	g.setup.Authority.LearnSuccessions(now, bundle.Statements) // a root signs each, so anyone may bring them
	return true, nil
}

// relearnTrust takes a bundle of this relay's own issuer, or of one that has replaced it since the home was backed up.
func (g *Gossip) relearnTrust(now time.Time, n *wire.Notice, by *identity.Credential, bundle authority.TrustBundle) {
	issuer := g.setup.Authority.Trust().Voucher()
	if issuer == nil || by.ID() != issuer.Credential.ID() && !by.Claims().IssuedAt.After(issuer.Credential.Claims().IssuedAt) {
		return
	}
	g.setup.Authority.RelearnRetired(now, bundle.Retired)
	g.setup.Authority.RelearnAmendments(now, bundle)
	g.relearn(now, n, rootEntries(bundle.Trusted), false, func(l lesson) error {
		added := slices.DeleteFunc(slices.Clone(bundle.Trusted), func(r admin.Trusted) bool { return !slices.Contains(l.set, r.Root.String()) })
		return g.setup.Authority.RelearnRoots(now, added, parseAll(l.removed, identity.ParseID))
	})
}

// IssuersRelay returns the relay that has the issuer of a party's organisation, as that issuer's trust bundle names it.
func (g *Gossip) IssuersRelay(of *identity.Credential) (relay identity.ID, known bool) {
	trust := g.setup.Authority.Trust()
	if of.OfOwnOrganisation() { // a cluster's other processes hear no notices, but share what was learned of them
		relay = trust.Bundle().Relay
		return relay, relay != identity.ID{}
	}
	var latest time.Time
	for n := range g.Notices.All {
		if n.Kind != pla.KindTrust || n.Stream != bundleSubject {
			continue
		}
		if by := g.Verify(n.Chain); by != nil && identity.SameOrganisation(by, of) && !trust.Revoked(by) && by.Claims().IssuedAt.After(latest) {
			bundle, _ := parse[authority.TrustBundle](n.Body, "trust") // it has parsed before
			relay, latest = bundle.Relay, by.Claims().IssuedAt
		}
	}
	return relay, relay != identity.ID{}
}
