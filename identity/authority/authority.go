// Package authority is a relay's memory of who is who: it enrols, renews and revokes,
// and keeps the roots that are trusted.
//
// It is part of weir's implementation, and its API may change in any release.
package authority

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/identity/names"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

// Setup is what an Authority works with.
type Setup struct {
	Home     *home.Home
	Identity *identity.Identity // in place of a home
	Records  *records.DB
	Public   string
	Log      *slog.Logger
	Policy   *atomic.Pointer[policies.Policy]
	// Changed is called, with no lock held, when a live connection may be affected.
	Changed func()
}

// An Authority is safe for concurrent use.
type Authority struct {
	setup     Setup
	db        *records.DB
	tables    tables
	trust     atomic.Pointer[Trust]
	changes   async.Signal
	homeStale chan struct{} // the home's copies are behind
	warned    time.Time     // it belongs to Maintain

	// writing serialises changes, each of which reaches the store before the memory. It
	// guards the rest, except the register, and comes before the register's lock.
	writing     sync.Mutex
	keys        keys
	invites     map[string]*invite
	trusted     map[identity.ID]trustedRoot
	revocations revocations
	learned     learnedTrust
	amendments  amendments
	open        openEnrolments
	jobs        jobs
	names       *names.Book // nil without an issuer
	changed     bool        // Setup.Changed is to be called once a.writing is released
	renewal     string      // of the relay's credential, as the store has it

	register *register
	seen     sightings
}

// New loads an authority from its records and its home, and follows the cluster's other processes.
func New(now time.Time, setup Setup) (*Authority, error) {
	a := &Authority{
		setup: setup, db: setup.Records, homeStale: make(chan struct{}, 1),
		invites: map[string]*invite{}, trusted: map[identity.ID]trustedRoot{},
		revocations: revocations{partners: map[identity.ID]*partner{}}, register: newRegister(), amendments: amendments{},
	}
	rand.Read(a.open.secret[:])
	readers, err := a.load()
	if err != nil {
		return nil, err
	}
	a.loadSightings()
	if err := a.readKeys(now); err != nil {
		return nil, err
	}
	a.useStoredRenewal(now)
	a.fillInviteUses()
	a.openNames()
	if err := a.cancelRestoredInvites(now); err != nil {
		return nil, fmt.Errorf("cancelling the invites of a restored backup: %w", err)
	}
	self := a.Trust().Self
	if !self.Has(identity.RoleRelay) {
		return nil, errors.New("this identity may not run a relay; make one with `weir issue NAME --role relay`")
	}
	// One that has expired is renewed by the first neighbour that it links to. Nobody else accepts it until then.
	_, elsewhere := a.Trust().RenewalElsewhere(self)
	if err := self.ValidAt(now); err != nil && (!elsewhere || !errors.Is(err, identity.ErrExpired) || !now.Before(self.Claims().RenewUntil)) {
		return nil, errors.Join(errors.New("the relay cannot start with its own credential"), err)
	}
	a.changed = false // nobody is connected yet
	a.db.Follow(a.follow, readers...)
	return a, nil
}

// Flush saves what is unsaved. Call it before the store is closed.
func (a *Authority) Flush() {
	a.saveNoted()
	a.saveSightings()
	if len(a.homeStale) > 0 {
		a.copyRevocationsToHome()
	}
}

// Trust returns what the relay now trusts.
func (a *Authority) Trust() *Trust { return a.trust.Load() }

// Refresh is Trust, after reading the home again if a command has replaced keys in it
// or the relay's own credentials are due for renewal.
func (a *Authority) Refresh(now time.Time) *Trust {
	outdated := func() bool {
		t := a.Trust()
		return t.home != nil && (t.stamp != t.home.Stamp() || !now.Before(t.refresh))
	}
	if !outdated() {
		return a.Trust()
	}
	unlock, _ := a.lock()
	defer unlock()
	if !outdated() {
		return a.Trust()
	}
	if err := a.readKeys(now); err != nil {
		a.setup.Log.Error("cannot read the home again; the keys in use stay", "error", err)
		retry := *a.Trust()
		retry.stamp, retry.refresh = retry.home.Stamp(), now.Add(10*time.Second)
		a.trust.Store(&retry)
	}
	return a.Trust()
}

// Maintain does what time alone makes due. Call it at least hourly, from one goroutine.
func (a *Authority) Maintain(now time.Time) {
	trust := a.Refresh(now)
	a.forgetJobs(now)
	if now.Sub(a.warned) < 24*time.Hour {
		return
	}
	a.warned = now
	for _, warning := range trust.warnings(now) {
		a.setup.Log.Warn("a credential of this relay is running out", "why", warning)
	}
	unlock, _ := a.lock()
	defer unlock()
	a.prune(now)
	a.pruneNames(now)
}

// Watch returns a channel that gets a value after each new Trust.
func (a *Authority) Watch() <-chan struct{} { return a.changes.Watch() }

// lock takes the cluster lock and a.writing, for a change. After a refusal the memory may be behind
// and the store takes nothing, but a.writing is held all the same.
func (a *Authority) lock() (unlock func(), _ *wire.Refusal) {
	unlockCluster, err := a.db.Lock()
	a.writing.Lock()
	return func() { a.release(unlockCluster) }, a.db.Refusal(err)
}

// lockFor is lock for a caller, who is judged again, since the change before may have revoked it.
func (a *Authority) lockFor(c admin.Caller) (unlock func(), _ *wire.Refusal) {
	unlock, r := a.lock()
	if r == nil {
		r = a.Trust().Refuse(c.Now, c.Credential)
	}
	return unlock, r
}

// release gives up a.writing and the cluster lock, and only then reports a change.
func (a *Authority) release(unlockCluster func()) {
	changed := a.changed
	a.changed = false
	a.writing.Unlock()
	unlockCluster()
	if changed {
		a.setup.Changed()
	}
}

// onRecord reports whether our own records make the caller an admin. What any other
// admin sets up may be the work of someone with the issuer's key.
func (a *Authority) onRecord(c admin.Caller) bool {
	steps := a.proven(a.Trust(), c.Credential.Steps()[:1])
	return steps != nil && allAdmins(steps)
}
