package mesh

import (
	"crypto/sha256"
	"strings"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/secretfilters"
)

// subscriptions are this relay's own. They are veiled once for each level of privacy,
// and not for each link, so that neighbours learn nothing by comparing notes or by linking anew.
type subscriptions struct {
	byType   map[string]map[*admission.Claim]bool
	levels   map[secretfilters.Level]*veiled
	outdated bool // the policy has changed
}

// veiled is what one level shows of them.
type veiled struct {
	filterTable
	veils map[string]*typeVeil
}

type typeVeil struct {
	*secretfilters.Veil[*admission.Claim]
	privacy secretfilters.Privacy
}

func (n *Node) subscribe(c *admission.Claim) {
	subs := &n.subscriptions
	if subs.byType[c.Type] == nil {
		subs.byType[c.Type] = map[*admission.Claim]bool{}
	}
	subs.byType[c.Type][c] = true
	for level, v := range subs.levels {
		if veil := v.veils[c.Type]; veil != nil {
			veil.Add(c, identity.Portable(c.Filter))
		} else {
			v.veils[c.Type] = n.newVeil(level, c.Type)
		}
	}
}

func (subs *subscriptions) remove(c *admission.Claim) {
	delete(subs.byType[c.Type], c)
	if len(subs.byType[c.Type]) == 0 {
		delete(subs.byType, c.Type)
	}
	for _, v := range subs.levels {
		v.veils[c.Type].Remove(c)
	}
}

// newVeil returns one that has the type's subscriptions.
func (n *Node) newVeil(level secretfilters.Level, eventType string) *typeVeil {
	privacy := n.setup.Gate.Policy().Privacy(level, eventType)
	v := &typeVeil{secretfilters.NewVeil[*admission.Claim](privacy, n.seedFor("veil", string(level), eventType)), privacy}
	for c := range n.subscriptions.byType[eventType] {
		v.Add(c, identity.Portable(c.Filter))
	}
	return v
}

func (n *Node) seedFor(purpose ...string) [32]byte {
	return sha256.Sum256(append([]byte(strings.Join(purpose, "\x00")), n.setup.Seed[:]...))
}

// subscriptionsAt returns the relay's own subscriptions as a level shows them.
func (n *Node) subscriptionsAt(now time.Time, level secretfilters.Level) *filterTable {
	v := n.subscriptions.levels[level]
	if v == nil {
		v = &veiled{filterTable: newFilterTable(), veils: map[string]*typeVeil{}}
		n.subscriptions.levels[level] = v
		for eventType := range n.subscriptions.byType {
			v.veils[eventType] = n.newVeil(level, eventType)
			n.tickVeil(now, v, eventType)
		}
	}
	return &v.filterTable
}

// tickVeils takes in what the veils have changed since the last tick.
func (n *Node) tickVeils(now time.Time) {
	for _, l := range n.allLinks() {
		n.subscriptionsAt(now, l.level)
	}
	for level, v := range n.subscriptions.levels {
		for eventType, veil := range v.veils {
			if n.subscriptions.outdated && !veil.privacy.Equal(n.setup.Gate.Policy().Privacy(level, eventType)) {
				for _, f := range veil.Entries() {
					v.remove(eventType, f.String())
				}
				v.veils[eventType] = n.newVeil(level, eventType)
				n.outdateSentFilters(eventType)
			}
			n.tickVeil(now, v, eventType)
		}
	}
	n.subscriptions.outdated = false
}

func (n *Node) tickVeil(now time.Time, v *veiled, eventType string) {
	veil := v.veils[eventType]
	added, removed := veil.Tick(now)
	for _, f := range added {
		v.add(now, eventType, f.String(), f)
	}
	for _, f := range removed {
		v.remove(eventType, f.String())
	}
	if len(added)+len(removed) > 0 {
		n.outdateSentFilters(eventType)
	}
	if veil.Idle() {
		delete(v.veils, eventType)
	}
}

// outdateSentFilters notes that the subscriptions to a type have changed.
func (n *Node) outdateSentFilters(eventType string) {
	if eventType == event.AnyType {
		for _, f := range n.families {
			f.outdateSentFilters()
		}
		return
	}
	for _, trust := range n.trusted.list {
		n.families[treeKey{event.Family(eventType), trust.Root}].outdateSentFilters()
	}
}

// outdateSentFilters does nothing if f is nil.
func (f *family) outdateSentFilters() {
	if f == nil {
		return
	}
	for _, e := range f.edges {
		e.sentFilters.outdated = true
	}
}
