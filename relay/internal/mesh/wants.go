package mesh

import (
	"crypto/sha256"
	"strings"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/secretfilters"
)

// wants are this relay's own subscriptions. They are veiled once for each level of privacy,
// and not for each link, so that neighbours learn nothing by comparing notes or by linking anew.
type wants struct {
	byType   map[string]map[*admission.Claim]bool
	levels   map[secretfilters.Level]*veiled
	outdated bool // the policy has changed
}

// veiled is what one level shows of them.
type veiled struct {
	table
	veils map[string]*typeVeil
}

type typeVeil struct {
	*secretfilters.Veil[*admission.Claim]
	privacy secretfilters.Privacy
}

func newWants() wants {
	return wants{byType: map[string]map[*admission.Claim]bool{}, levels: map[secretfilters.Level]*veiled{}}
}

func (n *Node) want(c *admission.Claim) {
	w := &n.wants
	if w.byType[c.Type] == nil {
		w.byType[c.Type] = map[*admission.Claim]bool{}
	}
	w.byType[c.Type][c] = true
	for level, v := range w.levels {
		if veil := v.veils[c.Type]; veil != nil {
			veil.Add(c, c.Filter)
		} else {
			v.veils[c.Type] = n.newVeil(level, c.Type)
		}
	}
}

func (w *wants) remove(c *admission.Claim) {
	if delete(w.byType[c.Type], c); len(w.byType[c.Type]) == 0 {
		delete(w.byType, c.Type)
	}
	for _, v := range w.levels {
		v.veils[c.Type].Remove(c)
	}
}

// newVeil returns one that has the type's subscriptions.
func (n *Node) newVeil(level secretfilters.Level, eventType string) *typeVeil {
	privacy := n.setup.Gate.Policy().Privacy(level, eventType)
	v := &typeVeil{secretfilters.NewVeil[*admission.Claim](privacy, n.seedFor("veil", string(level), eventType)), privacy}
	for c := range n.wants.byType[eventType] {
		v.Add(c, c.Filter)
	}
	return v
}

func (n *Node) seedFor(purpose ...string) [32]byte {
	return sha256.Sum256(append([]byte(strings.Join(purpose, "\x00")), n.setup.Seed[:]...))
}

// wantsAt returns the relay's own subscriptions as a level shows them.
func (n *Node) wantsAt(now time.Time, level secretfilters.Level) *table {
	v := n.wants.levels[level]
	if v == nil {
		v = &veiled{veils: map[string]*typeVeil{}}
		n.wants.levels[level] = v
		for eventType := range n.wants.byType {
			v.veils[eventType] = n.newVeil(level, eventType)
			n.tickVeil(now, v, eventType)
		}
	}
	return &v.table
}

// veilWants takes in what the veils have changed since the last tick.
func (n *Node) veilWants(now time.Time) {
	for _, l := range n.all() {
		n.wantsAt(now, l.level)
	}
	for level, v := range n.wants.levels {
		for eventType, veil := range v.veils {
			if n.wants.outdated && !veil.privacy.Equal(n.setup.Gate.Policy().Privacy(level, eventType)) {
				for _, f := range veil.Entries() {
					v.remove(eventType, f.String())
				}
				v.veils[eventType] = n.newVeil(level, eventType)
				n.askAgain(eventType)
			}
			n.tickVeil(now, v, eventType)
		}
	}
	n.wants.outdated = false
}

func (n *Node) tickVeil(now time.Time, v *veiled, eventType string) {
	veil := v.veils[eventType]
	added, removed := veil.Tick(now)
	for _, f := range added {
		v.add(now, eventType, f)
	}
	for _, f := range removed {
		v.remove(eventType, f.String())
	}
	if len(added)+len(removed) > 0 {
		n.askAgain(eventType)
	}
	if veil.Idle() {
		delete(v.veils, eventType)
	}
}

// askAgain notes that the subscriptions to a type have changed.
func (n *Node) askAgain(eventType string) {
	outdate := func(f *family) {
		for _, s := range f.sides {
			s.asking.outdated = true
		}
	}
	if eventType == event.AnyType {
		for _, f := range n.families {
			outdate(f)
		}
	} else if f := n.families[familyOf(eventType)]; f != nil {
		outdate(f)
	}
}
