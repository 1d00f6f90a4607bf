package link

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/relay/internal/overlay"
)

// leavingTime lets the trees move off a former peer's link, and what is on its way arrive.
const leavingTime = 2 * time.Second

// SetPeers replaces the addresses to which links are kept.
func (m *Manager) SetPeers(addresses []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.peers.Store(new(dialersFor(addresses, overlay.Peer, *m.peers.Load())))
	async.Wake(m.peersChanged)
	async.Wake(m.joined)
}

// dialersFor keeps those of before whose addresses stay.
func dialersFor(addresses []string, purpose overlay.Purpose, before []*dialer) (dialers []*dialer) {
	for _, address := range slices.Compact(slices.Sorted(slices.Values(addresses))) {
		d := &dialer{address: address, purpose: purpose}
		if i := slices.IndexFunc(before, func(d *dialer) bool { return d.address == address }); i >= 0 {
			d = before[i]
		}
		dialers = append(dialers, d)
	}
	return dialers
}

// givenDialers are those of the operator's addresses.
func (m *Manager) givenDialers() []*dialer { return slices.Concat(m.joins, *m.peers.Load()) }

func (m *Manager) namesAsPeer(id identity.ID) bool {
	return slices.ContainsFunc(*m.peers.Load(), func(d *dialer) bool { return d.lastFound() == id })
}

// keepPeers runs a dialer for each peer, for as long as it is one.
func (m *Manager) keepPeers(ctx context.Context) {
	var work sync.WaitGroup
	defer work.Wait()
	running := map[*dialer]context.CancelFunc{}
	for {
		peers := *m.peers.Load()
		for d, stop := range running {
			if !slices.Contains(peers, d) {
				stop()
				delete(running, d)
			}
		}
		for _, d := range peers {
			if running[d] != nil {
				continue
			}
			named, stop := context.WithCancel(ctx)
			running[d] = stop
			work.Go(func() {
				defer stop()
				m.keepDialling(named, d)
				m.letGo(ctx, d.lastFound())
			})
		}
		select {
		case <-ctx.Done():
			return
		case <-m.peersChanged:
		}
	}
}

// letGo ends the link to a former peer, if this relay made it for that reason.
func (m *Manager) letGo(ctx context.Context, id identity.ID) {
	l := m.find(id)
	if ctx.Err() != nil || l == nil || !l.dialled || l.purpose != overlay.Peer || m.namesAsPeer(id) {
		return
	}
	m.setSpare(l, true)
	if async.Sleep(ctx, leavingTime) && !m.namesAsPeer(id) {
		l.End(errLetGo)
		return
	}
	m.setSpare(l, false)
}

func (m *Manager) setSpare(l *link, spare bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.links[l.id] == l {
		m.setup.Node.SetSpare(l.id, spare)
	}
}

// keepJoined dials a join address whenever the relay there is out of reach. The address
// may be this relay's own, since every relay of a mesh may have the same flags.
func (m *Manager) keepJoined(ctx context.Context, d *dialer) {
	const lookEvery, lastRejoin = 500 * time.Millisecond, 30 * time.Second
	quick, slow := async.Backoff{First: firstRedial, Max: lastRedial}, async.Backoff{First: lastRedial, Max: lastRejoin}
	isSelf := func() bool { return d.lastFound() == m.setup.Node.ID() }
	urgent := func() bool { return m.Len() == 0 && !isSelf() }
	for next := time.Now(); ctx.Err() == nil; {
		switch id := d.lastFound(); {
		case m.setup.Node.Reaches(id) || m.find(id) != nil:
			d.note(nil)
			quick.Reset()
			slow.Reset()
			next = time.Time{}
		case !urgent() && time.Now().Before(next), m.setup.Cluster.Lead() != nil:
		default:
			_, r := m.dial(ctx, d)
			if isSelf() || ctx.Err() != nil {
				r = nil
			}
			if d.note(r) {
				m.setup.Log.Warn("cannot join through a relay, and will keep trying", "address", d.address, "code", r.Reason, "why", r.Message)
			}
			if urgent() {
				quick.Wait(ctx, 0)
				continue
			}
			next = time.Now().Add(slow.Next())
		}
		async.Sleep(ctx, lookEvery)
	}
}
