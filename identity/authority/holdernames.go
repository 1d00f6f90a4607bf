package authority

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-relay/weir/identity"
)

// rename gives every holder the name that it has under roots. One whose root is no longer trusted keeps its last.
func (r *register) rename(roots identity.Roots) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, h := range r.holders {
		unqualified := h.Naming.Name == ""
		if unqualified {
			h.Naming = h.storedNaming()
		}
		if name, issuer := roots.Names(h.Naming); h.Naming.Name != "" && (unqualified || roots.Trusts(h.Naming.Root)) {
			h.Name, h.IssuerName = name, issuer
		}
	}
}

// storedNaming is for a record that has only the given names of the holder and its issuer.
func (h *holder) storedNaming() identity.Naming {
	var above []identity.ID // the root, then the issuers, nearest first
	for _, entry := range h.Under {
		if id, err := identity.ParseID(entry); err == nil {
			above = append(above, id)
		}
	}
	if len(above) == 0 {
		return identity.Naming{}
	}
	n := identity.Naming{Root: above[0], Name: identity.NamePart(h.Name), IssuerName: identity.NamePart(h.IssuerName)}
	if len(above) > 2 {
		n.Delegate = above[len(above)-2]
		if len(above) > 3 {
			n.IssuerName = n.Delegate.String() + identity.NameSeparator + n.IssuerName
		}
		n.Name = n.IssuerName + identity.NameSeparator + n.Name
	}
	return n
}

// named returns the holders with a name. Failing that, it is a name as this relay's own issuer gave it,
// which differs if that is a delegate, or if it has a separator.
func (a *Authority) named(name string) []holder {
	called := func(name string) []holder {
		return a.register.where(func(h *holder) bool { return h.Name == name && !h.replaced() })
	}
	if found := called(name); len(found) > 0 {
		return found
	}
	return called(a.Trust().IssuedName(name))
}

// IssuedName returns the full name of a party to which the relay's issuer gives a name.
func (k *keys) IssuedName(given string) string {
	if k.issuer == nil || len(k.issuer.Credential.Sponsors()) == 0 {
		return identity.NamePart(given)
	}
	return k.issuer.Credential.Name() + identity.NameSeparator + identity.NamePart(given)
}

// Namesake returns a hint for a name that nobody has, if a delegate or another organisation has given it, and else "".
func (a *Authority) Namesake(name string) string {
	others := a.register.where(func(h *holder) bool { return strings.HasSuffix(h.Name, identity.NameSeparator+name) })
	if len(others) == 0 {
		return ""
	}
	first := slices.MinFunc(others, func(x, y holder) int { return strings.Compare(x.Name, y.Name) })
	return fmt.Sprintf(" (did you mean %q?)", first.Name)
}
