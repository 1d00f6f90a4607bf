package lists

import (
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/wire"
)

// A target is what an admin has named.
type target struct {
	key   Key
	party authority.Party // zero unless the key is an id
	// similar is a party's name, if the key is a domain that may be a misspelling of it.
	similar string
}

func idKey(id identity.ID) Key { return Key{ID: id.String()} }

// resolve reads a target. A party's name comes before a domain that is spelled the same,
// but after everything else, since any issuer can choose it.
func (m *Manager) resolve(now time.Time, text string) (target, *wire.Refusal) {
	key, err := ParseKey(text)
	if err == nil && key.ID == "" && (key.Domain == "" || strings.ContainsAny(text[:1], ".*=")) {
		return target{key: key}, nil
	}
	id, found, r := m.setup.Authority.Find(text)
	switch {
	case r != nil:
		return target{}, r
	case found:
		return target{key: idKey(id), party: m.setup.Authority.Party(now, id)}, nil
	case err == nil && key.ID == "":
		return target{key: key, similar: m.setup.Authority.Similar(text)}, nil
	case err != nil && strings.ContainsAny(text, ".:"):
		return target{}, wire.Refuse(wire.Invalid, "%v", err)
	}
	return target{}, wire.Refuse(wire.Invalid, "the relay knows no identity called %.80q%s; `weir ids` lists them, or give an id, an address, a prefix or a domain",
		text, m.setup.Authority.Namesake(text))
}

func (t *target) isAdmin() bool { return slices.Contains(t.party.Roles, identity.RoleAdmin) }

// keys returns the target's key, or for an identity those of the given ids.
func (t *target) keys(ids []identity.ID) (keys []Key) {
	if t.key.ID == "" {
		return []Key{t.key}
	}
	for _, id := range ids {
		keys = append(keys, idKey(id))
	}
	return keys
}
