package cluster

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/chore"
	"github.com/weir-relay/weir/relay/internal/mesh"
)

// remoteLogLife is how long other relays' logs are kept in mind when no process has links, as link state is.
const remoteLogLife = 15 * time.Minute

// members are the cluster's processes. The mesh knows a cluster as one relay, so only one of them
// has links at a time: the leader, which holds a lease.
type members struct {
	heartbeatDue chan struct{}

	mu      sync.Mutex
	address string
	leads   bool
	others  map[string]*member

	remoteLogs   []mesh.RemoteLog // as a leader last gave them
	remoteLogsAt time.Time
}

type member struct {
	heartbeat
	hasClaims bool // this process leads, and has all of the member's claims
}

func (m *members) setAddress(address string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.address = address
}

// leader returns the heartbeat of the other process that leads, if there is one.
func (m *members) leader() (heartbeat, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, other := range m.others {
		if other.Leads != 0 && !m.leads {
			return other.heartbeat, true
		}
	}
	return heartbeat{}, false
}

func (m *members) leading() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.leads
}

func (m *members) leaderRemoteLogs() []mesh.RemoteLog {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.remoteLogsAt) >= remoteLogLife {
		return nil
	}
	return m.remoteLogs
}

// setLeading forgets whose claims this process has, since only a leader is sent their changes.
func (m *members) setLeading(leads bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.leads = leads
	for _, other := range m.others {
		other.hasClaims = false
	}
	chore.Nudge(m.heartbeatDue)
}

func (m *members) ownHeartbeat() *heartbeat {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := &heartbeat{Address: m.address}
	if m.leads {
		h.Leads = 1
	}
	for name, other := range m.others {
		if m.leads && !other.hasClaims {
			h.Lacks = append(h.Lacks, name)
		}
	}
	return h
}

func (m *members) update(now time.Time, from string, h *heartbeat) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.others[from] == nil {
		m.others[from] = new(member)
		chore.Nudge(m.heartbeatDue)
	}
	m.others[from].heartbeat = *h
	if h.Leads != 0 {
		m.remoteLogs, m.remoteLogsAt = h.RemoteLogs, now
	}
}

func (m *members) setHasClaims(name string, all bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if other := m.others[name]; other != nil {
		other.hasClaims = all
	}
}

func (m *members) remove(name string) (address string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if other := m.others[name]; other != nil {
		address = other.Address
	}
	delete(m.others, name)
	return address
}

// Processes returns this process and then the others, or nil for a relay with an embedded store.
func (p *Process) Processes() []admin.Process {
	if p.sender == nil {
		return nil
	}
	m := &p.members
	m.mu.Lock()
	defer m.mu.Unlock()
	all := []admin.Process{{Address: m.address, Links: m.leads}}
	for _, other := range m.others {
		all = append(all, admin.Process{Address: other.Address, Links: other.Leads != 0})
	}
	slices.SortFunc(all[1:], func(a, b admin.Process) int { return cmp.Compare(a.Address, b.Address) })
	return all
}
