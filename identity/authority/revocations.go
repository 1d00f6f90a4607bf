package authority

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	// maxRevocations is the room of each organisation.
	maxRevocations = 100_000
	// A client remembers 131,072 revocations, and leaves a relay that sends more. So it
	// is told only the first of each other organisation's; the relay enforces the rest.
	maxSentPerPartner = 4_000
	maxSentOfPartners = 16_000
)

// A revocation is one record, so that its entries take effect together or not at all.
type revocation struct {
	Entries []string `json:"entries"`
	admin.RevocationCause
	// Root is the other organisation whose it is, and Told how many of the entries
	// clients get, which must be the same ones after a restart.
	Root identity.ID `json:"root,omitzero"`
	Told int         `json:"told,omitzero"`
}

// revocations only grow.
type revocations struct {
	own, forClients []string
	partners        map[identity.ID]*partner
	causes          causes
}

type partner struct {
	revoked    identity.Revocations
	recent     []string // not yet in revoked, which is copied to be added to
	forClients int
}

func (r *revocations) partner(root identity.ID) *partner {
	if r.partners[root] == nil {
		r.partners[root] = new(partner)
	}
	return r.partners[root]
}

func (r *revocations) add(more revocation) {
	r.causes.add(more)
	if more.Root == (identity.ID{}) {
		r.own, r.forClients = append(r.own, more.Entries...), append(r.forClients, more.Entries...)
		return
	}
	p := r.partner(more.Root)
	for i, entry := range more.Entries {
		entry = identity.RevokedUnder(more.Root, entry)
		p.recent = append(p.recent, entry)
		if i < more.Told {
			r.forClients, p.forClients = append(r.forClients, entry), p.forClients+1
		}
	}
}

func (r *revocations) byPartner() map[identity.ID]identity.Revocations {
	all := map[identity.ID]identity.Revocations{}
	for root, p := range r.partners {
		if p.recent != nil {
			p.revoked, p.recent = p.revoked.With(p.recent...), nil
		}
		all[root] = p.revoked
	}
	return all
}

func (t *Trust) revocationCount() int {
	n := len(t.own)
	for _, revoked := range t.partners {
		n += revoked.Len()
	}
	return n
}

// MayRevoke reports whether c is an admin of its own organisation, whichever that is.
func MayRevoke(c *identity.Credential) bool { return allAdmins(c.Steps()) }

func allAdmins(steps []identity.Step) bool {
	return !slices.ContainsFunc(steps, func(s identity.Step) bool { return !slices.Contains(s.Roles, identity.RoleAdmin) })
}

// Revoker returns the identity with which the relay can sign revocations, or nil.
func (k *keys) Revoker() *identity.Identity {
	for _, id := range []*identity.Identity{k.issuer, k.self} {
		if id != nil && MayRevoke(id.Credential) {
			return id
		}
	}
	return nil
}

// Revocations returns the organisation's own. A later Trust's start with an earlier one's.
func (t *Trust) Revocations() []string { return t.own }

func (r *revocation) name() string {
	name := strings.ReplaceAll(r.Entries[0], ":", "-")
	if r.Root != (identity.ID{}) {
		return r.Root.String() + "." + name
	}
	return name
}

func (a *Authority) addRevocation(cause admin.RevocationCause, entries ...string) *wire.Refusal {
	if len(a.revocations.own)+len(entries) > maxRevocations {
		return wire.Refuse(wire.TooLarge, "the relay holds its limit of %d revocations; replace the issuer instead, with `weir rotate issuer`", maxRevocations)
	}
	record := revocation{Entries: entries, RevocationCause: cause}
	r := a.db.Refusal(a.tables.revocations.Put(record.name(), record))
	if r == nil {
		a.revocations.add(record)
	}
	return r
}

// LearnRevocations takes entries that an admin, by, has signed. Another organisation's
// count only under its root. They hold even if the store fails, as neighbours say them
// again after a restart.
func (a *Authority) LearnRevocations(now time.Time, by *identity.Credential, entries []string) {
	unlock, _ := a.lock()
	defer unlock()
	pickNew, table := a.newOwn, a.tables.revocations
	if _, foreign := by.Voucher(); foreign {
		pickNew, table = a.newPartners, a.tables.partners
	}
	record, room := pickNew(by, entries)
	if over := len(record.Entries) - max(0, room); over > 0 {
		record.Entries = record.Entries[:len(record.Entries)-over]
		a.setup.Log.Error("an organisation has used up its room for revocations, so some are not enforced", "root", by.Root(), "limit", maxRevocations)
	}
	// The change before may have revoked the signer.
	if t := a.Trust(); len(record.Entries) == 0 || t.Refuse(now, by) != nil || t.demoted(by) {
		return
	}
	record.RevocationCause = causeBy(now, by, "")
	record.Heard = true
	a.db.LogFailure(table.Put(record.name(), record))
	a.revocations.add(record)
	a.db.LogFailure(a.buildTrust(now))
	async.Wake(a.homeStale)
	a.logLearned(by, record)
}

// newOwn returns what is new, with the other keys of each party. As in a call, an admin
// revokes neither itself, what is above it, nor the relay that has the issuer.
func (a *Authority) newOwn(by *identity.Credential, entries []string) (_ revocation, room int) {
	t, spared := a.Trust(), map[string]bool{}
	spare := func(c *identity.Credential) {
		spared[c.Root().String()] = true
		for _, s := range c.Steps() {
			spared[identity.IDOf(s.Key).String()], spared[inviteEntry(s.Invite)] = true, true
		}
	}
	spare(by)
	if t.Voucher() != nil {
		spare(t.Self)
	}
	var fresh []string
	take := func(entry string) {
		if !spared[entry] && !t.revoked.Has(entry) && len(fresh) < 2*admin.MaxRevocations {
			fresh, spared[entry] = append(fresh, entry), true
		}
	}
	for _, entry := range entries {
		take(entry)
	}
	for _, entry := range slices.Clone(fresh) {
		if id, err := identity.ParseID(entry); err == nil {
			for _, other := range a.Lineage(id) {
				take(other.String())
			}
		}
	}
	return revocation{Entries: fresh}, maxRevocations - len(t.own)
}

func (a *Authority) newPartners(by *identity.Credential, entries []string) (_ revocation, room int) {
	r, root := &a.revocations, by.FirstRoot()
	p := r.partner(root)
	fresh := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(entries))), func(entry string) bool {
		return p.revoked.Has(identity.RevokedUnder(root, entry))
	})
	told := min(len(fresh), maxSentPerPartner-p.forClients, maxSentOfPartners-(len(r.forClients)-len(r.own)))
	return revocation{Entries: fresh, Root: root, Told: told}, maxRevocations - p.revoked.Len()
}

// logLearned keeps other organisations out of the audit log, which they could fill.
func (a *Authority) logLearned(by *identity.Credential, heard revocation) {
	detail := heard.Entries[0]
	if n := len(heard.Entries); n > 1 {
		detail += fmt.Sprintf(" and %d more", n-1)
	}
	if heard.Root != (identity.ID{}) {
		a.setup.Log.Info("another organisation has revoked its own", "root", heard.Root, "detail", detail)
		return
	}
	a.db.Audit(admin.AuditEntry{Time: heard.Time.UTC(), By: by.ID(), Name: by.Name(), Action: "revoke", Detail: detail + " (heard from the mesh)"})
}
