package current

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// A Snapshot is a table at one moment.
type Snapshot struct {
	// At has the stamp up to which it holds each log.
	At map[Source]int64
	// Overflow says that values of other relays were left out for want of room.
	Overflow bool
	Skips    int // as of [Table.Skips]

	setup    *Setup
	indexes  []index
	bannedAt map[identity.ID]map[identity.ID]bool
}

// Snapshot takes the same short time for any size.
func (t *Table) Snapshot(eventType string) *Snapshot {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := &Snapshot{At: map[Source]int64{}, Overflow: t.overflow, Skips: t.skips, setup: t.setup, bannedAt: maps.Clone(t.bannedAt)}
	for from, state := range t.sources {
		s.At[from] = state.at
	}
	for name, rule := range t.rules {
		if x := t.indexes[rule.Type]; x != nil && (event.Includes(eventType, name) || x == t.indexOf(eventType)) {
			s.indexes = append(s.indexes, index{paths: x.paths, typed: x.typed, items: x.items.Copy()})
		}
	}
	return s
}

// LostAt returns the last stamp at which one of this relay's logs is known to have lost values, or 0.
func (t *Table) LostAt() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lostAt
}

func (t *Table) noteLoss(stamp int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lostAt = max(t.lostAt, stamp)
}

// A Query is what one reader wants.
type Query struct {
	Type   string
	Filter *filter.Filter
	Scope  identity.Scope
	Spam   wire.Spam
	Gate   *admission.Gate
	// Work is called before each step, and ends the search by reporting false.
	Work func() bool
}

// A Result is the values that match a query.
type Result struct {
	Matches []*Match // the earliest first
	// These count the values that match, but which the query does not take for their mark, or which no longer fit their schema.
	Suspect   map[wire.Mark]int
	OffSchema int
}

// A Match is the values that one packet has for a query.
type Match struct {
	packet  *packet
	places  []int
	reasons []wire.Reason // to withhold each leaf, or nil
}

// Publisher returns whose the values are.
func (m *Match) Publisher() *identity.Credential { return m.packet.signer.Credential }

// Mark returns that of the values.
func (m *Match) Mark() wire.Mark { return m.packet.mark }

// Len returns how many values there are.
func (m *Match) Len() int { return len(m.places) }

// Whole reports whether they are all of their packet.
func (m *Match) Whole() bool { return len(m.places) == len(m.packet.leaves) }

// Packet returns one with only those values, which the caller must not change.
func (m *Match) Packet() []byte {
	if m.Whole() {
		return m.packet.raw
	}
	slices.Sort(m.places)
	return pla.Cut(m.packet.raw, m.places)
}

// A search is one query's passage through a snapshot.
type search struct {
	Query
	Result
	now      time.Time
	holdFor  time.Duration
	roots    identity.Roots
	bannedAt map[identity.ID]map[identity.ID]bool
	judged   map[*packet]*Match
	burst    admission.Burst
	keys     *policies.Retentions
}

// Select returns the current value of each key, if it matches. It looks only at the keys that the filter allows.
func (s *Snapshot) Select(q Query) Result {
	found := search{
		Query: q, Result: Result{Suspect: map[wire.Mark]int{}}, now: time.Now(), judged: map[*packet]*Match{},
		holdFor: time.Duration(s.setup.Policy.Load().Floodwatch.HoldFor), roots: s.setup.Authority.Trust().Roots, bannedAt: s.bannedAt,
		keys: s.setup.Retention.Keys(),
	}
	for _, x := range s.indexes {
		found.scan(&x)
	}
	found.Matches = slices.DeleteFunc(slices.Collect(maps.Values(found.judged)), func(m *Match) bool { return len(m.places) == 0 })
	slices.SortFunc(found.Matches, func(a, b *Match) int { return cmp.Compare(a.packet.order, b.packet.order) })
	return found.Result
}

func (s *search) scan(x *index) {
	keys, at := x.rangeOf(s.Type, s.Filter), x.items.Iter()
	defer at.Release()
	var values []item
	for more := at.First(); more && s.Work(); {
		key := at.Item().key
		if next := keys.skip(key); next != "" {
			// Where most keys are passed over one by one, a step is cheaper than a search.
			more = at.Next() && (at.Item().key >= next || at.Seek(item{key: next}))
			continue
		}
		for values = values[:0]; more && at.Item().key == key; more = at.Next() {
			if it := at.Item(); !it.packet.deletes && !it.packet.expired(s.now, s.holdFor) && (!x.typed || !s.hasKey(it.packet.typ)) {
				values = append(values, it)
			}
		}
		s.choose(values)
	}
}

// hasKey reports whether a type has got a key, which leaves its earlier retained messages out.
func (s *search) hasKey(eventType string) bool { return s.keys.For(eventType).Key != "" }

// choose takes the latest of one key's values that still counts, and only then asks whether that is wanted.
func (s *search) choose(values []item) {
	if len(values) > 1 {
		slices.SortFunc(values, func(a, b item) int {
			return cmp.Or(cmp.Compare(b.packet.order, a.packet.order), cmp.Compare(b.slot, a.slot))
		})
	}
	for i, it := range values {
		wanted := s.wants(it)
		if !wanted && i == len(values)-1 || i > 0 && !s.Work() {
			return
		}
		m, count := s.judge(it.packet), 0
		if wanted {
			count = 1
		}
		switch {
		case m.reasons != nil && m.reasons[it.place] == wire.Schema:
			s.OffSchema += count
		case m.reasons != nil && m.reasons[it.place] != "":
		case !s.Spam.Takes(it.packet.mark):
			s.Suspect[it.packet.mark] += count
		case wanted:
			m.places = append(m.places, int(it.place))
			return
		default:
			return
		}
	}
}

// wants tries the grant first, so that the filter's time says nothing of events outside it.
func (s *search) wants(it item) bool {
	e, by := it.event(), it.packet.signer.Signer()
	return event.Includes(s.Type, it.packet.typ) && s.Scope.Allows(e, by) && s.Filter.Match(e, by)
}

// judge finds which of a packet's events the relay would not pass on now.
func (s *search) judge(p *packet) *Match {
	if m := s.judged[p]; m != nil {
		return m
	}
	m, b := &Match{packet: p}, &s.burst
	s.judged[p] = m
	if !s.roots.Trusts(p.signer.Root()) || s.bannedAt[p.source.Relay][p.signer.holder] {
		m.reasons = slices.Repeat([]wire.Reason{wire.Listed}, len(p.leaves))
		return m
	}
	b.Kind, b.Type, b.Time, b.Publisher, b.Admitted = pla.KindEvents, p.typ, time.Unix(0, p.signed), p.signer.Credential, b.Admitted[:0]
	for _, l := range p.leaves {
		b.Admitted = append(b.Admitted, l.event)
	}
	m.reasons = s.Gate.CheckStored(b)
	return m
}
