package groups

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/textfile"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	maxWorkers = 1024
	// maxHeldBytes bounds the jobs that one worker holds, but for its last.
	maxHeldBytes = 16 << 20
)

// A worker is one membership, as the group's home sees it. It belongs to the group's lock.
type worker struct {
	group      *group
	credential *identity.Credential
	scope      identity.Scope
	mayHaveAll bool // it is the owner, or its grant has no filter
	lease      time.Duration
	send       func(*message)

	held       map[*job]bool
	heldBytes  int
	want, sent uint64 // jobs
	serial     uint64 // of its latest outcomes
	wanting    bool
	caughtUp   bool
}

func (w *worker) tell(news *wire.News) { w.send(&message{News: news}) }

func (w *worker) hasRoom() bool { return len(w.held) < wire.MaxInFlight && w.heldBytes < maxHeldBytes }

// A role is what an identity is to a group.
type role int

const (
	outsider role = iota
	observer      // one of the organisation's relays, which may see the backlog
	named
	manager // its owner, or an admin
)

func (g *group) roleOf(c *identity.Credential) role {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case ownerKey(c) == g.entry.OwnerKey, c.Has(identity.RoleAdmin):
		return manager
	case g.mayJoin(c):
		return named
	case c.Has(identity.RoleRelay) && c.OfOwnOrganisation():
		return observer
	default:
		return outsider
	}
}

func (g *group) mayJoin(c *identity.Credential) bool {
	members, first := g.definition.Members, c.Claims().FirstID
	return ownerKey(c) == g.entry.OwnerKey || slices.Contains(members, c.Name()) || slices.Contains(members, c.ID().String()) ||
		!c.Stranger() && slices.Contains(members, first.String()) // a delegate can write any first id
}

// admit checks a join, and saves what the group's owner changes by it.
func (g *group) admit(c *identity.Credential, q *request) (*worker, *wire.Refusal) {
	unlock := g.server.lockKey(g.entry.Key)
	if unlock == nil {
		return nil, errNoServer
	}
	defer unlock()
	g.mu.Lock()
	d, before, may := *g.definition, g.owner, g.mayJoin(c)
	g.mu.Unlock()
	scope, granted := c.SubscribeScope(g.entry.Type)
	switch r := q.Join.Check(); {
	case r != nil:
		return nil, r
	case g.ctx.Err() != nil:
		return nil, errMoved
	case !may:
		return nil, q.Group.unknown()
	case q.Topic != topicDigest(d.Topic):
		return nil, wire.Refuse(wire.Invalid, "the group %q is for another kind of client, since MQTT's shared subscriptions have groups of their own; choose another name", g.entry.Name)
	case q.Type != g.entry.Type || q.Filter != digest(d.Filter) || !granted:
		return nil, wire.Refuse(wire.Invalid, "the group %q has the type %s and %s; join it with those, or choose another name", g.entry.Name, g.entry.Type, filterWords(d.Filter))
	case q.Spam != d.Spam:
		return nil, wire.Refuse(wire.Invalid, "the group %q takes suspect events as --spam %s does; join it with that, or choose another name", g.entry.Name, spamWords[d.Spam])
	}
	w := &worker{group: g, credential: c, scope: scope, held: map[*job]bool{}, lease: cmp.Or(time.Duration(q.Join.LeaseMS)*time.Millisecond, wire.DefaultLease)}
	isOwner := ownerKey(c) == g.entry.OwnerKey
	w.mayHaveAll = isOwner || len(scope.Unions()) == 0
	if isOwner {
		return w, g.amend(d, before, c, q.Join)
	}
	if q.Join.Members != nil || q.Join.Attempts != 0 && q.Join.Attempts != d.Attempts {
		return nil, wire.Refuse(wire.NotGranted, "only the group's owner sets its members and its attempts, of which it has %d; join without them", d.Attempts)
	}
	return w, nil
}

// filterUnless returns the group's filter, or nothing if that has the digest.
func (g *group) filterUnless(sum string) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	if digest(g.definition.Filter) == sum {
		return ""
	}
	return g.definition.Filter
}

var spamWords = map[wire.Spam]string{wire.SpamMark: "mark", wire.SpamDrop: "drop", wire.SpamAll: "all"}

func filterWords(text string) string {
	if text == "" {
		return "no filter"
	}
	return "the filter " + textfile.Printable(shorten(text, 300))
}

// amend needs the key's lock.
func (g *group) amend(d definition, before, owner *identity.Credential, join *wire.Join) *wire.Refusal {
	old := d
	d.Attempts = cmp.Or(join.Attempts, d.Attempts)
	if join.Members != nil {
		d.Members = join.Members
	}
	if before != nil && owner.Claims().IssuedAt.Before(before.Claims().IssuedAt) {
		owner = before
	}
	d.Chain = owner.String()
	if d.Chain == old.Chain && d.Attempts == old.Attempts && slices.Equal(d.Members, old.Members) {
		return nil
	}
	if r := g.server.write(func() error { return g.server.tables.definitions.put(g.entry.Key, &d) }); r != nil {
		return r
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.definition, g.owner = &d, owner
	if before == nil || !identity.SameGrants(before, owner) {
		g.stopRead()
	}
	for w := range g.workers {
		if !g.mayJoin(w.credential) {
			g.dismiss(w, errNoMember)
		}
	}
	g.dispatch()
	return nil
}

var errNoMember = wire.Refuse(wire.NotGranted, "the group's owner no longer names this identity as a member; ask it to")

func (g *group) enter(w *worker) *wire.Refusal {
	outOfReach := len(g.server.setup.Durable.Status().OutOfReach) > 0
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.ctx.Err() != nil:
		return errMoved
	case !g.mayJoin(w.credential):
		return errNoMember
	case g.owner == nil:
		return wire.Refuse(wire.Untrusted, "the credential with which %q last joined its group is no longer trusted; have it join again", g.entry.Owner)
	case len(g.workers) >= maxWorkers:
		return wire.Refuse(wire.TooLarge, "a group may have %d workers at once; let each hold more jobs", maxWorkers)
	}
	g.workers[w] = true
	g.followTopic()
	async.Wake(g.wake)
	w.send(&message{Reply: &reply{From: g.unfinished()}})
	for _, gap := range g.gaps {
		g.toldGap = gap.Number
		w.tell(&wire.News{Gap: &gap})
	}
	if g.delayed != nil && outOfReach {
		w.tell(&wire.News{Gap: &wire.GroupGap{Cause: *g.delayed}})
	}
	g.dispatch()
	return nil
}

func (g *group) leave(w *worker, died bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.remove(w, died)
	g.dispatch()
}

func (g *group) dismiss(w *worker, why *wire.Refusal) {
	g.remove(w, false)
	w.send(&message{Reply: &reply{Refusal: why}})
}

func (g *group) remove(w *worker, died bool) {
	if g.workers[w] && w.caughtUp {
		g.drained--
	}
	delete(g.workers, w)
	async.Wake(g.wake) // it may now be idle
	g.wanting = slices.DeleteFunc(g.wanting, func(other *worker) bool { return other == w })
	for j := range w.held {
		if died {
			before := j.failures
			g.fail(j, "its worker died, or lost its connection", 0)
			j.abandoned = j.failures > before
		} else {
			g.requeue(j)
		}
	}
}

func (g *group) report(w *worker, p *wire.Progress) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.workers[w] || g.ctx.Err() != nil {
		return
	}
	var lost []eventset.ID
	for _, o := range p.Outcomes {
		switch j := g.jobs[o.Job]; {
		case o.Is == wire.JobDone:
			g.acknowledge(w, o.Job)
		case o.Is == wire.JobRunning:
			if !g.extend(w, o.Job) {
				lost = append(lost, o.Job)
			}
		case j == nil || j.holder != w:
		case o.Is == wire.JobFailed:
			g.fail(j, cmp.Or(textfile.Printable(shorten(o.Why, wire.MaxWhy)), "it failed"), wire.RetryWait(j.failures+1))
		default:
			g.requeue(j)
		}
	}
	if lost != nil {
		w.tell(&wire.News{Lost: lost})
	}
	if len(g.gaps) > 0 && p.Seen >= g.gaps[0].Number {
		g.gaps = slices.DeleteFunc(g.gaps, func(gap wire.GroupGap) bool { return gap.Number <= p.Seen })
		g.change()
	}
	if p.Serial != 0 {
		w.serial = p.Serial
		g.confirm(w)
	}
	w.want = max(w.want, p.Want)
	if w.sent < w.want && !w.wanting {
		w.wanting, g.wanting = true, append(g.wanting, w)
	}
	g.dispatch()
}
