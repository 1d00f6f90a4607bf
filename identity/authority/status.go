package authority

import (
	"time"

	"github.com/weir-relay/weir/internal/admin"
)

// Status returns the authority's share of a relay's status.
func (a *Authority) Status(now time.Time) admin.Standing {
	a.noteIssued(a.Trust().home)
	t := a.Trust()
	s := admin.Standing{
		Relay: t.Self.ID(), Root: t.Self.Root(), Expires: t.Self.Expires(), IssuerExpires: t.IssuerExpires(), Warnings: t.warnings(now),
		Holders: a.register.size(), Revocations: t.revocationCount(), TrustedRoots: len(t.charter.Trusted),
		OpenEnrolment: a.setup.Policy.Load().Enrolment.Open,
	}
	for _, i := range a.Invites(now) {
		if i.State == "open" {
			s.Invites++
		}
	}
	return s
}
