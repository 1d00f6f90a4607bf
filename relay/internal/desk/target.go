package desk

import (
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/wire"
)

// A target is what an admin has named.
type target struct {
	key   lists.Key
	party authority.Party // zero unless the key is an id
}

func idKey(id identity.ID) lists.Key { return lists.Key{ID: id.String()} }

// aim reads a target. A party's name comes before a domain that is spelled the same,
// but after everything else, since any issuer can choose it.
func (d *Desk) aim(now time.Time, text string) (target, *wire.Refusal) {
	key, err := lists.ParseKey(text)
	if err == nil && key.ID == "" && (key.Domain == "" || strings.ContainsAny(text[:1], ".*=")) {
		return target{key: key}, nil
	}
	id, found, r := d.setup.Authority.Find(text)
	switch {
	case r != nil:
		return target{}, r
	case found:
		return target{idKey(id), d.setup.Authority.Party(now, id)}, nil
	case err == nil && key.ID == "":
		return target{key: key}, nil
	case err != nil && strings.ContainsAny(text, "./:"):
		return target{}, wire.Refuse(wire.Invalid, "%v", err)
	}
	return target{}, wire.Refuse(wire.Invalid, "the relay knows no identity called %.80q; `weir ids` lists them, or give an id, an address, a prefix or a domain", text)
}

func (t *target) kind() string {
	switch {
	case t.key.ID != "":
		return "identity"
	case t.key.Domain != "":
		return "domain"
	case t.key.Prefix.IsSingleIP():
		return "address"
	}
	return "prefix"
}

func (t *target) admin() bool { return slices.Contains(t.party.Roles, identity.RoleAdmin) }

// keys returns the target's key, or for an identity those of the given ids.
func (t *target) keys(ids []identity.ID) (keys []lists.Key) {
	if t.key.ID == "" {
		return []lists.Key{t.key}
	}
	for _, id := range ids {
		keys = append(keys, idKey(id))
	}
	return keys
}
