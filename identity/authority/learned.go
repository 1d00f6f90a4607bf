package authority

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
)

// A TrustBundle is whom an organisation trusts, as its issuer tells its other relays.
type TrustBundle struct {
	Statements []string        `json:"statements,omitempty"`
	Trusted    []admin.Trusted `json:"trusted,omitempty"` // what the vouches say, with names, for people
	Retired    []home.Retired  `json:"retired,omitempty"`
	// Amendments are the latest changes of terms, and Forgotten the highest revision of the rest.
	Amendments amendments  `json:"amendments,omitempty"`
	Forgotten  int64       `json:"forgotten,omitzero"`
	Relay      identity.ID `json:"relay,omitzero"` // that has the issuer
}

// learnedTrust is what a relay has been told of its own organisation's trust.
type learnedTrust struct {
	TrustBundle             // the latest, with only its vouches for statements
	Signer      identity.ID `json:"signer,omitzero"`
	Since       time.Time   `json:"since,omitzero"` // the start of the signer's credential
	Seq         uint64      `json:"seq"`
	Successions []string    `json:"successions,omitempty"`
}

// supersedes reports whether a trust bundle is later than the one held. The root dates an issuer's
// credential, so whoever has a replaced issuer's key cannot outbid its successor.
func (h *learnedTrust) supersedes(held *learnedTrust) bool {
	if h.Signer == held.Signer || h.Since.Equal(held.Since) {
		return h.Seq > held.Seq
	}
	return h.Since.After(held.Since)
}

// MayVouch reports whether c is a root's own issuer, whichever organisation's.
func MayVouch(c *identity.Credential) bool {
	steps := c.Steps()
	return len(steps) == 1 && slices.Contains(steps[0].Roles, identity.RoleIssuer) && MayRevoke(c)
}

// Voucher returns the identity with which the relay can sign a trust bundle, or nil.
func (k *keys) Voucher() *identity.Identity {
	if k.issuer == nil || !MayVouch(k.issuer.Credential) {
		return nil
	}
	return k.issuer
}

// Bundle returns what a relay with a Voucher tells the others.
func (t *Trust) Bundle() TrustBundle {
	bundle := t.bundle
	bundle.Statements = t.Statements
	return bundle
}

// ownBundle leaves out the statements. It needs a.writing.
func (a *Authority) ownBundle(now time.Time) (c TrustBundle) {
	for _, id := range a.trustedIDs() {
		c.Trusted = append(c.Trusted, a.trusted[id].Trusted)
	}
	for _, id := range slices.SortedFunc(maps.Keys(a.keys.retired), compareIDs) {
		c.Retired = append(c.Retired, a.keys.retired[id])
	}
	c.Amendments, c.Forgotten = a.amendments.told()
	c.Relay = a.keys.self.Credential.ID()
	// What this relay has learned are keys that were replaced before its store went back in time.
	c.Retired = append(c.Retired, latestRetired(slices.Concat(a.register.replacedRoleKeys(now), a.learned.Retired))...)
	return c
}

// maxReplacedRoleKeys keeps a trust bundle within a notice.
const maxReplacedRoleKeys = 200

// replacedRoleKeys returns the old keys of the issuer's own admins, relays and delegates.
// Other relays would obey them for as long as their credentials last.
func (r *register) replacedRoleKeys(now time.Time) (old []home.Retired) {
	hasRole := func(h *holder) bool { return len(h.Roles) > 0 && h.Share == "" }
	for _, h := range r.where(func(h *holder) bool { return hasRole(h) && h.replaced() && now.Before(h.Expires) }) {
		old = append(old, home.Retired{ID: h.ID, Until: h.Until.UTC()})
	}
	return old
}

// latestRetired returns as many keys as a bundle has room for, the latest first.
func latestRetired(old []home.Retired) []home.Retired {
	slices.SortFunc(old, func(x, y home.Retired) int { return cmp.Or(y.Until.Compare(x.Until), compareIDs(x.ID, y.ID)) })
	return old[:min(len(old), maxReplacedRoleKeys)]
}

// LearnBundle takes a trust bundle whose signer by is our own root's issuer, unless a later
// one is held or the relay writes its own.
func (a *Authority) LearnBundle(now time.Time, by *identity.Credential, seq uint64, c TrustBundle) {
	c.Statements = slices.DeleteFunc(slices.Clone(c.Statements), func(s string) bool { return !identity.IsVouch(s) })
	if len(strings.Join(c.Statements, "")) > maxStatementBytes+8<<10 {
		return // no client could be greeted
	}
	a.learn(now, func(held *learnedTrust) bool {
		next := learnedTrust{TrustBundle: c, Signer: by.ID(), Since: by.Claims().IssuedAt, Seq: seq, Successions: held.Successions}
		if a.keys.Voucher() != nil || !next.supersedes(held) {
			return false
		}
		if was, is := describeTrusted(held.Trusted), describeTrusted(c.Trusted); was != is {
			a.db.Audit(admin.AuditEntry{Time: now.UTC(), By: by.ID(), Name: by.Name(), Action: "trust", Detail: "heard from the mesh that the roots are now: " + is})
		}
		*held = next
		return true
	})
}

func describeTrusted(roots []admin.Trusted) string {
	if len(roots) == 0 {
		return "none"
	}
	var texts []string
	for _, r := range roots {
		texts = append(texts, fmt.Sprintf("%s %.64q for %q", r.Root, r.Name, r.Types))
	}
	return strings.Join(texts, "; ")
}

// learn changes the learned trust. That holds even if the store fails, as neighbours say it
// again after a restart.
func (a *Authority) learn(now time.Time, change func(*learnedTrust) bool) {
	unlock, _ := a.lock()
	defer unlock()
	if change(&a.learned) {
		a.db.LogFailure(a.tables.learned.Put(learnedName, a.learned))
		a.db.LogFailure(a.updateTrust(now))
	}
}
