package typeregistry

import (
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/typerecord"
	"github.com/weir-relay/weir/internal/wire"
)

const maxWords = 16

// A viewer is a party, with what decides which types it may discover.
type viewer struct {
	*identity.Credential
	now   time.Time
	admin bool
	keys  []identity.ID // that have stood for it, as far as this relay knows
	chain []string      // the ids in its credential
}

func (reg *Registry) viewerOf(now time.Time, cred *identity.Credential) *viewer {
	return &viewer{Credential: cred, now: now, admin: cred.Has(identity.RoleAdmin), keys: reg.setup.Authority.Lineage(cred.ID()), chain: chainOf(cred)}
}

// chainOf returns the ids of a party, its issuers and its root. Another organisation can put
// any key in its chains, so of those only the holder, who proves its key, and the root count.
func chainOf(cred *identity.Credential) []string {
	ids := []string{cred.ID().String(), cred.Root().String()}
	if _, foreign := cred.Voucher(); !foreign {
		for _, s := range cred.Sponsors() {
			ids = append(ids, s.ID.String())
		}
	}
	return ids
}

// owns also knows a named party by its credential, since a type outlasts the record of earlier keys.
func (v *viewer) owns(t *typerecord.Type) bool {
	return slices.Contains(v.keys, t.OwnerID()) || t.Assign == nil && partyKey(t.Owner.By) == partyKey(v.Credential)
}

// checkOwns names the owner only to those who may know of the type.
func (v *viewer) checkOwns(t *typerecord.Type) *wire.Refusal {
	switch {
	case v.owns(t):
		return nil
	case v.sees(t):
		return admin.NotOwner(t)
	case t.Assign != nil && t.Retired:
		return wire.Refuse(wire.NotGranted, "the name %s is not available, since an admin has reserved it; choose another, or ask the operator to run `weir type reassign`", t.Name)
	default:
		return errTaken(t.Name)
	}
}

func (v *viewer) sees(t *typerecord.Type) bool {
	return t.Live(v.now) && (v.admin || v.owns(t) || slices.ContainsFunc(t.Discover, func(audience string) bool { return v.isAmong(audience, t) }))
}

func (v *viewer) isAmong(audience string, t *typerecord.Type) bool {
	switch audience {
	case typerecord.Anyone:
		return true
	case typerecord.OwnerOnly:
		return false
	case typerecord.Organisation:
		return identity.SameOrganisation(v.Credential, t.Owner.By)
	case typerecord.Granted:
		_, granted := v.SubscribeScope(t.Name)
		if !granted {
			_, granted = v.PublishScope(t.Name)
		}
		return granted
	default:
		return slices.Contains(v.chain, audience) || audience == v.HomeName() && identity.SameOrganisation(v.Credential, t.Owner.By)
	}
}

// Find returns the types that meet a query, and that the caller may discover.
func (reg *Registry) Find(caller admin.Caller, q admin.TypeQuery) ([]admin.TypeSummary, *wire.Refusal) {
	words := strings.Fields(strings.ToLower(q.Words))
	if len(words) > maxWords {
		return nil, wire.Refuse(wire.TooLarge, "a search takes up to %d words; use fewer", maxWords)
	}
	v, wanted := reg.viewerOf(caller.Now, caller.Credential), sketchOf(words...)
	mine := q.Owner == v.ID().String() // under any of its keys
	if mine {
		q.Owner = ""
	}
	var found []*Entry
	reg.mu.RLock()
	for i := range reg.index.slots {
		if s := &reg.index.slots[i]; s.sketch.mayHave(&wanted) && s.says(words) && s.meets(&q) && (!mine || v.owns(s.Type)) && v.sees(s.Type) {
			found = append(found, s.Entry)
		}
	}
	reg.mu.RUnlock()
	slices.SortFunc(found, func(a, b *Entry) int { return strings.Compare(a.Name, b.Name) })
	if q.Limit <= 0 || q.Limit > admin.MaxFound {
		q.Limit = admin.MaxFound
	}
	summaries := make([]admin.TypeSummary, min(len(found), q.Limit))
	for i := range summaries {
		summaries[i] = admin.Summarise(found[i].Type)
	}
	return summaries, nil
}

func (e *Entry) says(words []string) bool {
	for _, word := range words {
		if !strings.Contains(e.text, word) {
			return false
		}
	}
	return true
}

func (e *Entry) meets(q *admin.TypeQuery) bool {
	start := e.Start
	if start.IsZero() {
		start = e.Since
	}
	return e.Name > q.After && (q.Owner == "" || q.Owner == e.ownerID || q.Owner == e.OwnerName()) &&
		(e.End.After(q.From) || !e.Ends()) && (q.Ending.IsZero() || e.Ends() && !e.End.After(q.Ending)) &&
		(q.Until.IsZero() || !start.After(q.Until)) && !e.Since.Before(q.Created)
}

// Show returns a type, and then those that it inherits from.
func (reg *Registry) Show(caller admin.Caller, asked admin.TypeName) ([]typerecord.Record, *wire.Refusal) {
	v, t := reg.viewerOf(caller.Now, caller.Credential), reg.current(caller.Now, asked.Name)
	if t == nil || !v.sees(t) {
		return nil, wire.Refuse(wire.Invalid, "there is no type %.255q that this credential may discover; search with `weir type find`", asked.Name)
	}
	records := []typerecord.Record{t.Record()}
	for _, parent := range reg.appendParents(nil, t) {
		if v.sees(parent.Type) {
			records = append(records, parent.Record())
		}
	}
	return records, nil
}
