package gossip

import (
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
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
	return append(announcements, fixed(bundleSubject, trust.Voucher(), encode(trust.Bundle())))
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
	if _, foreign := by.Voucher(); !foreign {
		g.setup.Authority.LearnSuccessions(now, bundle.Statements) // a root signs each, so anyone may bring them
		if whole {
			g.setup.Authority.LearnBundle(now, by, n.First, bundle)
		}
	}
	return true, nil
}
