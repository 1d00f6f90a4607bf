package groups

import (
	"cmp"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/proof"
)

// deadPage is about how many bytes of set-aside events one call lists.
const deadPage = 1 << 20

// deadJobs are those that a group has set aside. One that is retried is also a job again, and keeps
// its record until that is finished.
type deadJobs struct {
	all     []*deadJob // by number
	byID    map[eventset.ID]*deadJob
	bytes   atomic.Int64 // other groups read it
	warned  time.Time    // that there is no room
	last    uint64
	retried [][2]uint64 // immutable
}

func (d *deadJob) size() int { return len(d.Packet) + len(d.Chain) + len(d.Why) }

func (g *group) deadName(d *deadJob) string {
	return g.entry.Token + "." + strconv.FormatUint(d.Number, 10)
}

func (g *group) contentOf(d *deadJob) *content {
	return newContent(d.Packet, g.server.setup.Authority.Verify(d.Chain), d.Mark)
}

func (g *group) deadWithin(d *deadJob, scope identity.Scope) bool {
	c := g.contentOf(d)
	return c != nil && c.within(scope)
}

func (g *group) loadDead(all []*deadJob, retried [][2]uint64) {
	slices.SortFunc(all, func(a, b *deadJob) int { return cmp.Compare(a.Number, b.Number) })
	for _, d := range all {
		g.addDead(d)
	}
	for _, run := range retried {
		g.dead.last = max(g.dead.last, run[1])
	}
	g.dead.retried = retried
	for _, d := range g.dead.all {
		if slices.ContainsFunc(retried, func(run [2]uint64) bool { return run[0] <= d.Number && d.Number <= run[1] }) {
			g.revive(d)
		}
	}
}

// addDead replaces an earlier record of the same event.
func (g *group) addDead(d *deadJob) {
	if old := g.dead.byID[d.ID]; old != nil {
		g.dropDead(old)
	}
	g.dead.all, g.dead.byID[d.ID], g.dead.last = append(g.dead.all, d), d, d.Number
	g.dead.bytes.Add(int64(d.size()))
}

// forgetDead leaves its record to the caller.
func (g *group) forgetDead(d *deadJob) {
	g.dead.all = slices.DeleteFunc(g.dead.all, func(other *deadJob) bool { return other == d })
	delete(g.dead.byID, d.ID)
	g.dead.bytes.Add(-int64(d.size()))
	if len(g.dead.all) == 0 {
		g.dead.retried = nil
	}
}

func (g *group) dropDead(d *deadJob) {
	g.forgetDead(d)
	g.dropped = append(g.dropped, d)
	g.change()
}

func (g *group) setAside(j *job, why string) {
	g.finish(j)
	d := &deadJob{g.dead.last + 1, j.id, j.publisher.String(), j.packet, j.mark, j.failures, why, time.Now().UTC()}
	g.addDead(d)
	g.added = append(g.added, d)
}

// isAside is false while it is being retried.
func (g *group) isAside(d *deadJob) bool { return g.jobs[d.ID] == nil }

func (g *group) revive(d *deadJob) bool {
	j := &job{id: d.ID, content: g.contentOf(d)}
	if j.content != nil {
		g.jobs[j.id] = j
		g.requeue(j)
	}
	return j.content != nil
}

// visibleTo returns whether a caller may see one. A member may only within its own grant.
func (g *group) visibleTo(caller *identity.Credential) func(*deadJob) bool {
	scope, granted := caller.SubscribeScope(g.entry.Type)
	return func(d *deadJob) bool {
		return g.isAside(d) && (caller.Has(identity.RoleAdmin) || granted && g.deadWithin(d, scope))
	}
}

func (g *group) listDead(caller *identity.Credential, after uint64) (page []admin.DeadJob) {
	g.mu.Lock()
	defer g.mu.Unlock()
	size, visible := 0, g.visibleTo(caller)
	for _, d := range g.dead.all {
		if d.Number <= after || size >= deadPage || !visible(d) {
			continue
		}
		if c := g.contentOf(d); c != nil {
			page = append(page, admin.DeadJob{Number: d.Number, Proof: proof.Join(c.publisher, d.Packet), Mark: d.Mark, Attempts: d.Attempts, Why: d.Why, Time: d.Time})
			size += d.size()
		}
	}
	return page
}

// choose returns those with some ids, or all for none. An id that it does not find is no error, so that a call can be repeated.
func (g *group) choose(ids []string, may func(*deadJob) bool) (chosen []*deadJob) {
	wanted := map[string]bool{}
	for _, id := range ids {
		wanted[id] = true
	}
	for _, d := range g.dead.all {
		if (len(ids) == 0 || wanted[d.ID.Short()]) && may(d) {
			chosen = append(chosen, d)
		}
	}
	return chosen
}

func (g *group) retry(caller *identity.Credential, ids []string) *reply {
	a := &reply{Refusal: g.flush()} // or retries could queue records faster than they are written
	if a.Refusal != nil {
		return a
	}
	g.locked(func() {
		for _, d := range g.choose(ids, g.visibleTo(caller)) {
			if g.revive(d) {
				a.Count++
			}
		}
		g.dead.retried = g.retriedRuns()
		g.change()
		g.dispatch()
	})
	a.Refusal = g.flush()
	return a
}

func (g *group) retriedRuns() (runs [][2]uint64) {
	inRun := false
	for _, d := range g.dead.all {
		retried := !g.isAside(d)
		if retried && inRun {
			runs[len(runs)-1][1] = d.Number
		} else if retried {
			runs = append(runs, [2]uint64{d.Number, d.Number})
		}
		inRun = retried
	}
	return runs
}

// discard deletes the records itself, so that no ack waits behind them.
func (g *group) discard(ids []string) *reply {
	var chosen []*deadJob
	g.locked(func() { chosen = g.choose(ids, g.isAside) })
	a := &reply{Refusal: g.flush()}
	for _, d := range chosen {
		var still bool
		g.locked(func() {
			still = a.Refusal == nil && g.dead.byID[d.ID] == d && g.isAside(d)
			if still {
				g.forgetDead(d)
			}
		})
		if !still {
			continue
		}
		a.Count++
		a.Refusal = g.server.write(func() error { return g.server.tables.dead.delete(g.deadName(d)) })
		if a.Refusal != nil {
			g.locked(func() { g.dropped = append(g.dropped, d); g.change() })
		}
	}
	return a
}
