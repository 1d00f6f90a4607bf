package retention

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/policies"
)

// maxRecords has room for the statements of as many relays as one root may have.
const maxRecords = 1024 * Pages

// The name of a record is one of these, the id of the relay or the partner's root, and a page's number.
const (
	ownRules     = "own."
	relayRules   = "relay."
	partnerRules = "partner."
)

// A record is one page of the organisation's rules, of another of its relays' statements, or of
// another organisation's rules. Its map does not change once it is in a book.
type record struct {
	Types rules `json:"types,omitempty"`
	// Informed, in the first own page, says that the relay has heard its organisation or has waited for that.
	Informed bool `json:"informed,omitzero"`
	// These are of the notice that it came in.
	Chain  string `json:"chain,omitempty"`
	Seq    uint64 `json:"seq,omitzero,string"`
	Expiry int64  `json:"expiry,omitzero,string"`
}

func (r record) equal(o record) bool {
	return maps.Equal(r.Types, o.Types) && r.Informed == o.Informed && r.Seq == o.Seq
}

// A book is all that a relay remembers of retention, by the name of the record.
type book map[string]record

func ownPage(number int) string { return fmt.Sprint(ownRules, number) }

// own returns a copy of the organisation's rules.
func (b book) own() rules {
	all := rules{}
	for number := range Pages {
		maps.Copy(all, b[ownPage(number)].Types)
	}
	return all
}

// state takes in the relay's policy, and the logs that its store has.
func (b book) state(now time.Time, policy, logs, inForce policies.Retentions) {
	own := b.own()
	own.adopt(logs)
	own.state(now, policy, inForce)
	for number, types := range paged(own) {
		if len(types) > 0 {
			b[ownPage(number)] = record{Types: types, Informed: b[ownPage(number)].Informed}
		}
	}
}

func (b book) informed() bool { return b[ownPage(0)].Informed }

func (b book) setInformed() { b[ownPage(0)] = record{Types: b[ownPage(0)].Types, Informed: true} }

// hear takes in another relay's page, or an earlier one of this relay's.
func (b book) hear(n notice, self identity.ID) {
	if _, foreign := n.by.Voucher(); foreign {
		granted := n.by.Types()
		name := fmt.Sprint(partnerRules, n.by.FirstRoot(), ".", n.number)
		if merged := b[name].Types.merged(n.Types, func(t string) bool { return touches(granted, t) }); !maps.Equal(merged, b[name].Types) {
			b[name] = record{Types: merged, Chain: n.by.String()}
		}
		return
	}
	speaks := func(t string) bool { return speaksFor(n.by, t) }
	if own := b[ownPage(n.number)]; len(n.Types) > 0 {
		own.Types = own.Types.merged(n.Types, speaks)
		b[ownPage(n.number)] = own
	}
	stated := rules{}
	for name, r := range n.Types {
		if r.States && speaks(name) {
			stated[name] = rule{States: true, Stated: r.Stated}
		}
	}
	name := fmt.Sprint(relayRules, n.by.ID(), ".", n.number)
	held, known := b[name]
	if n.by.ID() != self && n.seq > held.Seq && (known || len(stated) > 0 && len(b) < maxRecords) {
		b[name] = record{Types: stated, Chain: n.by.String(), Seq: n.seq, Expiry: n.expiry.UnixNano()}
	}
}

// merged returns a copy of one page with what counts of another merged in, as far as it has room.
func (rs rules) merged(heard rules, counts func(eventType string) bool) rules {
	merged := rules{}
	maps.Copy(merged, rs)
	for _, name := range slices.Sorted(maps.Keys(heard)) {
		if held, known := merged[name]; counts(name) && (known || len(merged) < maxPerPage) {
			merged[name] = held.merge(heard[name])
		}
	}
	return merged
}

// speaksFor reports whether a relay has a grant for the type of a rule.
func speaksFor(relay *identity.Credential, name string) bool {
	eventType, _ := policies.CutValuesLog(name)
	_, receives := relay.SubscribeScope(eventType)
	_, sends := relay.PublishScope(eventType)
	return receives || sends
}

// touches reports whether some events of a rule's type are among those granted.
func touches(granted []string, name string) bool {
	eventType, _ := policies.CutValuesLog(name)
	return slices.ContainsFunc(granted, func(grant string) bool { return event.Related(grant, eventType) })
}

// prune drops the statements that have expired, and all of roots that are no longer trusted.
func (b book) prune(now time.Time, a *authority.Authority) {
	maps.DeleteFunc(b, func(_ string, r record) bool {
		return r.Expiry != 0 && r.Expiry <= now.UnixNano() || r.Chain != "" && a.Verify(r.Chain) == nil
	})
}

// nextExpiry returns 0 if nothing will expire.
func (b book) nextExpiry() (next int64) {
	for _, r := range b {
		if r.Expiry != 0 && (next == 0 || r.Expiry < next) {
			next = r.Expiry
		}
	}
	return next
}

// standing returns what the policies of the organisation's relays say at present, this one's first.
// A key that is revoked or replaced says nothing.
func (b book) standing(now time.Time, a *authority.Authority) []statement {
	trust, others := a.Trust(), map[identity.ID]statement{}
	ownKeys := a.Lineage(trust.Self.ID())
	for name, r := range b {
		if !strings.HasPrefix(name, relayRules) || r.Expiry <= now.UnixNano() {
			continue
		}
		by := a.Verify(r.Chain)
		if by == nil || trust.Refuse(now, by) != nil || slices.Contains(ownKeys, by.ID()) {
			continue
		}
		if others[by.ID()].rules == nil {
			others[by.ID()] = statement{by.Name(), policies.Retentions{}}
		}
		maps.Copy(others[by.ID()].rules, r.Types.stated())
	}
	byName := slices.SortedFunc(maps.Values(others), func(a, b statement) int { return strings.Compare(a.relay, b.relay) })
	return append([]statement{{trust.Self.Name(), b.own().stated()}}, byName...)
}

// partners returns what each other organisation retains.
func (b book) partners() []policies.Retentions {
	byRoot := map[string]policies.Retentions{}
	for name, page := range b {
		if !strings.HasPrefix(name, partnerRules) {
			continue
		}
		root, _, _ := strings.Cut(strings.TrimPrefix(name, partnerRules), ".")
		if byRoot[root] == nil {
			byRoot[root] = policies.Retentions{}
		}
		for name, r := range page.Types {
			if !r.Inherit {
				byRoot[root][name] = r.Keep.retention(name)
			}
		}
	}
	return slices.Collect(maps.Values(byRoot))
}
