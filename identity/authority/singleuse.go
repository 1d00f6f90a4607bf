package authority

import (
	"cmp"
	"fmt"
	"regexp"
	"sync"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/records"
)

// numbered matches the name of every holder of a shared invite, and of some others.
var numbered = regexp.MustCompile(`-[1-9][0-9]*$`)

// lacksSingleUse reports whether a step does not say that its invite had one use, as our records do.
func (a *Authority) lacksSingleUse(s *identity.Step) bool {
	if s.SingleUse || s.Invite == "" {
		return false
	}
	h := a.register.get(identity.IDOf(s.Key))
	return h.InviteUses == 1 && h.EnrolledBy == s.Invite
}

// fillInviteUses completes the stored holders that do not say how many uses their invite had.
func (a *Authority) fillInviteUses() {
	audited := sync.OnceValue(a.auditedInviteUses)
	for _, h := range a.register.where(func(h *holder) bool {
		return h.InviteUses == 0 && h.EnrolledBy != "" && h.EnrolledBy != openInvite
	}) {
		uses := maxUses // in doubt, it was shared
		switch i := a.invites[h.EnrolledBy]; {
		case i != nil:
			uses = i.Uses
		case a.enrolledUnnumbered(&h):
			uses = 1
		case audited()[h.EnrolledBy] > 0:
			uses = audited()[h.EnrolledBy]
		}
		a.register.note(h.ID, "", func(h *holder) { h.InviteUses = uses })
	}
}

// enrolledUnnumbered goes by a credential that our issuer made. The record's own name is that of
// the latest credential shown, and a delegate can give any name to any key.
func (a *Authority) enrolledUnnumbered(h *holder) bool {
	if numbered.MatchString(h.Name) {
		return false
	}
	cred, err := a.Trust().Roots.Verify(cmp.Or(h.First, h.Origin))
	return err == nil && cred.Sponsor() == inviteEntry(h.EnrolledBy) && len(cred.Sponsors()) == 1 && !numbered.MatchString(cred.Name())
}

// auditedInviteUses returns the uses of the invites that the audit log still tells of.
func (a *Authority) auditedInviteUses() map[string]int {
	entries, err := a.db.AuditLog(records.MaxAudit)
	a.db.LogFailure(err)
	uses := map[string]int{}
	for _, e := range entries {
		var name, id string
		var n int
		if _, err := fmt.Sscanf(e.Detail, "%q, %12s, for %d;", &name, &id, &n); err == nil && e.Action == "invite" {
			uses[id] = n
		}
	}
	return uses
}
