// Package desk keeps a relay's own lists and the verdicts of its ladder: it stores
// them, judges parties by them, and answers the admin calls about them.
package desk

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/chore"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/monitor"
)

const (
	// expireEvery is how soon the serial follows the end of a listing.
	expireEvery = time.Second
	// tidyEvery is how often a desk with nothing to expire looks for what it can forget.
	tidyEvery = time.Hour
)

// Setup is what a Desk works with.
type Setup struct {
	Authority *authority.Authority
	Store     records.Store
	Policy    *atomic.Pointer[policies.Policy]
	Ladder    *ladder.Ladder
	Outside   *blacklist.Checker // the policy's zones
	Monitor   *monitor.Monitor
	// Changed is called, with no lock of the desk held, after the lists have changed.
	Changed func()
}

// A Desk is safe for concurrent use.
type Desk struct {
	setup   Setup
	table   lists.Table
	entries atomic.Pointer[lists.PolicyEntries]
	serial  serial
	uploads uploads
	wake    chan struct{}
	changes chore.Signal

	// writing makes changes take turns, each reaching the store before the table. It
	// guards the rest, and comes after the authority's lock.
	writing  sync.Mutex
	shelf    shelf
	verdicts map[identity.ID]admin.Verdict // those in the store, without their evidence
	unstored []identity.ID                 // whose verdicts the store has failed to take
	reports  reports
	adopted  map[lists.Key][]adoption
	pardons  map[identity.ID]time.Time
	lastEnd  time.Time // no listing ends later
	tidied   time.Time
}

// New loads a desk from its store's records, and gives the ladder back its verdicts.
func New(now time.Time, setup Setup, records []records.Record) (*Desk, error) {
	d := &Desk{
		setup: setup, wake: make(chan struct{}, 1), verdicts: map[identity.ID]admin.Verdict{},
		reports: reports{map[string]*filed{}, map[account]int{}}, pardons: map[identity.ID]time.Time{}, shelf: newShelf(setup.Store),
	}
	if err := d.load(now, records); err != nil {
		return nil, err
	}
	// Listings may have ended since the last run, or a backup have brought back others.
	d.advance(now)
	return d, nil
}

// Table returns the lists, which only the desk may change.
func (d *Desk) Table() *lists.Table { return &d.table }

// Check judges a party by the relay's own lists, the policy's and the outside zones.
// An allow entry in either of the first two beats every listing.
func (d *Desk) Check(ctx context.Context, s blacklist.Subject) blacklist.Verdict {
	switch own := d.match(s); {
	case own.Allowed:
		return own
	case own.Status == blacklist.Listed:
		ctx = WithoutWaiting(ctx)
	}
	outside := d.checkPolicy(ctx, s)
	// The lists may have changed while the zones took their time.
	if own := d.match(s); own.Allowed || own.Status == blacklist.Listed && !outside.Allowed {
		return own
	}
	return outside
}

// checkPolicy judges a party by the policy's entries, or else by its zones.
func (d *Desk) checkPolicy(ctx context.Context, s blacklist.Subject) blacklist.Verdict {
	if v := d.policyEntries().Check(s); v.ByEntry {
		return v
	}
	return d.setup.Outside.Check(ctx, s)
}

// policyEntries returns the entries of the policy in force.
func (d *Desk) policyEntries() *lists.PolicyEntries {
	entries, policy := d.entries.Load(), d.setup.Policy.Load()
	if entries == nil || entries.Policy != policy {
		entries = lists.NewPolicyEntries(policy)
		d.entries.Store(entries)
	}
	return entries
}

// Refuse refuses a party at another relay that is revoked or listed here. It never waits for a zone.
func (d *Desk) Refuse(cred *identity.Credential) *wire.Refusal {
	if err := d.setup.Authority.Trust().Check(cred); err != nil {
		return wire.Refuse(wire.Revoked, "%q is revoked here", cred.Name())
	}
	if cred.Has(identity.RoleAdmin) || d.setup.Policy.Load().Blacklist.Mode != policies.Enforce {
		return nil
	}
	if v := d.Check(WithoutWaiting(context.Background()), lists.SubjectOf(netip.Addr{}, cred)); v.Status == blacklist.Listed {
		return wire.Refuse(wire.Listed, "%q is listed here: %s", cred.Name(), v.Reason)
	}
	return nil
}

// WithoutWaiting returns a context in which [Desk.Check] makes do with what outside
// zones have already answered.
func WithoutWaiting(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return ctx
}

// match also holds against a party what the lists say of its other keys.
func (d *Desk) match(s blacklist.Subject) blacklist.Verdict {
	now := time.Now()
	verdict := d.table.Match(now, s)
	id, err := identity.ParseID(s.ID)
	if verdict.Allowed || err != nil {
		return verdict
	}
	for _, other := range d.setup.Authority.Lineage(id) {
		if other == id {
			continue
		}
		if v := d.table.Match(now, blacklist.Subject{ID: other.String()}); v.Allowed {
			return v
		} else if verdict.Status != blacklist.Listed {
			verdict = v
		}
	}
	return verdict
}

// Describe fills in the desk's figures.
func (d *Desk) Describe(s *admin.Standing) {
	s.Listings, s.Allowed, s.Serial = d.Listings(), d.table.Len(lists.Allowed), d.Serial()
	s.Ladder = d.Rungs(time.Now())
}

// Listings returns the number of entries in the lists, other than those that allow.
func (d *Desk) Listings() (n int) {
	for _, name := range d.table.Lists() {
		if name != lists.Allowed {
			n += d.table.Len(name)
		}
	}
	return n
}

// Run stores verdicts and drops what has ended, until ctx ends.
func (d *Desk) Run(ctx context.Context) {
	for {
		pause := d.Maintain(time.Now())
		select {
		case <-ctx.Done():
			return
		case <-d.wake:
		case <-d.setup.Ladder.Queued():
		case <-time.After(pause):
		}
	}
}

// Maintain does one round of [Desk.Run], and returns how long the next can wait.
func (d *Desk) Maintain(now time.Time) (pause time.Duration) {
	d.change(now, func() (changed bool) {
		changed = d.saveVerdicts(now, d.setup.Ladder.Take(verdictsPerRound))
		if d.table.Expire(now) > 0 {
			changed = true
			d.dropEmptyLists()
		}
		if now.Sub(d.tidied) >= tidyEvery {
			d.tidied = now
			d.dropEmptyLists()
			d.forgetVerdicts(now)
			d.forgetReports(now)
			d.uploads.abandon(now)
		}
		if pause = tidyEvery; now.Before(d.lastEnd) || len(d.unstored) > 0 {
			pause = expireEvery
		}
		return changed
	})
	return pause
}

// change runs do in its turn, also if the site's cannot be had, in which case the store takes nothing.
// If do reports a change of the table, the serial moves and live connections are judged again.
func (d *Desk) change(now time.Time, do func() (changed bool)) {
	done, _ := d.setup.Store.Lock()
	d.writing.Lock()
	changed := do()
	if changed {
		d.advance(now)
	}
	d.writing.Unlock()
	if done(); changed {
		d.tell()
	}
}

func (d *Desk) tell() {
	d.changes.Notify()
	d.setup.Changed()
}

// noteEnds sees to it that Run is awake when the listings end. It needs d.writing.
func (d *Desk) noteEnds(listings []lists.Listing) {
	for i := range listings {
		if until := listings[i].Until; until.After(d.lastEnd) {
			d.lastEnd = until
			d.rouse()
		}
	}
}

func (d *Desk) rouse() { chore.Nudge(d.wake) }

func (d *Desk) dropEmptyLists() {
	for name := range d.shelf.indexes {
		if d.table.Len(name) == 0 {
			d.logFault(d.shelf.remove(name))
		}
	}
}

// logFault is for a failure of the store that nobody waits to hear of.
func (d *Desk) logFault(err error) { _ = d.setup.Authority.StoreFault(err) }
