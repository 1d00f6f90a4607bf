package cluster

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/mesh"
)

const (
	// maxArchives keeps a beat within a message.
	maxArchives = 2048
	// archiveLife is how long other relays' logs are kept in mind when no process has links, as link state is.
	archiveLife = 15 * time.Minute
)

var (
	errStarting = wire.Defer(wire.Unavailable, beatEvery, "this process has yet to hear whether another of its site keeps the links")
	errYielded  = wire.Defer(wire.Unavailable, 0, "another process of the site keeps the links from now on")
)

// members are the site's processes. The mesh knows a site as one relay, so only one of them
// has links at a time: the leader, which is the first to have wanted any.
type members struct {
	mu      sync.Mutex
	address string
	began   time.Time
	leads   int64 // since when this process has, or 0
	wanted  time.Time
	others  map[string]*member

	archives []mesh.RemoteLog // as a leader last gave them
	told     time.Time
}

type member struct {
	beat
	mirrored bool // this process leads, and has all of that one's claims
}

func (m *members) begin(now time.Time, address string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.began, m.address = now, address
}

// leader returns the other process that leads, or nil. It needs m.mu.
func (m *members) leader() *member {
	for _, other := range m.others {
		if other.Leads != 0 && m.leads == 0 {
			return other
		}
	}
	return nil
}

// led returns the beat of the other process that leads, if there is one.
func (m *members) led() (beat, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if leader := m.leader(); leader != nil {
		return leader.beat, true
	}
	return beat{}, false
}

func (m *members) leading() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.leads != 0
}

// Lead refuses unless this process may have links, which from then on no other may.
func (s *Site) Lead() *wire.Refusal {
	if s.post == nil {
		return nil
	} else if r := s.Absent(); r != nil {
		return r
	}
	now := time.Now()
	news, r := s.members.lead(now)
	if news {
		s.setup.Log.Info("this process now keeps the site's links")
		s.beat(now)
	}
	return r
}

func (m *members) lead(now time.Time) (news bool, _ *wire.Refusal) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if leader := m.leader(); leader != nil {
		return false, wire.Defer(wire.Unavailable, time.Second, "the process at %s keeps this site's links; give --peer for each of a site's addresses", leader.Address)
	}
	if m.began.IsZero() || now.Sub(m.began) < beatEvery {
		return false, errStarting
	}
	if m.wanted = now; m.leads != 0 {
		return false, nil
	}
	for _, other := range m.others {
		other.mirrored = false
	}
	m.leads = now.UnixNano()
	return true, nil
}

func (s *Site) stepDown(why *wire.Refusal) {
	s.members.mu.Lock()
	s.members.leads = 0
	s.members.mu.Unlock()
	s.setup.Links.Drop(why)
}

func (s *Site) beat(now time.Time) {
	m, busy := &s.members, s.setup.Links.Busy()
	m.mu.Lock()
	if !busy && now.Sub(m.wanted) > 2*beatEvery {
		m.leads = 0
	}
	b := beat{Address: m.address, Leads: m.leads}
	for name, other := range m.others {
		if b.Leads != 0 && !other.mirrored {
			b.Lacks = append(b.Lacks, name)
		}
	}
	m.mu.Unlock()
	if b.Leads != 0 {
		b.Relays, b.Archives = s.setup.Mesh.Relays(), s.setup.Mesh.RemoteLogs()
		b.Archives = b.Archives[:min(len(b.Archives), maxArchives)]
	}
	s.post.send(&message{Beat: &b}, nil)
}

func (s *Site) hearBeat(now time.Time, from string, b *beat) {
	m, self := &s.members, s.post.bus.Name()
	m.mu.Lock()
	other, known := m.others[from]
	if !known {
		other = new(member)
		m.others[from] = other
	}
	if other.beat = *b; b.Leads != 0 {
		m.archives, m.told = b.Archives, now
	}
	outranked := b.Leads != 0 && m.leads != 0 && cmp.Or(cmp.Compare(b.Leads, m.leads), cmp.Compare(from, self)) < 0
	m.mu.Unlock()
	if outranked {
		s.stepDown(errYielded)
	}
	if !known {
		s.beat(now)
	}
	if slices.Contains(b.Lacks, self) {
		s.tellClaims()
	}
}

func (m *members) setMirrored(name string, whole bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if other := m.others[name]; other != nil {
		other.mirrored = whole
	}
}

func (m *members) forget(name string) (address string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if other := m.others[name]; other != nil {
		address = other.Address
	}
	delete(m.others, name)
	return address
}

// Processes returns this one and then the others, or nil for a relay with an embedded store.
func (s *Site) Processes() []admin.Process {
	if s.post == nil {
		return nil
	}
	m := &s.members
	m.mu.Lock()
	defer m.mu.Unlock()
	all := []admin.Process{{Address: m.address, Links: m.leads != 0}}
	for _, other := range m.others {
		all = append(all, admin.Process{Address: other.Address, Links: other.Leads != 0})
	}
	slices.SortFunc(all[1:], func(a, b admin.Process) int { return cmp.Compare(a.Address, b.Address) })
	return all
}
