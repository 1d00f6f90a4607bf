package authority

import (
	"fmt"
	"time"

	"github.com/weir-relay/weir/internal/admin"
)

// Status returns the authority's share of a relay's status.
func (a *Authority) Status(now time.Time) admin.RelayStatus {
	a.noteIssued(a.Trust().home)
	t := a.Trust()
	s := admin.RelayStatus{
		Relay: t.Self.ID(), Root: t.Self.Root(), Expires: t.Self.Expires(), IssuerExpires: t.IssuerExpires(), Warnings: t.warnings(now),
		Holders: a.register.size(), Revocations: t.revocationCount(), TrustedRoots: len(t.bundle.Trusted),
		OpenEnrolment: a.setup.Policy.Load().Enrolment.Open,
	}
	for _, i := range a.Invites(now) {
		if i.State == "open" {
			s.Invites++
		}
	}
	return s
}

func (t *Trust) warnings(now time.Time) (warnings []string) {
	if t.issuer != nil && t.issuer.Credential.Expires().Sub(now) < expiryWarning {
		return []string{fmt.Sprintf("the issuer's credential, and every one below it, ends at %s; run `weir rotate issuer --root DIR` before then",
			t.issuer.Credential.Expires().Format(time.RFC3339))}
	}
	if own := t.Self.Claims(); t.issuer == nil && own.Expires.Before(own.RenewUntil) {
		if !now.Before(own.Expires) {
			return []string{"the relay's credential has ended, so no client accepts it; it is renewed as soon as the relay links to one that reaches the issuer's"}
		}
		if own.Expires.Sub(now) > own.Expires.Sub(own.IssuedAt)/4 {
			return nil
		}
		return []string{fmt.Sprintf("the relay's credential ends at %s, and has not been renewed; see with `weir peers` that the links lead to the relay that has the issuer",
			t.Self.Expires().Format(time.RFC3339))}
	}
	if t.Self.Expires().Sub(now) < expiryWarning && (t.issuer == nil || !t.Self.Expires().Before(t.Self.Claims().RenewUntil)) {
		return []string{fmt.Sprintf("the relay's credential ends at %s, and this home cannot renew it; get a new one before then",
			t.Self.Expires().Format(time.RFC3339))}
	}
	return nil
}
