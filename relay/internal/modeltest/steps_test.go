package modeltest

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// A step does something at a relay that is running.
type step func(w *world, n *node)

// everyday steps are in every run, as often as they are listed.
var everyday = []step{
	(*world).publish, (*world).publish, (*world).publish, (*world).publish, (*world).publish,
	(*world).comeOrGo, (*world).comeOrGo, (*world).comeOrGo,
	(*world).repair, (*world).repair,
	func(_ *world, n *node) { n.reload(n.policy.with(family, long)) },
}

// Each run has only some of the troubles. One that had them all would have an excuse for every gap.
var troubles = map[string][]step{
	"tables": {
		func(w *world, n *node) { n.reload(n.policy.with(pick(w, types[1:]...), long)) },
		func(w *world, n *node) { n.reload(n.policy.with(pick(w, types...), "")) },
	},
	"no-policy": {
		func(_ *world, n *node) { n.reload(policy{}) },
		func(_ *world, n *node) { n.stop(); n.start(policy{}) },
	},
	"lowered":   {func(w *world, n *node) { n.reload(n.policy.with(pick(w, types...), short)) }},
	"ended":     {func(w *world, n *node) { n.reload(n.policy.with(pick(w, types...), ended)) }},
	"schema":    {func(_ *world, n *node) { n.reload(policy{retain: n.policy.retain, strict: !n.policy.strict}) }},
	"ban":       {func(w *world, n *node) { n.toggleBan(pick(w, w.publishers...)) }},
	"restart":   {func(w *world, n *node) { w.halt(n); w.maybeStart(n) }},
	"loss":      {func(w *world, n *node) { w.halt(n); n.loseStore(); w.maybeStart(n) }},
	"restore":   {(*world).backUpOrRestore, (*world).backUpOrRestore},
	"partition": {(*world).partition},
	"lost-acks": {(*world).loseAcks},
	"failover":  {(*world).moveReader},
}

// pauses follow the steps. The short ones let a step meet the effects of the one before.
var pauses = []time.Duration{time.Millisecond, 5 * time.Millisecond, 50 * time.Millisecond, time.Second, 4 * time.Second, 7 * time.Second}

func pick[T any](w *world, from ...T) T { return from[w.random.IntN(len(from))] }

func (w *world) chance(in int) bool { return w.random.IntN(in) == 0 }

func (w *world) chooseSteps() []step {
	var names []string
	in := pick(w, 2, 3, 5)
	for _, name := range slices.Sorted(maps.Keys(troubles)) {
		if w.chance(in) {
			names = append(names, name)
		}
	}
	if *onlyTroubles != "" {
		names = strings.Split(*onlyTroubles, ",")
	}
	w.note("the troubles are %v", names)
	steps := slices.Clone(everyday)
	for _, name := range names {
		if troubles[name] == nil {
			w.t.Fatalf("no trouble is called %q; give some of %v", name, slices.Sorted(maps.Keys(troubles)))
		}
		steps = append(steps, troubles[name]...)
	}
	return steps
}

// running returns a relay that runs, for which it may have to start one.
func (w *world) running() *node {
	var running []*node
	for _, n := range w.nodes {
		if !n.stopped {
			running = append(running, n)
		}
	}
	if len(running) > 0 {
		return pick(w, running...)
	}
	n := pick(w, w.nodes...)
	n.start(n.policy)
	return n
}

func (w *world) publish(n *node) {
	pick(w, w.publishers...).publish(n, pick(w, types...), 1+w.random.IntN(3), nil)
}

// loseAcks has a publisher send events again: to another relay, or to the same one after a restart.
func (w *world) loseAcks(n *node) {
	p, to, restart := pick(w, w.publishers...), w.running(), w.chance(3)
	halt := pick(w, n.stop, n.kill)
	p.publish(n, pick(w, types...), 1+w.random.IntN(3), func() {
		if restart {
			halt()
			n.start(n.policy)
		}
		w.note("%s fails over to %s", p.name, to.name)
		p.moveTo(to)
	})
}

func (w *world) comeOrGo(n *node) {
	r, m := pick(w, w.readers...), pick(w, eager, eager, lazy, hasty, forgetful)
	if r.client != nil {
		r.leave()
	} else {
		r.come(n, m)
	}
}

func (w *world) moveReader(n *node) {
	if r := pick(w, w.readers...); r.client != nil {
		r.failOver(n)
	}
}

func (w *world) halt(n *node) { pick(w, n.stop, n.kill)() }

func (w *world) maybeStart(n *node) {
	if !w.chance(3) {
		n.start(n.policy)
	}
}

func (w *world) backUpOrRestore(n *node) {
	if n.backup == nil || w.chance(4) {
		n.backUp(!w.chance(4))
		return
	}
	w.halt(n)
	n.restore()
	w.maybeStart(n)
}

// partition parts a relay from all its neighbours, or from some.
func (w *world) partition(n *node) {
	w.faults.outage = true
	for _, link := range w.links {
		switch {
		case link.from != n.name && link.to != n.name || w.chance(4):
		case w.chance(3):
			w.note("the link %v goes silent", link)
			w.net.mute(link)
		default:
			w.note("the link %v is cut", link)
			w.net.cut(link)
		}
	}
}

// repair mends one link and starts one relay, if they need it.
func (w *world) repair(*node) {
	w.mend(pick(w, w.links...))
	if n := pick(w, w.nodes...); n.stopped {
		n.start(n.policy)
	}
}

func (w *world) mend(link route) {
	if !w.net.isOpen(link) {
		w.note("the link %v is mended", link)
		w.net.mend(link)
	}
}
