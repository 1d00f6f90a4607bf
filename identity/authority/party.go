package authority

import (
	"github.com/go-json-experiment/json/jsontext"

	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
)

const saidKey = "said."

// Said returns the notes that [Authority.NoteSaid] had left when the relay started.
func (a *Authority) Said() (notes [][]byte) {
	for _, r := range a.db.Raw(nil) {
		if note := SaidIn(r); note != nil {
			notes = append(notes, note)
		}
	}
	return notes
}

// StoreFault is [records.DB.Refusal].
func (a *Authority) StoreFault(err error) *wire.Refusal { return a.db.Refusal(err) }

// Audit is [records.DB.Audit].
func (a *Authority) Audit(e admin.AuditEntry) { a.db.Audit(e) }

// SaidIn returns the note in a record, or nil if it has none.
func SaidIn(r records.Record) []byte {
	if !strings.HasPrefix(r.Key, saidKey) {
		return nil
	}
	return r.Value
}

// NoteSaid stores a note of something that the relay has announced. Nil deletes it.
func (a *Authority) NoteSaid(name string, note []byte) *wire.Refusal {
	said := records.NewTable[jsontext.Value](a.db, saidKey)
	if note == nil {
		return a.db.Refusal(said.Delete(name))
	}
	return a.db.Refusal(said.Put(name, note))
}

// A Party is an identity, which the relay need not have seen.
type Party struct {
	admin.Holder
	// Keys has the id of every key that has stood for it. Live has only the one asked
	// about and those that may still connect.
	Keys, Live []identity.ID
	// RevokedUnder has the roots of the other organisations that have revoked the id.
	RevokedUnder []identity.ID
}

// Party returns what is known of an id.
func (a *Authority) Party(now time.Time, id identity.ID) Party {
	h := a.register.get(id)
	switch {
	case h.ID == id:
		h.State = a.state(now, &h)
	case a.Trust().revoked.Has(id.String()):
		h.State = "revoked"
	}
	h.ID = id
	p := Party{Holder: h.Holder, Keys: a.Lineage(id)}
	for root, revoked := range a.Trust().partners {
		if revoked.Has(identity.RevokedUnder(root, id.String())) {
			p.RevokedUnder = append(p.RevokedUnder, root)
		}
	}
	for _, key := range p.Keys {
		if other := a.register.get(key); key == id || !other.replaced() || now.Before(other.Until) {
			p.Live = append(p.Live, key)
		}
	}
	return p
}

// IsAdmin reports whether the relay knows an id as that of an admin who is not revoked.
func (a *Authority) IsAdmin(id identity.ID) bool {
	h := a.register.get(id)
	return slices.Contains(h.Roles, identity.RoleAdmin) && a.state(time.Now(), &h) != "revoked"
}

// Find takes an id or a name. It reports false if target is neither an id nor anyone's
// name, and refuses a name that several have.
func (a *Authority) Find(target string) (identity.ID, bool, *wire.Refusal) {
	id, r := a.findHolder(target)
	if r != nil && len(a.named(target)) == 0 {
		return id, false, nil
	}
	return id, r == nil, r
}
