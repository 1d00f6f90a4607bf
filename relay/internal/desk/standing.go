package desk

import (
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
)

// Standings returns a function that gives an identity's standing as `why` would, but quickly
// enough to ask about every one: it leaves out addresses and outside zones.
func (d *Desk) Standings(now time.Time) func(*admin.Holder) (standing string, latest *admin.Verdict) {
	stated := &d.policyEntries().Table
	return func(h *admin.Holder) (string, *admin.Verdict) {
		dossier := admin.Dossier{Credential: h.State, Admin: slices.Contains(h.Roles, identity.RoleAdmin)}
		keys := []lists.Key{idKey(h.ID)}
		if h.Domain != "" {
			keys = append(keys, lists.Key{Domain: strings.ToLower(h.Domain)})
		}
		for _, key := range keys {
			dossier.Findings = slices.Concat(dossier.Findings, findings(now, admin.FromList, &d.table, key), findings(now, admin.FromPolicy, stated, key))
		}
		if v, ok := d.setup.Ladder.Verdict(now, h.ID); ok {
			dossier.Verdict = new(v)
		}
		return standing(now, &dossier), dossier.Verdict
	}
}
