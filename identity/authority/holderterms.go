package authority

import (
	"fmt"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
)

const (
	// maxShownGrants bounds the bytes that are kept of a holder's grants in one direction.
	maxShownGrants = 2 << 10
	// maxFilled bounds the credentials that one listing verifies.
	maxFilled = 1000
)

// describeTerms takes in the name and the grants of a credential, unless one that was issued later is known.
func (h *holder) describeTerms(cred *identity.Credential) {
	own, hash := cred.Claims(), cred.Hash()
	if own.IssuedAt.Before(h.Issued) {
		return
	}
	h.Issued, h.Hash, h.Naming = own.IssuedAt, hash[:], cred.Naming()
	h.Name, h.IssuerName, h.Roles = cred.Name(), cred.Signer().IssuerName, own.Roles
	h.Custodian, h.CustodianName = cred.Signer().CustodianID, cred.Signer().CustodianName
	h.Publish, h.Subscribe, h.Wide = shownGrants(own.Publish), shownGrants(own.Subscribe), cred.Wide()
}

// describeAmendment takes in the grants and roles that a holder's next credential will have.
func (h *holder) describeAmendment(next *admin.Amendment) {
	given, _ := next.Terms.Claims(h.Issued) // it has passed checkAmendment
	if next.Names("publish") {
		h.Publish = shownGrants(given.Publish)
	}
	if next.Names("subscribe") {
		h.Subscribe = shownGrants(given.Subscribe)
	}
	if next.Names("wide") {
		h.Wide = next.Terms.Wide
	}
	if next.Names("roles") && h.Custodian == "" {
		h.Roles = given.Roles
	}
}

// hasTerms reports whether describeTerms would learn nothing from cred.
func (h *holder) hasTerms(cred *identity.Credential) bool {
	hash := cred.Hash()
	return string(h.Hash) == string(hash[:]) || cred.Claims().IssuedAt.Before(h.Issued)
}

func shownGrants(grants []identity.Grant) (texts []string) {
	room := maxShownGrants
	for i, g := range grants {
		text := g.String()
		switch {
		case room <= 0:
			return append(texts, fmt.Sprintf("… and %d more", len(grants)-i))
		case len(text) > room:
			text = fmt.Sprintf("%.*s…", room, text)
		}
		texts, room = append(texts, text), room-len(text)
	}
	return texts
}

// fillTerms gives a holder that was stored without grants those of its credential on record.
// It reports whether it had one to verify.
func (a *Authority) fillTerms(h *holder) bool {
	if !h.Issued.IsZero() || h.Origin == "" {
		return false
	}
	if cred := a.Verify(h.Origin); cred != nil {
		h.describeTerms(cred)
		a.register.note(h.ID, h.Share, func(h *holder) { h.describeTerms(cred) })
	}
	return true
}
