package issuance

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/textfile"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	maxOutcomes = 1 << 14
	// The issuer is asked about one credential again after an eighth of the life that it has left. That is
	// at least shortestPause, and at most a minute if it did not answer or an hour if it did.
	shortestPause = time.Second
	rootSpread    = 5 * time.Second
)

// An outcome is how the last request to renew a credential ended.
type outcome struct {
	at       time.Time
	answered bool
	refusal  *wire.Refusal
	renewal  string // the latest that has come, which is the same chain if the issuer saw no need
}

// next returns when to ask again about a credential that can be used until end.
func (o outcome) next(end time.Time) time.Time {
	longest := time.Minute
	if o.answered {
		longest = time.Hour
	}
	return o.at.Add(max(shortestPause, min(end.Sub(o.at)/8, longest)))
}

// ErrTrustChanged ends a connection that must be judged anew.
var ErrTrustChanged = wire.Defer(wire.Unavailable, 0, "what the relay trusts or grants has changed; connect again")

// A Verdict is what the relay makes of a credential.
type Verdict struct {
	authority.Authenticated
	// Ask says that [Service.Renew] should be called, and the credential then be judged again.
	Ask bool
	// Outdated says that it will be refused then, unless it has been renewed.
	Outdated bool
}

// Authenticate is [authority.Authority.Authenticate] with the renewals that the issuer's relay has sent. It is quick.
func (s *Service) Authenticate(now time.Time, shown *identity.Credential) (v Verdict, r *wire.Refusal) {
	trust, cred := s.setup.Authority.Trust(), shown
	last, _ := s.outcomes.Get(shown.Hash())
	if renewed := s.renewalOf(shown, last.renewal); renewed != nil {
		cred = renewed
	}
	v.Authenticated, r = s.setup.Authority.Authenticate(now, cred, false)
	v.Regranted = v.Regranted || cred != shown && !identity.SameGrants(shown, cred)
	due, elsewhere := trust.RenewalElsewhere(cred)
	if !elsewhere {
		return v, r
	}
	outdated, end := trust.Outdated(cred), cred.Expires()
	if r != nil || outdated {
		end = now
	}
	if next := last.next(end); due.Before(next) {
		due = next
	}
	v.Ask, v.Outdated, v.Review = !now.Before(due), outdated, async.Earlier(v.Review, due)
	switch {
	case r == nil && (!outdated || v.Ask || last.answered && last.renewal == shown.String()):
		return v, nil
	case last.refusal != nil:
		return v, last.refusal
	case r == nil:
		return v, wire.Defer(wire.Unavailable, shortestPause, "the terms of %q have changed, so this relay needs it renewed, but %s", cred.Name(), outOfReach)
	case now.Before(cred.Claims().RenewUntil):
		return v, wire.Defer(r.Reason, shortestPause, "the credential of %q no longer holds, and this relay would have it renewed, but %s", cred.Name(), outOfReach)
	default:
		return v, r
	}
}

// RootKnownAt returns when a new credential's root will have reached other relays. Events that are signed under it sooner could come first.
func RootKnownAt(cred *identity.Credential) time.Time {
	steps := cred.Steps()
	return steps[len(steps)-1].IssuedAt.Add(rootSpread)
}

// renewalOf returns nil unless chain is another credential for the same key and organisation.
func (s *Service) renewalOf(old *identity.Credential, chain string) *identity.Credential {
	if chain == "" || chain == old.String() {
		return nil
	}
	if cred := s.setup.Authority.Verify(chain); cred != nil && cred.ID() == old.ID() && identity.SameOrganisation(cred, old) {
		return cred
	}
	return nil
}

// Admit is [Service.Authenticate] for a new connection, which waits a few seconds for any renewal.
func (s *Service) Admit(ctx context.Context, shown *identity.Credential) (Verdict, *wire.Refusal) {
	v, r := s.Authenticate(time.Now(), shown)
	if !v.Ask {
		return v, r
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeWait)
	defer cancel()
	s.renew(ctx, s.connecting, shown, false)
	return s.Authenticate(time.Now(), shown)
}

// Renew asks the issuer's relay to renew a live connection's credential, for [Service.Authenticate] to find.
func (s *Service) Renew(ctx context.Context, cred *identity.Credential) {
	s.renew(ctx, s.connected, cred, false)
}

// RenewNow is [Service.Renew] for a credential that need not be due, and that may be this relay's to renew.
func (s *Service) RenewNow(cred *identity.Credential) *wire.Refusal {
	if _, elsewhere := s.setup.Authority.Trust().RenewalElsewhere(cred); !elsewhere {
		known, r := s.setup.Authority.Authenticate(time.Now(), cred, true)
		if r == nil {
			s.outcomes.Add(cred.Hash(), outcome{at: time.Now(), answered: true, renewal: known.Credential.String()})
		}
		return r
	}
	ctx, cancel := context.WithTimeout(context.Background(), handshakeWait)
	defer cancel()
	return s.renew(ctx, s.enrolling, cred, true).failure()
}

func (o outcome) failure() *wire.Refusal {
	if !o.answered {
		return wire.Defer(wire.Unavailable, shortestPause, "this relay cannot renew for now, since %s", outOfReach)
	}
	return o.refusal
}

func (s *Service) renew(ctx context.Context, pace *rate.Limiter, cred *identity.Credential, force bool) outcome {
	a := s.ask(ctx, pace, cred, request{Renew: cred.String(), Force: force})
	o := outcome{at: time.Now(), answered: a != nil && (a.Refusal == nil || !a.Refusal.Temporary)}
	switch {
	case !o.answered:
		last, _ := s.outcomes.Peek(cred.Hash())
		o.renewal = last.renewal
		if ctx.Err() == nil {
			s.warned.Do(func() {
				s.setup.Log.Warn("cannot renew a credential, since the relay that has its issuer is out of reach; will keep trying", "name", cred.Name(), "ends", cred.Expires())
			})
		}
	case a.Refusal != nil:
		o.refusal = wire.Refuse(a.Refusal.Reason, "%s", textfile.Printable(a.Refusal.Message))
	default:
		o.renewal = a.Credential
	}
	s.outcomes.Add(cred.Hash(), o)
	return o
}

// keepOwn renews the relay's own credential. One that has expired is left to a neighbour, which has it
// renewed when the two link.
func (s *Service) keepOwn(ctx context.Context) {
	trustChanged, linksChanged := s.setup.Authority.Watch(), s.setup.Mesh.WatchLinks()
	for {
		trust := s.setup.Authority.Trust()
		self := trust.Self
		last, _ := s.outcomes.Get(self.Hash())
		due, elsewhere := trust.RenewalElsewhere(self)
		end := self.Expires()
		if due.IsZero() {
			end = last.at
		}
		if next := last.next(end); due.Before(next) {
			due = next
		}
		var wake <-chan time.Time
		switch now := time.Now(); {
		case !elsewhere || self.ValidAt(now) != nil || s.setup.Mesh.Follows():
		case now.Before(due):
			wake = async.At(due)
		default:
			s.renewOwn(ctx, self)
			wake = async.At(now)
		}
		select {
		case <-ctx.Done():
			return
		case <-trustChanged:
		case <-linksChanged:
		case <-wake:
		}
	}
}

func (s *Service) renewOwn(ctx context.Context, self *identity.Credential) {
	o := s.renew(ctx, s.connecting, self, false)
	if o.refusal != nil {
		s.setup.Log.Warn("the issuer does not renew this relay's credential", "ends", self.Expires(), "why", o.refusal.Message)
	}
	if o.renewal == "" {
		return
	}
	if err := s.setup.Authority.Adopt(time.Now(), o.renewal); err != nil {
		s.setup.Log.Warn("cannot take this relay's renewed credential", "error", err)
	}
}
