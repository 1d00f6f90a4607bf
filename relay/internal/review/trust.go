package review

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

// A trustRecord says that an admin has released a publisher's events of a type and of those below it.
type trustRecord struct {
	caseKey
	Time time.Time `json:"time"`
}

// recordName is a hash, since a type's name can be as long as a whole key.
func (key caseKey) recordName() string {
	return fmt.Sprintf("%s.%.16x", key.Publisher, sha256.Sum256([]byte(key.Type)))
}

// trustedTypes takes no lock.
func (q *Queue) trustedTypes(publisher identity.ID) []string {
	found, _ := q.trusted.Load(publisher)
	types, _ := found.([]string)
	return types
}

func (q *Queue) trusts(publisher identity.ID, eventType string) bool {
	return slices.ContainsFunc(q.trustedTypes(publisher), func(name string) bool { return event.Includes(name, eventType) })
}

// readTrust needs q.mu.
func (q *Queue) readTrust(name string, r *trustRecord) (changed bool, _ error) {
	return q.setTrust(name, r), nil
}

func (q *Queue) setTrust(name string, r *trustRecord) (changed bool) {
	if r != nil {
		q.toForgive = append(q.toForgive, r.Publisher)
		q.hasten(r.caseKey)
	}
	switch old := q.trust[name]; {
	case old == nil && r != nil:
		q.trust[name] = r
		q.trusted.Store(r.Publisher, append(slices.Clone(q.trustedTypes(r.Publisher)), r.Type))
	case old != nil && r == nil:
		delete(q.trust, name)
		rest := slices.DeleteFunc(slices.Clone(q.trustedTypes(old.Publisher)), func(name string) bool { return name == old.Type })
		q.trusted.Store(old.Publisher, rest)
		if len(rest) == 0 {
			q.trusted.Delete(old.Publisher)
		}
	}
	async.Wake(q.releaseDue)
	return true
}

// hasten lets the events that an admin releases just after a restart go at once. It needs q.mu.
func (q *Queue) hasten(key caseKey) {
	if k := q.cases[key]; k != nil {
		for _, c := range k.chunks {
			c.notBefore = time.Time{}
		}
	}
}

// putTrust deletes the record if r is nil. It is for [Queue.change].
func (q *Queue) putTrust(key caseKey, r *trustRecord) error {
	if err := put(q.storedTrust, key.recordName(), r); err != nil {
		return err
	}
	q.follow(func() bool { return q.setTrust(key.recordName(), r) })
	return nil
}

// distrust undoes the releases of every key of a party that bear on a type. It is for [Queue.change].
func (q *Queue) distrust(publisher identity.ID, eventType string) error {
	for _, id := range q.setup.Authority.Lineage(publisher) {
		for _, name := range q.trustedTypes(id) {
			if !event.Related(eventType, name) {
				continue
			}
			if err := q.putTrust(caseKey{id, name}, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// Rotated gives a party's next key the releases of its old one.
func (q *Queue) Rotated(now time.Time, old, next identity.ID) *wire.Refusal {
	return q.setup.Records.Refusal(q.change(func() error {
		for _, name := range q.trustedTypes(old) {
			key := caseKey{next, name}
			if err := q.putTrust(key, &trustRecord{key, now.UTC()}); err != nil {
				return err
			}
		}
		return nil
	}))
}

// listing is what the lists say of an identity, without waiting for an outside zone.
func (q *Queue) listing(party *authority.Party) blacklist.Verdict {
	return q.setup.Lists.Check(lists.WithoutWaiting(context.Background()), blacklist.Subject{ID: party.ID.String(), Domain: party.Domain})
}

// allowed reports whether an admin has exempted an identity from floodwatch.
func (q *Queue) allowed(id identity.ID) bool {
	party := q.setup.Authority.Party(time.Now(), id)
	return q.listing(&party).Allowed
}

// banned reports whether a listing is in force against an identity.
func (q *Queue) banned(party *authority.Party) bool {
	enforced := q.setup.Policy.Load().Blacklist.Mode == policies.Enforce && !slices.Contains(party.Roles, identity.RoleAdmin)
	return enforced && q.listing(party).Status == blacklist.Listed
}

// watchBans undoes the releases of publishers that are banned, until ctx ends.
func (q *Queue) watchBans(ctx context.Context) {
	for await(ctx, q.listsChanged, time.Time{}) {
		for key := range q.trusted.Range {
			party := q.setup.Authority.Party(time.Now(), key.(identity.ID))
			if q.banned(&party) {
				q.setup.Records.LogFailure(q.change(func() error { return q.distrust(party.ID, event.AnyType) }))
			}
		}
	}
}
