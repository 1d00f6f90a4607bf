package monitor

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// recentParties is how many parties are remembered for each kind of refusal.
const recentParties = 512

// recent holds the latest refusals. A party has one entry for each kind, and each kind
// has its own room, so neither a noisy party nor a crowd can wash out the rest.
type recent struct {
	mu    sync.Mutex
	kinds map[refusalKind]lru.Cache[refusedParty, *admin.Refused]
}

type refusalKind struct {
	reason               wire.Reason
	observed, identified bool
}

// A refusedParty is an identity, or an address that showed none.
type refusedParty struct {
	id   identity.ID
	addr netip.Addr
}

func (c *recent) add(now time.Time, r admission.Report) {
	kind, party, name := refusalKind{r.Refusal.Reason, r.Observed, r.Credential != nil}, refusedParty{addr: r.Addr}, ""
	if kind.identified {
		party, name = refusedParty{id: r.Credential.ID()}, r.Credential.Name()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	parties := c.kinds[kind]
	if parties == nil {
		parties = lru.New[refusedParty, *admin.Refused](recentParties, nil)
		c.kinds[kind] = parties
	}
	e, ok := parties.Get(party)
	if !ok {
		e = &admin.Refused{Reason: string(kind.reason), Observed: r.Observed, ID: party.id, Name: name, First: now}
		parties.Add(party, e)
	}
	e.Address, e.Type, e.Message, e.Time = r.Addr, r.Type, r.Refusal.Message, now
	e.Count++
	e.Events += int64(r.Events)
}

// Recent returns the refusals that are remembered, oldest first.
func (m *Monitor) Recent() (all []admin.Refused) {
	m.recent.mu.Lock()
	for _, parties := range m.recent.kinds {
		for _, e := range parties.Values() {
			all = append(all, *e)
		}
	}
	m.recent.mu.Unlock()
	slices.SortStableFunc(all, func(a, b admin.Refused) int { return a.Time.Compare(b.Time) })
	return all
}

// LastAddress returns where an identity was last refused, if that is still remembered.
func (m *Monitor) LastAddress(id identity.ID) netip.Addr {
	m.recent.mu.Lock()
	defer m.recent.mu.Unlock()
	latest := new(admin.Refused)
	for _, parties := range m.recent.kinds {
		if e, ok := parties.Peek(refusedParty{id: id}); ok && e.Time.After(latest.Time) {
			latest = e
		}
	}
	return latest.Address
}
