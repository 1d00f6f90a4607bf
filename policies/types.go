package policies

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/topic"
)

// Rules are the settings in force for one event type.
type Rules struct {
	Open       bool          // anyone granted the type may read all of it
	Schema     *event.Schema // nil if nothing is declared
	SchemaMode Mode
	Owner      string // if set, an id that the chain of the type's owner must have
	BlackHole  BlackHole
	Floodwatch Mode
	Hold       Hold
	MaxTags    int
	RateMode   Mode
	Rate       Limit  // the type's extra budget for each identity; zero if none
	RateType   string // the [[type]] whose events share that budget
	Retention  Retention
	Values     Retention       // the rule of its current values; zero if it has no key
	Topic      *topic.Template // nil if no level of its topics is bound
}

// For returns the top-level settings overlaid by each [[type]] that includes
// eventType, the most specific last. It does not allocate.
func (p *Policy) For(eventType string) Rules {
	// The top level is read here and not at load, since Go code can change it.
	r := Rules{SchemaMode: p.Schema.Mode, BlackHole: p.BlackHole, Floodwatch: p.Floodwatch.Mode, Hold: p.Floodwatch.Hold, MaxTags: p.Floodwatch.MaxTags, RateMode: p.RateLimit.Mode}
	t := p.nearest(eventType)
	if t == nil {
		return r
	}
	r.Schema, r.Rate, r.RateType, r.Values, r.Topic = t.schema, t.rate, t.rateType, t.values, t.topic
	for _, table := range t.lineage {
		table.apply(&r)
	}
	return r
}

// TypeNames returns the name of each [[type]], in the order of the file.
func (p *Policy) TypeNames() []string {
	var names []string
	for _, t := range p.types {
		names = append(names, t.Name)
	}
	return names
}

// A typeTable is one [[type]]. What it leaves unsaid is nil, and inherited.
type typeTable struct {
	Name   string    `toml:"name"`   // The event type. Required.
	Open   *bool     `toml:"open"`   // Anyone granted the type may read all of it.
	Closed *bool     `toml:"closed"` // Refuse events with undeclared attributes.
	Owner  *string   `toml:"owner"`  // The id of the only identity, issuer or root under which the type can be owned.
	Retain *Duration `toml:"retain"` // Keep the events this long, at every relay of the organisation.
	// The most that is kept; by default 4GiB, or less if a cluster lacks room. A subtype that sets this or `retain` has its own log.
	RetainSize *Size `toml:"retain_size"`
	// Keep the latest event for each value of these 1 to 4 attributes, at every relay of the organisation.
	Key *[]string `toml:"key"`
	// How long a current value lasts; by default, or with "0", for ever. A subtype that sets this or `key` has its own values.
	KeyTTL *Duration `toml:"key_ttl"`
	// Binds levels of MQTT topics to attributes, as in "weather/{station}". A subtype inherits it, unless it gives its bare name.
	Topic *string `toml:"topic"`
	// Each key declares one attribute as an inline table. Quote a path such as "geo.depth" or "at[0]". A subtype inherits declarations,
	// and can replace them. Any declaration, or `closed`, sets aside owners' schemas at and below the type.
	Attributes map[string]attribute `toml:"attributes,omitempty"`
	Schema     gateOverride         `toml:"schema,omitzero"`
	Floodwatch floodwatchOverride   `toml:"floodwatch,omitzero"`
	BlackHole  blackHoleOverride    `toml:"blackhole,omitzero"`
	RateLimit  rateOverride         `toml:"ratelimit,omitzero"` // An extra budget for each identity. Subtypes share it, unless they set their own.
}

// apply overlays the settings that need no work at load.
func (t *typeTable) apply(r *Rules) {
	override(&r.Open, t.Open)
	override(&r.Owner, t.Owner)
	r.Retention = t.retention(r.Retention)
	override(&r.SchemaMode, t.Schema.Mode)
	override(&r.Floodwatch, t.Floodwatch.Mode)
	override(&r.Hold, t.Floodwatch.Hold)
	override(&r.MaxTags, t.Floodwatch.MaxTags)
	override(&r.RateMode, t.RateLimit.Mode)
	override(&r.BlackHole.Mode, t.BlackHole.Mode)
	override(&r.BlackHole.MaxShare, t.BlackHole.MaxShare)
	override(&r.BlackHole.MaxAdvertisedShare, t.BlackHole.MaxAdvertisedShare)
	override(&r.BlackHole.Standing, t.BlackHole.Standing)
}

type gateOverride struct {
	Mode *Mode `toml:"mode"`
}

type floodwatchOverride struct {
	Mode    *Mode `toml:"mode"`
	Hold    *Hold `toml:"hold"`
	MaxTags *int  `toml:"max_tags"`
}

type blackHoleOverride struct {
	Mode               *Mode     `toml:"mode"`
	MaxShare           *float64  `toml:"max_share"`
	MaxAdvertisedShare *float64  `toml:"max_advertised_share"`
	Standing           *Standing `toml:"standing"`
}

type rateOverride struct {
	Mode *Mode `toml:"mode"`
	limitOverride
}

type limitOverride struct {
	Events    *float64 `toml:"events"`
	Burst     *int     `toml:"burst"`
	Bytes     *Size    `toml:"bytes"`
	ByteBurst *Size    `toml:"byte_burst"`
}

func (o limitOverride) over(l Limit) Limit {
	override(&l.Events, o.Events)
	override(&l.Burst, o.Burst)
	override(&l.Bytes, o.Bytes)
	override(&l.ByteBurst, o.ByteBurst)
	return l
}

func override[T any](setting, with *T) {
	if with != nil {
		*setting = *with
	}
}

// An attribute is one declaration. Each any is a bool, a string, an int64 or
// a finite float64.
type attribute struct {
	// "int", "float", "string", "bool" or "time". Required, unless only `secret` or `buckets` is given.
	Type      event.AttrType `toml:"type,omitempty"`
	Min       any            `toml:"min"`                  // The lowest number allowed.
	Max       any            `toml:"max"`                  // The highest number allowed.
	Values    []any          `toml:"values,omitempty"`     // The only values allowed.
	Required  bool           `toml:"required,omitempty"`   // The attribute may not be missing or null.
	MaxLength int            `toml:"max_length,omitempty"` // The most characters in a string.
	// Drop conditions on the attribute from every filter that leaves this relay, also for the types above and below.
	Secret  bool `toml:"secret,omitempty"`
	Buckets int  `toml:"buckets,omitempty"` // How many hash buckets stand for its strings on a link: a power of two up to 65,536.
}

func (a attribute) declaration(name string) event.Attribute {
	d := event.Attribute{Name: name, Type: a.Type, Min: valueOf(a.Min), Max: valueOf(a.Max), Required: a.Required, MaxLength: a.MaxLength}
	for _, v := range a.Values {
		d.Values = append(d.Values, valueOf(v))
	}
	return d
}

func valueOf(v any) event.Value {
	switch v := v.(type) {
	case bool:
		return event.Bool(v)
	case string:
		return event.String(v)
	case int64:
		return event.Int(v)
	case float64:
		return event.Float(v)
	}
	return event.Value{}
}

// resolved is a [[type]] together with what it inherits.
type resolved struct {
	lineage  []*typeTable // the most general first
	schema   *event.Schema
	rate     Limit
	rateType string
	values   Retention
	topic    *topic.Template
}

// nearest returns the most specific [[type]] that includes name, or nil.
func (p *Policy) nearest(name string) *resolved {
	for len(p.resolved) > 0 && name != "" {
		if t := p.resolved[name]; t != nil {
			return t
		}
		name = name[:max(strings.LastIndexByte(name, '.'), 0)]
	}
	return nil
}

// resolve works out what each of the validated types inherits.
func (p *Policy) resolve() {
	parentsFirst := slices.SortedFunc(slices.Values(p.types), func(a, b typeTable) int { return cmp.Compare(a.Name, b.Name) })
	p.resolved = map[string]*resolved{}
	for _, table := range parentsFirst {
		var t resolved
		override(&t, p.nearest(table.Name))
		t.lineage = append(slices.Clip(t.lineage), &table)
		t.values = table.values(t.values)
		if table.Topic != nil {
			t.topic, _ = topic.ParseTemplate(*table.Topic) // it has been checked
		}
		// A type that changes only the mode keeps sharing its parent's budget.
		if table.RateLimit.limitOverride != (limitOverride{}) {
			t.rate, t.rateType = table.RateLimit.over(t.rate), table.Name
		}
		if t.rate == (Limit{}) {
			t.rateType = ""
		}
		if table.Closed != nil || len(table.Attributes) > 0 {
			t.schema = schemaOf(t.lineage)
		}
		p.resolved[table.Name] = &t
	}
}

func schemaOf(lineage []*typeTable) *event.Schema {
	attributes, closed := map[string]attribute{}, false
	for _, table := range lineage {
		for name, a := range table.Attributes {
			if !a.onlyPrivacy() {
				attributes[name] = a
			}
		}
		override(&closed, table.Closed)
	}
	if len(attributes) == 0 && !closed {
		return nil
	}
	var declared []event.Attribute
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		declared = append(declared, attributes[name].declaration(name))
	}
	return &event.Schema{Attributes: declared, Closed: closed}
}
