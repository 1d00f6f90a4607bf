package authority

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
)

const refusedClient = "the relay refused this client"

// Authenticated is what the relay makes of a credential.
type Authenticated struct {
	Credential *identity.Credential // the one shown, or its renewal
	FirstSeen  time.Time
	Review     time.Time // when to ask again
	// Regranted says that the renewal has other grants than the one shown.
	Regranted bool
}

// Authenticate judges a verified credential whose key has been proved. It renews one that
// is due, has expired, has outdated terms or hangs from a replaced issuer; with force, any that it can.
func (a *Authority) Authenticate(now time.Time, cred *identity.Credential, force bool) (Authenticated, *wire.Refusal) {
	t := a.Trust()
	ends, refusal := t.validUntil(now, cred)
	known := Authenticated{Credential: cred}
	if refusal != nil || force || !now.Before(a.renewalDue(t, cred)) {
		renewed, why := a.renew(now, t, cred, refusal != nil)
		if renewed != nil {
			known.Credential, known.Regranted = renewed, !identity.SameGrants(cred, renewed)
			ends, refusal = t.validUntil(now, renewed)
		} else if refusal == nil && (force || (cred.ValidAt(now) != nil || t.Outdated(cred)) && why.Reason == wire.Expired) {
			refusal = why
		}
	}
	if refusal == nil {
		refusal = wire.CheckDates(refusedClient, known.Credential, now)
	}
	if refusal != nil {
		return known, refusal
	}
	known.FirstSeen, known.Review = a.noteSeen(now, t, cred, known.Credential), ends
	a.noteSighting(now, cred.ID(), 0)
	if at := a.renewalDue(t, known.Credential); at.After(now) && at.Before(ends) {
		known.Review = at
	}
	return known, nil
}

// noteSeen notes a client that showed one credential and now has cred, and returns when
// it was first seen.
func (a *Authority) noteSeen(now time.Time, t *Trust, shown, cred *identity.Credential) time.Time {
	h := a.register.get(cred.ID())
	if !h.FirstSeen.IsZero() && h.describes(cred) {
		return h.FirstSeen
	}
	var origin string
	if steps, _ := t.stepsBelowIssuer(shown); h.Origin == "" && steps != nil {
		// What is on file counts, since a thief could have signed a wider one for this key.
		if issued := t.home.IssuedTo(cred.ID()); issued != nil {
			origin = issued.String()
		} else if a.proven(t, steps) != nil {
			origin = shown.String()
		}
	}
	firstSeen := now
	a.register.note(cred.ID(), t.sponsorOf(cred), func(h *holder) {
		h.describe(cred)
		if h.FirstSeen.IsZero() {
			h.FirstSeen = now
		}
		firstSeen = h.FirstSeen
		if h.Origin == "" {
			h.Origin = origin
		}
		if _, foreign := cred.Voucher(); t.Revoker() == nil && !foreign {
			h.Shown = cred.String()
		}
	})
	return firstSeen
}

// sponsorOf names the other organisation or the topmost delegate that cred is under,
// or is jobShare, or is "" for any other that our issuer made itself.
func (k *keys) sponsorOf(cred *identity.Credential) string {
	if _, foreign := cred.Voucher(); foreign {
		return cred.FirstRoot().String()
	}
	if sponsors := cred.Sponsors(); len(sponsors) > len(k.self.Credential.Sponsors()) && len(sponsors) > 1 {
		return sponsors[len(sponsors)-2].ID.String()
	}
	if strings.HasPrefix(cred.Sponsor(), inviteEntry(jobPrefix)) {
		return jobShare
	}
	return ""
}

// stepsBelowIssuer returns the steps of cred that lie below the relay's issuer, or below one that
// it has replaced, with that issuer's id. It returns nil for any other chain.
func (k *keys) stepsBelowIssuer(cred *identity.Credential) ([]identity.Step, identity.ID) {
	if _, foreign := cred.Voucher(); foreign || k.issuer == nil {
		return nil, identity.ID{}
	}
	steps, above := cred.Steps(), k.issuer.Credential.Sponsors()
	n := len(steps) - len(above) - 1
	if n < 1 || !slices.EqualFunc(steps[n+1:], above, func(s identity.Step, p identity.Sponsor) bool { return identity.IDOf(s.Key) == p.ID }) {
		return nil, identity.ID{}
	}
	id := identity.IDOf(steps[n].Key)
	if _, retired := k.retired[id]; !retired && id != k.issuer.Credential.ID() {
		return nil, identity.ID{}
	}
	return steps[:n], id
}

// renewalTime is two thirds into a step's life, give or take a twentieth by its key, so that a
// fleet which enrolled together does not renew together.
func renewalTime(s *identity.Step) time.Time {
	jitter := (float64(s.Key[0])/255 - 0.5) / 10
	return s.IssuedAt.Add(time.Duration(float64(s.Expires.Sub(s.IssuedAt)) * (2.0/3 + jitter)))
}

// extend gives a step its life again, from the next whole second, as tokens count.
func extend(now time.Time, s *identity.Step) {
	life := s.Expires.Sub(s.IssuedAt)
	s.IssuedAt = now.Add(time.Second - 1).Truncate(time.Second)
	s.Expires = s.IssuedAt.Add(life)
}

func (a *Authority) renewUntil(s *identity.Step) time.Time {
	if h := a.register.get(identity.IDOf(s.Key)); h.Extended {
		return h.RenewUntil
	}
	return s.RenewUntil
}

// renewalDue returns when the first step of a chain should be renewed.
func (a *Authority) renewalDue(t *Trust, cred *identity.Credential) time.Time {
	steps, _ := t.stepsBelowIssuer(cred)
	first := cred.Expires()
	if steps != nil && (!t.isCurrent(cred) || t.Outdated(cred)) || len(steps) == 1 && a.lacksSingleUse(&steps[0]) ||
		steps != nil && a.latestCustodian(steps) != steps[0].Custodian {
		return time.Time{}
	}
	for i := range steps {
		if i > 0 && a.register.get(identity.IDOf(steps[i].Key)).replaced() {
			return time.Time{}
		}
		if at := renewalTime(&steps[i]); at.Before(first) && at.Before(a.renewUntil(&steps[i])) {
			first = at
		}
	}
	return first
}

// renew returns a successor for cred, or why there is none. If the chain is in doubt,
// only what can be proved of it is renewed.
func (a *Authority) renew(now time.Time, t *Trust, cred *identity.Credential, inDoubt bool) (*identity.Credential, *wire.Refusal) {
	steps, issuer := t.stepsBelowIssuer(cred)
	if t.revoked.Has(issuer.String()) && !t.retired[issuer].Stolen {
		steps = nil // it was revoked on purpose, with all below it
	}
	if inDoubt && steps != nil {
		steps = a.proven(t, steps)
	}
	switch own := a.register.get(cred.ID()); {
	case steps == nil:
		return nil, wire.Refuse(wire.NotGranted, "this relay does not hold the issuer of %q; renew at the relay of the organisation that issued it", cred.Name())
	case own.replaced() && !t.Outdated(cred): // new terms must not end its overlap
		return nil, wire.Refuse(wire.Expired, "the key of %q has been replaced, so it is not renewed; use the new one", cred.Name())
	}
	if r := a.extendAll(now, steps, t.amendments); r != nil {
		return nil, r
	}
	renewed, err := t.issuer.Reissue(steps)
	if err != nil {
		return nil, wire.Refuse(wire.Expired, "the credential of %q cannot be renewed here: %v", cred.Name(), err)
	}
	return renewed, nil
}

func (a *Authority) extendAll(now time.Time, steps []identity.Step, amended amendments) *wire.Refusal {
	for i := range steps {
		s := &steps[i]
		s.SingleUse = s.SingleUse || a.lacksSingleUse(s)
		// Without an invite to name it, a party would become a new sponsor with each new key.
		if s.Invite == "" {
			s.FirstID = cmp.Or(s.FirstID, a.firstID(identity.IDOf(s.Key)))
		}
		if i > 0 {
			s.Key = a.latestKey(s.Key)
		}
		ended := !now.Before(s.Expires)
		s.RenewUntil = a.renewUntil(s)
		amended.amend(&s.Claims, entriesOf(s), false)
		if i == 0 && s.Custodian != (identity.Custodian{}) {
			s.Custodian, s.Roles = a.latestCustodian(steps), nil // its invite may have been given a role
		}
		switch {
		case now.Before(s.RenewUntil):
			extend(now, s)
		case ended:
			return wire.Refuse(wire.Expired, "the credential of %q ended at %s, and can no longer be renewed; ask the relay's operator for a new one",
				s.Name, s.Expires.Format(time.RFC3339))
		}
		if s.Invite == openInvite && len(steps) == 1 && !amended.setsRate(s) {
			s.Allowance = a.probation(now, a.register.get(identity.IDOf(s.Key)).CleanSince)
		}
	}
	return nil
}

// proven returns steps as our own records have them, or nil if they might be a thief's.
// A step without a record passes if a proven issuer signed it with its own, live key.
func (a *Authority) proven(t *Trust, steps []identity.Step) []identity.Step {
	if origin := a.origin(t, identity.IDOf(steps[0].Key)); origin != nil {
		steps = origin
	} else if len(steps) == 1 || steps[0].Proxied || a.register.get(identity.IDOf(steps[1].Key)).replaced() {
		return nil
	}
	if len(steps) == 1 {
		return steps
	}
	if above := a.proven(t, steps[1:]); above != nil {
		return append(steps[:1:1], above...)
	}
	return nil
}

// origin returns the steps below our issuer of the credential on record for id.
func (a *Authority) origin(t *Trust, id identity.ID) []identity.Step {
	cred, err := t.Roots.Verify(a.register.get(id).Origin)
	if err != nil && t.home != nil {
		cred = t.home.IssuedTo(id)
	}
	if cred == nil {
		return nil
	}
	steps, _ := t.stepsBelowIssuer(cred)
	return steps
}
