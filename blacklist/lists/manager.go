package lists

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/quota"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/policies"
)

const (
	// roundGap is the least time between two rounds of expiring listings or retrying the store.
	roundGap = time.Second
	// pruneEvery is how often a Manager looks for records that it can forget.
	pruneEvery = time.Hour
)

// Setup is what a [Manager] works with.
type Setup struct {
	Records   *records.DB
	Authority *authority.Authority
	Policy    *atomic.Pointer[policies.Policy]
	Ladder    *ladder.Ladder
	Zones     *blacklist.Checker // asks the policy's outside zones
	Monitor   Monitor
	Log       *slog.Logger
	// Changed is called after the lists have changed, with none of the Manager's locks held.
	Changed func()
}

// A Manager keeps a relay's lists and the verdicts of its ladder in the store, and judges parties
// by them. It is safe for concurrent use.
type Manager struct {
	setup       Setup
	table       Table
	policyCache atomic.Pointer[PolicyEntries]
	serial      atomic.Uint32
	uploads     uploads
	changes     async.Signal

	storedSerial   records.Table[serialRecord]
	storedVerdicts records.Table[verdictRecord]
	storedReports  records.Table[keptReport]
	storedPardons  records.Table[pardon]

	mu        sync.Mutex // guards the rest; it is taken after the authority's lock
	changed   bool       // by the change under way
	storage   listStorage
	verdicts  map[identity.ID][]admin.Verdict // those in the store, without their evidence
	unstored  []identity.ID                   // whose verdicts the store has failed to take
	reports   map[string]*keptReport          // also those that do not count, since a reload may trust their signer
	ledger    *quota.Ledger                   // of the reports
	adopted   map[Key]adoptions
	readopted map[Key]bool // the keys whose adoptions the mesh list does not show yet
	pardons   map[identity.ID]time.Time
	pruned    time.Time
}

type serialRecord struct {
	Serial uint32 `json:"serial"`
}

// New loads the lists, gives the ladder back its verdicts, and follows what other processes store.
func New(setup Setup) (*Manager, error) {
	db := setup.Records
	m := &Manager{
		setup:          setup,
		storedSerial:   records.NewTable[serialRecord](db, "serial"),
		storedVerdicts: records.NewTable[verdictRecord](db, "verdict."),
		storedReports:  records.NewTable[keptReport](db, "report."),
		storedPardons:  records.NewTable[pardon](db, "pardon."),
		verdicts:       map[identity.ID][]admin.Verdict{},
		reports:        map[string]*keptReport{},
		ledger:         quota.NewLedger(),
		adopted:        map[Key]adoptions{},
		readopted:      map[Key]bool{},
		pardons:        map[identity.ID]time.Time{},
	}
	m.storage = newListStorage(db, &m.table)
	// A manifest needs its parts, and a report is judged by the pardons.
	readers := []records.Reader{
		m.storage.parts.Reader(m.storage.readPart), m.storage.manifests.Reader(m.storage.readManifest),
		m.storedPardons.Reader(m.readPardon), m.storedReports.Reader(m.readReport),
		m.storedVerdicts.Reader(m.readVerdicts), m.storedSerial.Reader(m.readSerial),
	}
	if err := db.Load(readers...); err != nil {
		return nil, err
	}
	now := time.Now()
	m.storage.dropOrphans()
	m.table.Expire(now)
	m.finishChange(now)
	// Listings may have ended since the last run, or a backup have brought back others.
	m.advanceSerial(now)
	db.Follow(m.follow, readers...)
	return m, nil
}

// follow takes in a batch that another process has stored, and whose serial that process advances.
func (m *Manager) follow(read func() (changed bool)) {
	m.mu.Lock()
	changed := read()
	changed = m.finishChange(time.Now()) || changed
	m.mu.Unlock()
	if changed {
		m.notify()
	}
}

// beginChange takes the cluster lock and m.mu until end is called. After an error the change can
// still run, and its writes fail. If m.changed is set by then, end advances the serial
// and has live connections judged again.
func (m *Manager) beginChange(now time.Time) (end func(), _ error) {
	unlock, err := m.setup.Records.Lock()
	m.mu.Lock()
	return func() {
		changed := m.finishChange(now)
		if changed {
			m.advanceSerial(now)
		}
		m.mu.Unlock()
		unlock()
		if changed {
			m.notify()
		}
	}, err
}

func (m *Manager) finishChange(now time.Time) (changed bool) {
	m.updateMeshList(now)
	changed, m.changed = m.changed, false
	return changed
}

func (m *Manager) notify() {
	m.changes.Notify()
	m.setup.Changed()
}

// Watch returns a channel that gets a value after a change to the lists, the verdicts or the serial.
func (m *Manager) Watch() <-chan struct{} { return m.changes.Watch() }

// Table returns the lists, which only the Manager may change.
func (m *Manager) Table() *Table { return &m.table }

// Serial returns the serial of the DNS zones. It advances just after the table changes.
func (m *Manager) Serial() uint32 { return m.serial.Load() }

func (m *Manager) readSerial(_ string, r *serialRecord) (changed bool, _ error) {
	if r != nil {
		m.serial.Store(r.Serial)
	}
	return r != nil, nil
}

// advanceSerial keeps the serial at least at the clock's second, so that it also grows after
// a restore, or on a relay without a store.
func (m *Manager) advanceSerial(now time.Time) {
	next := m.Serial() + 1
	// Serials wrap, and compare as in RFC 1982.
	if second := uint32(now.Unix()); m.Serial() == 0 || int32(second-next) > 0 {
		next = second
	}
	m.setup.Records.LogFailure(m.storedSerial.Put("", serialRecord{next}))
	m.serial.Store(next)
}

// Reload applies a new policy, which may change its entries, the zones and whose reports count.
func (m *Manager) Reload(now time.Time) {
	m.policyCache.Store(nil) // the caller may have edited the policy that was in force
	end, _ := m.beginChange(now)
	defer end()
	m.reviewReports(now)
	m.changed = true
}

// Run stores verdicts and drops what has ended, until ctx ends.
func (m *Manager) Run(ctx context.Context) {
	changes := m.Watch()
	var last time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-changes:
			continue // a new listing may end before the round that was due
		case <-m.setup.Ladder.Queued():
		case <-time.After(max(time.Until(m.nextRound()), time.Until(last.Add(roundGap)))):
		}
		last = time.Now()
		m.maintain(last)
	}
}

// nextRound returns when maintain next has work, which may be in the past.
func (m *Manager) nextRound() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.unstored) > 0 {
		return time.Now()
	}
	return m.table.firstExpiry(m.pruned.Add(pruneEvery))
}

func (m *Manager) maintain(now time.Time) {
	end, _ := m.beginChange(now)
	defer end()
	m.saveVerdicts(now, m.setup.Ladder.Take(verdictsPerRound))
	if m.table.Expire(now) > 0 {
		m.changed = true
	}
	m.setup.Records.LogFailure(m.storage.dropEmpty())
	if now.Sub(m.pruned) >= pruneEvery {
		m.pruned = now
		m.setup.Records.LogFailure(m.pruneVerdicts(now))
		m.setup.Records.LogFailure(m.pruneReports(now))
		m.uploads.dropStale(now)
	}
}

// audit logs a change that the relay has made by itself.
func (m *Manager) audit(now time.Time, action, detail string) {
	self := m.setup.Authority.Trust().Self
	m.setup.Records.Audit(admin.AuditEntry{Time: now.UTC(), By: self.ID(), Name: self.Name(), Action: action, Detail: detail})
}
