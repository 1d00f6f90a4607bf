package reports

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/policies"
)

// Quorum is how many sponsors must report a publisher before that has any effect.
const Quorum = 3

// Setup is what a Table works with.
type Setup struct {
	Records *records.DB
	Policy  *atomic.Pointer[policies.Policy]
}

// A Table is safe for concurrent use.
type Table struct {
	setup     Setup
	stored    records.Table[vote]
	recheck   chan struct{}
	rotations async.Queue[rotation]

	// The packet path reads these two without a lock.
	size     atomic.Int64
	subjects sync.Map // from a subject to a []*vote, which is replaced and never changed

	mu       sync.Mutex // is taken after the cluster lock
	votes    map[string]*vote
	sponsors map[string][]*vote
}

// A subject is a publisher on one type.
type subject struct {
	publisher identity.ID
	eventType string
}

// New loads the stored reports.
func New(setup Setup) *Table {
	t := &Table{
		setup: setup, stored: records.NewTable[vote](setup.Records, "spamreport."), recheck: make(chan struct{}, 1),
		votes: map[string]*vote{}, sponsors: map[string][]*vote{},
	}
	reader := t.stored.Reader(func(name string, v *vote) (bool, error) {
		t.set(name, v)
		return true, nil
	})
	setup.Records.LoadOrSkip("a spam report is damaged, and does not count", reader)
	setup.Records.Follow(func(read func() bool) {
		t.mu.Lock()
		defer t.mu.Unlock()
		read()
	}, reader)
	return t
}

// Reported says whether [Table.Count] reaches [Quorum]. It takes no lock, and allocates nothing.
func (t *Table) Reported(publisher identity.ID, eventType string) bool {
	if t.size.Load() == 0 {
		return false
	}
	seen := make([]string, 0, Quorum)
	for name := range event.Lineage(eventType) {
		for _, v := range t.about(subject{publisher, name}) {
			if !slices.Contains(seen, v.By) {
				seen = append(seen, v.By)
			}
			if len(seen) == Quorum {
				return true
			}
		}
	}
	return false
}

// Count returns how many sponsors have reported a publisher on a type or on one above it. It takes no lock.
func (t *Table) Count(publisher identity.ID, eventType string) int {
	seen := map[string]bool{}
	for name := range event.Lineage(eventType) {
		for _, v := range t.about(subject{publisher, name}) {
			seen[v.By] = true
		}
	}
	return len(seen)
}

func (t *Table) about(s subject) []*vote {
	found, _ := t.subjects.Load(s)
	votes, _ := found.([]*vote)
	return votes
}

// Cases returns what has been reported of each publisher on each type, in no order. It takes no lock.
func (t *Table) Cases() (cases []admin.SpamCase) {
	for key, value := range t.subjects.Range {
		s, votes := key.(subject), value.([]*vote)
		last := slices.MaxFunc(votes, byTime)
		if last.Publisher != s.publisher {
			continue // the case is under the publisher's new key
		}
		cases = append(cases, admin.SpamCase{
			Publisher: s.publisher, Name: last.Name, Stranger: last.Stranger, Sponsor: last.Sponsor, Type: s.eventType,
			Why: "subscribers reported its events as spam", Sample: last.Sample,
			Reports: t.Count(s.publisher, s.eventType), Since: slices.MinFunc(votes, byTime).Time,
		})
	}
	return cases
}

// Clear forgets the reports about a publisher on exactly one type. It takes the cluster lock,
// so its caller may hold a mutex that a follower of the records takes only if it has that lock already.
func (t *Table) Clear(publisher identity.ID, eventType string) error {
	return t.change(func() error { return t.remove(t.about(subject{publisher, eventType})...) })
}
