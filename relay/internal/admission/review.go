package admission

import (
	"maps"
	"slices"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

// Review judges standing claims by the traffic and policy of now. After each type
// of each identity it calls pause, and stops if that returns false.
func (g *Gate) Review(pause func() bool) {
	for _, p := range g.roster.allParties() {
		for _, kind := range []pla.Kind{pla.KindSubscription, pla.KindAdvertisement} {
			p.mu.Lock()
			names := slices.Sorted(maps.Keys(p.claimsOf(kind).byType))
			p.mu.Unlock()
			for _, name := range names {
				if g.reviewType(p, kind, name); !pause() {
					return
				}
			}
		}
	}
}

func (g *Gate) reviewType(p *party, kind pla.Kind, name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	set := p.claimsOf(kind)
	mode, r := g.checkBlackHole(set, kind, name)
	if r == nil {
		delete(set.reported, name)
		return
	}
	// In an incident a fair filter can match nearly everything, so cutting is a choice.
	cut := mode == policies.Enforce && g.Policy().For(name).BlackHole.Standing == policies.Cut
	for c := range set.byType[name] {
		if cut {
			c.peer.release(c)
			c.peer.out.Result(wire.Result{Subject: c.Subject, Seq: c.seq, Refusal: c.peer.judge(mode, r, name, 0)})
		} else if !set.reported[name] {
			set.reported[name] = true
			c.peer.note(policies.Observe, r, name, 0)
		}
	}
}
