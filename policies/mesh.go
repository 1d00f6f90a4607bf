package policies

import (
	"cmp"
	"fmt"
	"math/bits"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/schema"
	"github.com/weir-relay/weir/internal/units"
	"github.com/weir-relay/weir/secretfilters"
)

// Mesh bounds the links to other relays, and says what they are shown.
type Mesh struct {
	Privacy secretfilters.Level `toml:"privacy"` // How much of our subscribers' filters a neighbour sees.
	// The longest that a withdrawn filter is still shown; by default, `privacy` decides. Decoys last in proportion, and "0s" turns them
	// off.
	Linger      *Duration `toml:"linger"`
	Entries     int       `toml:"entries"`      // Filters sent for one type on one link. More are merged into wider ones.
	Links       int       `toml:"links"`        // The most neighbours.
	DialPrivate bool      `toml:"dial_private"` // Dial addresses that are not public when another organisation's relay gives them.
	MaxEntries  int       `toml:"max_entries"`  // Filters taken from one neighbour, and likewise advertisements.
	// Route changes and notices a second from one neighbour, after which it is read more slowly.
	Changes      float64 `toml:"changes"`
	ChangesBurst int     `toml:"changes_burst"` // Such changes at once.
	Queue        Size    `toml:"queue"`         // Queued for one slow link.
	// Events sampled a second in each family of types, to find relays that drop events. 0 sends no audits.
	AuditEvents   int           `toml:"audit_events"`
	TrustListings []identity.ID `toml:"trust_listings"` // Ids of relays whose listings are adopted without evidence.
	Budget        Limit         `toml:"budget"`         // For the events from each neighbour.
	Peers         []MeshLink    `toml:"link,omitempty"` // What differs for one neighbour. It does not dial that neighbour.
}

// A MeshLink holds what differs for one neighbour. [Policy.Link] applies it.
type MeshLink struct {
	Peer    string               `toml:"peer"`    // The relay's id or name. A table for the id is laid over one for the name. Required.
	Privacy *secretfilters.Level `toml:"privacy"` // Overrides `mesh.privacy`.
	Budget  limitOverride        `toml:"budget,omitzero"`
}

// Link returns the privacy level and the budget for a neighbour. A table for its id is laid over
// one for its name.
func (p *Policy) Link(id identity.ID, name string) (secretfilters.Level, Limit) {
	level, budget := p.Mesh.Privacy, p.Mesh.Budget
	for _, peer := range []string{name, id.String()} {
		for _, l := range p.Mesh.Peers {
			if l.Peer == peer {
				override(&level, l.Privacy)
				budget = l.Budget.over(budget)
			}
		}
	}
	return level, budget
}

// Privacy returns the settings for filters on eventType at a level.
func (p *Policy) Privacy(level secretfilters.Level, eventType string) secretfilters.Privacy {
	privacy := level.Privacy()
	privacy.Entries = p.Mesh.Entries
	if p.Mesh.Linger != nil && level != secretfilters.Exact {
		privacy.Linger = time.Duration(*p.Mesh.Linger)
	}
	privacy.Attributes = map[string]secretfilters.Attribute{}
	if t := p.nearest(eventType); t != nil {
		for _, table := range t.lineage {
			for name, a := range table.Attributes {
				privacy.Attributes[name] = a.over(privacy.Attributes[name])
			}
		}
	}
	// A subscription to a type also reads the types below it.
	for _, table := range p.types {
		for name, a := range table.Attributes {
			if a.Secret && event.Includes(eventType, table.Name) {
				privacy.Attributes[name] = attribute{Secret: true}.over(privacy.Attributes[name])
			}
		}
	}
	p.hideBoundLevels(privacy.Attributes, eventType)
	return privacy
}

// over lays a over what a type inherits. A secret stays one.
func (a attribute) over(inherited secretfilters.Attribute) secretfilters.Attribute {
	inherited.Secret = inherited.Secret || a.Secret
	inherited.Buckets = cmp.Or(a.Buckets, inherited.Buckets)
	if a.Type == "" {
		return inherited
	}
	inherited.Values, inherited.Min, inherited.Max = 0, 0, 0
	switch {
	case a.Type != event.TypeInt && a.Type != event.TypeFloat:
		inherited.Values = len(a.Values)
	case len(a.Values) > 0:
		inherited.Min, inherited.Max = valueOf(a.Values[0]).Float(), valueOf(a.Values[0]).Float()
		for _, v := range a.Values {
			inherited.Min, inherited.Max = min(inherited.Min, valueOf(v).Float()), max(inherited.Max, valueOf(v).Float())
		}
	case a.Min != nil && a.Max != nil:
		inherited.Min, inherited.Max = valueOf(a.Min).Float(), valueOf(a.Max).Float()
	}
	return inherited
}

// onlyPrivacy reports whether a says how to hide the attribute, and nothing else.
func (a attribute) onlyPrivacy() bool {
	return (a.Secret || a.Buckets != 0) && a.Type == "" && a.Min == nil && a.Max == nil && len(a.Values) == 0 && !a.Required && a.MaxLength == 0
}

func (a attribute) check(k key, name string) *fault {
	const maxBuckets = 1 << 16
	f := require(k.child("buckets"), a.Buckets == 0 || a.Buckets > 0 && a.Buckets <= maxBuckets && bits.OnesCount(uint(a.Buckets)) == 1,
		fmt.Sprintf("%d is not a number of buckets; use a power of two from 1 to %d", a.Buckets, maxBuckets))
	if a.onlyPrivacy() {
		return f
	}
	_, isLevel := layout.TopicLevel(name)
	return cmp.Or(f,
		require(k, !isLevel, `a level cannot be declared; bind it to an attribute, as in topic = "weather/{station}", and declare that`),
		require(k, a.Type != "", `the attribute has no type; add one, as in { type = "int" }`),
		wrap(k, schema.ValidateAttribute(a.declaration(name))),
	)
}

func (m Mesh) check(k key) *fault {
	var linger Duration
	override(&linger, m.Linger)
	seen := names{}
	return cmp.Or(
		checkLevel(k, m.Privacy),
		between(k.child("linger"), linger, 0, 7*maxPeriod),
		between(k.child("entries"), m.Entries, 1, 1<<16),
		between(k.child("links"), m.Links, 1, maxCount),
		between(k.child("max_entries"), m.MaxEntries, 1, maxCount),
		positive(k.child("changes"), m.Changes, maxRate),
		between(k.child("changes_burst"), m.ChangesBurst, 1, maxCount),
		between(k.child("queue"), m.Queue, 1<<20, units.MaxSize),
		between(k.child("audit_events"), m.AuditEvents, 0, 64),
		each(k.child("trust_listings"), m.TrustListings, parsed),
		m.Budget.check(k.child("budget")),
		each(k.child("link"), m.Peers, func(k key, l MeshLink) *fault {
			return cmp.Or(l.check(k), require(k.child("peer"), seen.add(l.Peer), "this peer is given twice; merge the two tables"))
		}),
	)
}

func (l MeshLink) check(k key) *fault {
	level := secretfilters.Hidden
	override(&level, l.Privacy)
	return cmp.Or(
		require(k.child("peer"), l.Peer != "",
			"the peer is missing; give a relay's id, or its name as `weir peers` shows it"),
		checkLevel(k, level),
		l.Budget.over(Limit{}).check(k.child("budget")),
	)
}

func checkLevel(table key, l secretfilters.Level) *fault {
	return among(table.child("privacy"), l, secretfilters.Exact, secretfilters.Coarse, secretfilters.Hidden, secretfilters.Opaque)
}
