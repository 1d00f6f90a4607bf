package authority

import (
	"slices"
	"strings"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/spelling"
	"github.com/weir-relay/weir/internal/wire"
)

// Find takes any id, or a name or a short id that one holder has. It reports false if target is
// none of those, and refuses one that several have. Those that can no longer connect count for
// a name only if no other has it.
func (a *Authority) Find(target string) (identity.ID, bool, *wire.Refusal) {
	a.noteIssued(a.Trust().home)
	if id, err := identity.ParseID(strings.ToLower(target)); err == nil {
		return id, true, nil
	}
	named := a.named(target)
	live := slices.DeleteFunc(slices.Clone(named), func(h holder) bool { return !a.isLive(&h) })
	if len(live) > 0 {
		named = live
	}
	// Neither reading comes first, since a party can name itself after another's short id.
	found := a.withShortID(target)
	for _, h := range named {
		if !slices.Contains(found, h.ID) {
			found = append(found, h.ID)
		}
	}
	switch len(found) {
	case 0:
		return identity.ID{}, false, nil
	case 1:
		return found[0], true, nil
	case len(named):
		return identity.ID{}, false, wire.Refuse(wire.Invalid, "%d identities are called %q; give the id of one, from `weir ids`", len(found), target)
	default:
		return identity.ID{}, false, wire.Refuse(wire.Invalid, "%q is the name or the short id of %d identities; give the whole id of one, from `weir ids`", target, len(found))
	}
}

func (a *Authority) withShortID(target string) (ids []identity.ID) {
	start := admin.ParseShortID(target)
	if start == "" {
		return nil
	}
	for _, h := range a.register.where(func(h *holder) bool { return strings.HasPrefix(h.ID.String(), start) }) {
		ids = append(ids, h.ID)
	}
	return ids
}

func (a *Authority) unknownTarget(target string) *wire.Refusal {
	return wire.Refuse(wire.Invalid, "the relay knows no identity or invite called %.80q%s; `weir ids` and `weir invites` list them", target, a.Namesake(target))
}

// Similar returns the name that a text misspells by one letter or by its case, or else "".
func (a *Authority) Similar(text string) string {
	text = strings.ToLower(text)
	near := a.register.where(func(h *holder) bool {
		longer := len(h.Name) - len(text)
		return longer >= -1 && longer <= 1 && spelling.Distance(strings.ToLower(h.Name), text) <= 1
	})
	if len(near) == 0 {
		return ""
	}
	return slices.MinFunc(near, func(x, y holder) int { return strings.Compare(x.Name, y.Name) }).Name
}
