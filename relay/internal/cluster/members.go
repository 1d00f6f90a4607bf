package cluster

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-relay/weir/internal/admin"
)

// members are the other processes, as the receiver has last heard of them. They are immutable.
type members struct {
	others []member
}

type member struct {
	heartbeat
	name       string
	listed     bool // a heartbeat has come, and the process has not gone since
	route      *route
	wants      *typeSet
	confirmed  uint64 // the version of this process's wants that it follows
	claimsTerm int64  // the term as leader in which this process has all of the member's claims, or 0
}

// leader returns the heartbeat of the other process that leads, or nil.
func (p *Process) leader() *heartbeat {
	for _, other := range p.members.Load().others {
		if other.Leads != 0 && !p.leads() {
			return &other.heartbeat
		}
	}
	return nil
}

// shareMembers shows the other goroutines what has changed in r.remotes.
func (r *receiver) shareMembers() {
	next, targets := new(members), []target{}
	for _, remote := range r.remotes {
		if remote.listed {
			next.others = append(next.others, remote.member)
			targets = append(targets, target{remote.route, remote.wants})
		}
	}
	if r.process.Follows() && !slices.ContainsFunc(next.others, func(m member) bool { return m.Leads != 0 }) {
		r.process.leadership.vacant.Store(time.Now().UnixNano())
	}
	if r.met {
		r.process.sender.targets.Store(&targets)
	}
	r.process.members.Store(next)
	r.process.interest.confirmed.Notify()
}

// Processes returns this process and then the others, or nil for a relay with an embedded store.
func (p *Process) Processes() []admin.Process {
	if p.sender == nil {
		return nil
	}
	all := []admin.Process{{Address: *p.address.Load(), Links: p.leads()}}
	for _, other := range p.members.Load().others {
		all = append(all, admin.Process{Address: other.Address, Links: other.Leads != 0})
	}
	slices.SortFunc(all[1:], func(a, b admin.Process) int { return cmp.Compare(a.Address, b.Address) })
	return all
}
