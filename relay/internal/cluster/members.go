package cluster

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/chore"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/mesh"
)

// remoteLogLife is how long other relays' logs are kept in mind when no process has links, as link state is.
const remoteLogLife = 15 * time.Minute

var (
	errStarting = wire.Defer(wire.Unavailable, heartbeatEvery, "this process has yet to hear whether another of its site keeps the links")
	errYielded  = wire.Defer(wire.Unavailable, 0, "another process of the site keeps the links from now on")
)

// members are the cluster's processes. The mesh knows a cluster as one relay, so only one of them
// has links at a time: the leader, which is the first to have wanted any.
type members struct {
	heartbeatDue chan struct{}

	mu      sync.Mutex
	address string
	began   time.Time
	leads   int64 // since when this process has, or 0
	wanted  time.Time
	others  map[string]*member

	remoteLogs   []mesh.RemoteLog // as a leader last gave them
	remoteLogsAt time.Time
}

type member struct {
	heartbeat
	hasClaims bool // this process leads, and has all of the member's claims
}

func (m *members) begin(now time.Time, address string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.began, m.address = now, address
}

// leader returns the heartbeat of the other process that leads, if there is one.
func (m *members) leader() (heartbeat, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.leaderLocked()
}

func (m *members) leaderLocked() (heartbeat, bool) {
	for _, other := range m.others {
		if other.Leads != 0 && m.leads == 0 {
			return other.heartbeat, true
		}
	}
	return heartbeat{}, false
}

func (m *members) leading() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.leads != 0
}

func (m *members) leaderRemoteLogs() []mesh.RemoteLog {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.remoteLogsAt) >= remoteLogLife {
		return nil
	}
	return m.remoteLogs
}

// Follows reports whether another process keeps the links.
func (p *Process) Follows() bool {
	_, ok := p.members.leader()
	return ok
}

// Lead refuses unless this process may have links, which from then on no other may.
func (p *Process) Lead() *wire.Refusal {
	if p.sender == nil {
		return nil
	}
	if r := p.Absent(); r != nil {
		return r
	}
	m, now := &p.members, time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	if leader, ok := m.leaderLocked(); ok {
		return wire.Defer(wire.Unavailable, time.Second, "the process at %s keeps this site's links; give --peer for each of a site's addresses", leader.Address)
	}
	if m.began.IsZero() || now.Sub(m.began) < heartbeatEvery {
		return errStarting
	}
	m.wanted = now
	if m.leads == 0 {
		for _, other := range m.others {
			other.hasClaims = false
		}
		m.leads = now.UnixNano()
		p.log.Info("this process now keeps the site's links")
		chore.Nudge(m.heartbeatDue)
	}
	return nil
}

func (m *members) stepDown() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.leads = 0
}

// ownHeartbeat first gives up the lead, if the process has had no use for it for a while.
func (m *members) ownHeartbeat(now time.Time, wantsLinks bool) *heartbeat {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !wantsLinks && now.Sub(m.wanted) > 2*heartbeatEvery {
		m.leads = 0
	}
	h := &heartbeat{Address: m.address, Leads: m.leads}
	for name, other := range m.others {
		if h.Leads != 0 && !other.hasClaims {
			h.Lacks = append(h.Lacks, name)
		}
	}
	return h
}

// update reports whether the heartbeat is from an earlier leader than this process.
func (m *members) update(now time.Time, self, from string, h *heartbeat) (outranked bool) {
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
	return h.Leads != 0 && m.leads != 0 && cmp.Or(cmp.Compare(h.Leads, m.leads), cmp.Compare(from, self)) < 0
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
	all := []admin.Process{{Address: m.address, Links: m.leads != 0}}
	for _, other := range m.others {
		all = append(all, admin.Process{Address: other.Address, Links: other.Leads != 0})
	}
	slices.SortFunc(all[1:], func(a, b admin.Process) int { return cmp.Compare(a.Address, b.Address) })
	return all
}
