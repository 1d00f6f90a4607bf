package identity

import (
	"cmp"
	"crypto/sha256"
	"slices"
)

// Stranger reports whether the holder is one that the operator did not choose: it came by a
// shared or open invite or by a delegate, or is under another organisation's root.
func (c *Credential) Stranger() bool { return c.stranger }

// Sponsor names whoever can make more identities like the holder: another organisation, an
// invite or a delegate. A holder that is no stranger shares its sponsor with nobody but those
// that it issues to. The name outlasts renewals and new keys, and is fit to show.
func (c *Credential) Sponsor() string { return c.sponsor }

// Holder names the holder for as long as it is one party: through renewals, and new keys of its own,
// its issuer's and its root. No delegate or other organisation can give its own parties another's.
func (c *Credential) Holder() ID {
	var ids []byte
	for _, s := range c.steps[:max(1, len(c.steps)-1)] {
		first := cmp.Or(s.FirstID, s.id)
		ids = append(ids, first[:]...)
	}
	if !c.OfOwnOrganisation() {
		root := c.FirstRoot()
		ids = append(append(ids, root[:]...), 0)
	}
	return sha256.Sum256(ids)
}

// findSponsor believes only the step that our own root or issuer wrote of its own accord. The
// steps below that one say what a delegate chose, even when our issuer has renewed them.
func (c *Credential) findSponsor() (sponsor string, stranger bool) {
	if c.root.voucher != nil {
		return "root:" + c.FirstRoot().String(), true
	}
	delegated := max(0, len(c.steps)-2)
	s := &c.steps[delegated]
	sponsor = cmp.Or(s.FirstID, s.id).String()
	switch {
	case s.Invite != "":
		return "invite:" + s.Invite, delegated > 0 || !s.SingleUse
	case slices.Contains(s.Roles, RoleIssuer):
		return "issuer:" + sponsor, delegated > 0
	default:
		return sponsor, false
	}
}
