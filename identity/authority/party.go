package authority

import (
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
)

// A Party is an identity, which the relay need not have seen.
type Party struct {
	admin.Holder
	// Keys has the id of every key that has stood for it. Live has only the one asked
	// about and those that may still connect.
	Keys, Live []identity.ID
	// RevokedUnder has the roots of the other organisations that have revoked the id.
	RevokedUnder []identity.ID
}

// Party returns what is known of an id.
func (a *Authority) Party(now time.Time, id identity.ID) Party {
	h := a.register.get(id)
	p := Party{Holder: admin.Holder{ID: id}, Keys: a.Lineage(id)}
	switch {
	case h.ID == id:
		a.fillTerms(&h)
		p.Holder = a.shown(now, &h)
	case a.Trust().revoked.Has(id.String()):
		p.State = "revoked"
	}
	for root, revoked := range a.Trust().partners {
		if revoked.Has(identity.RevokedUnder(root, id.String())) {
			p.RevokedUnder = append(p.RevokedUnder, root)
		}
	}
	for _, key := range p.Keys {
		if other := a.register.get(key); key == id || !other.replaced() || now.Before(other.Until) {
			p.Live = append(p.Live, key)
		}
	}
	return p
}

// IsAdmin reports whether the relay knows an id as that of an admin who is not revoked.
func (a *Authority) IsAdmin(id identity.ID) bool {
	h := a.register.get(id)
	return slices.Contains(h.Roles, identity.RoleAdmin) && a.state(time.Now(), &h) != "revoked"
}
