package cluster

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/store"
)

const (
	linksLease = "links"
	// maxIdleLead is how long a leader with no use for links keeps the lease.
	maxIdleLead = 2 * heartbeatEvery
	// relinkTime is how long the next leader needs to take the lease and have its links up.
	relinkTime = 5 * time.Second
)

var (
	errNoLease   = wire.Defer(wire.Unavailable, heartbeatEvery, "this process cannot take the relay's links for now, since another holds them or NATS does not answer")
	errLeaseLost = wire.Defer(wire.Unavailable, 0, "another process of the cluster keeps the links from now on")
)

// leadership is this process's hold on the links. The mesh knows a cluster as one relay, so only
// one process has links at a time: the leader, which holds a lease.
type leadership struct {
	term   atomic.Int64 // 0 unless this process leads
	vacant atomic.Int64 // when another process last stopped leading, in Unix nanoseconds

	mu     sync.Mutex   // is held while NATS is asked
	lease  *store.Lease // nil unless this process leads
	terms  int64        // how often it has begun to
	wanted time.Time    // when it last asked to
}

func (p *Process) leads() bool { return p.leadership.term.Load() != 0 }

// Follows reports whether another process keeps the links.
func (p *Process) Follows() bool { return p.leader() != nil }

// MayRelease reports whether held events that this process releases would reach other relays.
// They are deleted once sent, so they must not be left with a leader that may have died.
func (p *Process) MayRelease() bool {
	return !p.Follows() && time.Since(time.Unix(0, p.leadership.vacant.Load())) >= relinkTime
}

// Lead refuses unless this process may have links, which from then on no other may.
func (p *Process) Lead() *wire.Refusal {
	if p.sender == nil {
		return nil
	}
	if r := p.Absent(); r != nil {
		return r
	}
	// A leader that is heard keeps its links, even if the lease has run out while NATS held an election.
	if leader := p.leader(); leader != nil {
		return wire.Defer(wire.Unavailable, time.Second, "the process at %s keeps this cluster's links; give --peer for each of a cluster's addresses", leader.Address)
	}
	own := &p.leadership
	own.mu.Lock()
	defer own.mu.Unlock()
	own.wanted = time.Now()
	if own.lease != nil {
		return nil
	}
	lease, err := p.store.Acquire(linksLease)
	if err != nil {
		return errNoLease
	}
	p.want(event.AnyType) // for other relays
	own.lease, own.terms = lease, own.terms+1
	own.term.Store(own.terms)
	async.Wake(p.heartbeatDue)
	p.log.Info("this process now keeps the cluster's links")
	return nil
}

// reviewLead steps down if the lease is lost, or the process has had no use for it for a while.
func (l *Listener) reviewLead(now time.Time) {
	own := &l.process.leadership
	own.mu.Lock()
	defer own.mu.Unlock()
	idle := !l.setup.Mesh.wantsLinks() && now.Sub(own.wanted) > maxIdleLead
	if own.lease == nil || own.lease.Lost() || idle {
		l.stepDownLocked(errLeaseLost)
	}
}

func (l *Listener) stepDown(why *wire.Refusal) {
	l.process.leadership.mu.Lock()
	defer l.process.leadership.mu.Unlock()
	l.stepDownLocked(why)
}

// stepDownLocked ends the links also without a lease, since one may have been made as that ended.
func (l *Listener) stepDownLocked(why *wire.Refusal) {
	l.setup.Links.Drop(why)
	if own := &l.process.leadership; own.lease != nil {
		own.term.Store(0)
		l.process.interest.release(event.AnyType)
		async.Wake(l.process.heartbeatDue)
		own.lease.Release()
		own.lease = nil
	}
}
