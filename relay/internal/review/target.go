package review

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// A target is the cases that an admin has named.
type target struct {
	publishers []identity.ID // every key of one party
	sponsor    string        // or else all who have this sponsor
	eventType  string        // and those below it
}

// among returns the target's cases.
func (t *target) among(cases []admin.SpamCase) []admin.SpamCase {
	return slices.DeleteFunc(cases, func(c admin.SpamCase) bool {
		named := slices.Contains(t.publishers, c.Publisher) || t.sponsor != "" && c.Sponsor == t.sponsor
		return !named || !event.Includes(t.eventType, c.Type)
	})
}

// resolve reads a query. Ids come before names, which any issuer can choose. It may not be called
// in a [Queue.change], since it takes the authority's lock.
func (q *Queue) resolve(now time.Time, query admin.SpamQuery) (target, *wire.Refusal) {
	t, text := target{eventType: cmp.Or(query.Type, event.AnyType)}, query.Target
	if err := event.CheckType(t.eventType); err != nil && t.eventType != event.AnyType {
		return t, wire.Refuse(wire.Invalid, "%v", err)
	}
	if id, err := identity.ParseID(strings.ToLower(text)); err == nil {
		t.publishers = q.setup.Authority.Lineage(id)
		return t, nil
	}
	cases, invites := q.Cases(), q.setup.Authority.Invites(now)
	ids, sponsors := byID(text, cases, invites)
	if len(ids)+len(sponsors) == 0 {
		var r *wire.Refusal
		if ids, sponsors, r = q.byName(now, text, cases, invites); r != nil {
			return t, r
		}
	}
	switch {
	case len(ids)+len(sponsors) == 0:
		return t, wire.Refuse(wire.Invalid, "the relay knows no identity or invite called %.80q%s; `weir spam list` shows the cases", text, q.setup.Authority.Namesake(text))
	case len(ids)+len(sponsors) > 1:
		return t, wire.Refuse(wire.Invalid, "%.80q names more than one identity or invite; give an id, from `weir spam list --json` or `weir invites`", text)
	case len(ids) == 1:
		t.publishers = q.setup.Authority.Lineage(ids[0])
	default:
		t.sponsor = sponsors[0]
	}
	return t, nil
}

// byID takes the start of a publisher's id, an invite's id, or a sponsor as a case shows it.
func byID(text string, cases []admin.SpamCase, invites []admin.Invited) (ids []identity.ID, sponsors []string) {
	if slices.ContainsFunc(invites, func(i admin.Invited) bool { return i.ID == text }) {
		sponsors = []string{inviteSponsor(text)}
	}
	for _, c := range cases {
		if c.Sponsor == text || c.Sponsor == inviteSponsor(text) {
			sponsors = []string{c.Sponsor}
		}
		if start := admin.ParseShortID(text); start != "" && strings.HasPrefix(c.Publisher.String(), start) {
			ids = appendNew(ids, c.Publisher)
		}
	}
	return ids, sponsors
}

// byName takes the name of an identity, an invite or another organisation. A delegate's name
// stands for its holders too.
func (q *Queue) byName(now time.Time, name string, cases []admin.SpamCase, invites []admin.Invited) (ids []identity.ID, sponsors []string, _ *wire.Refusal) {
	id, found, r := q.setup.Authority.Find(name)
	if r != nil {
		return nil, nil, r
	}
	if found {
		ids = []identity.ID{id}
	}
	for _, c := range cases {
		if c.Name == name && !found && q.setup.Authority.Party(now, c.Publisher).Name == "" {
			ids = appendNew(ids, c.Publisher)
		}
	}
	party, called := q.setup.Authority.Party(now, id), map[string]bool{} // whether each sponsor is that party itself
	for _, i := range invites {
		if i.Name == name {
			called[inviteSponsor(i.ID)] = found && party.Invite == i.ID // a single-use invite's holder has its name
		}
	}
	for _, key := range party.Keys {
		called["issuer:"+key.String()] = true
	}
	for _, other := range q.setup.Authority.Trust().Trusted() {
		if other.Name == name && name != "" {
			called["root:"+other.FirstRoot().String()] = false
		}
	}
	// Of the sponsors with the name, those count that have cases.
	var idle []string
	for sponsor, itself := range called {
		if !slices.ContainsFunc(cases, func(c admin.SpamCase) bool { return c.Sponsor == sponsor }) {
			idle = []string{sponsor}
			continue
		}
		sponsors = append(sponsors, sponsor)
		if itself {
			ids = nil
		}
	}
	if len(ids)+len(sponsors) == 0 {
		sponsors = idle
	}
	return ids, sponsors, nil
}

// inviteSponsor is as [identity.Credential.Sponsor] spells it.
func inviteSponsor(id string) string { return "invite:" + id }

func appendNew(ids []identity.ID, id identity.ID) []identity.ID {
	if slices.Contains(ids, id) {
		return ids
	}
	return append(ids, id)
}
