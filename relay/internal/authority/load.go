package authority

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/relay/internal/store"
)

func (a *Authority) load(records []store.Record) error {
	// A holder counts toward an invite that is already known.
	for _, holders := range []bool{false, true} {
		for _, r := range records {
			if strings.HasPrefix(r.Key, holderKey) != holders {
				continue
			}
			if note := SaidIn(r); note != nil {
				a.said = append(a.said, note)
			} else if _, err := a.take(r); err != nil {
				return fmt.Errorf("the store's record %s is damaged: %w; restore a backup", r.Key, err)
			}
		}
	}
	return nil
}

// Apply takes in what other processes of the site have stored.
func (a *Authority) Apply(now time.Time, records []store.Record) {
	a.writing.Lock()
	changed := false
	for _, r := range records {
		binds, err := a.take(r)
		if changed = changed || binds; err != nil {
			a.setup.Log.Error("cannot read what another process has stored; run one version of weir", "key", r.Key, "error", err)
		}
	}
	if changed {
		_ = a.StoreFault(a.compose(now))
		a.adoptShared(now)
		a.copyToHome()
	}
	a.writing.Unlock()
	if changed {
		a.setup.Changed()
	}
}

// take reports whether a record bears on what is trusted.
func (a *Authority) take(r store.Record) (binds bool, err error) {
	kind, name, _ := strings.Cut(r.Key, ".")
	if kind += "."; r.Value == nil {
		return a.drop(kind, name), nil
	}
	switch kind {
	case holderKey:
		return decode(r.Value, a.takeHolder)
	case inviteKey:
		return decode(r.Value, a.takeInvite)
	case trustedKey:
		return decode(r.Value, func(t *trustedRoot) bool { a.trusted[t.Root] = *t; return true })
	case revocationKey, partnerKey:
		return decode(r.Value, a.takeRevocation)
	case hearsayKey:
		return decode(r.Value, func(h *hearsay) bool { a.hearsay = *h; return true })
	case formerKey:
		return decode(r.Value, a.takeFormer)
	case renewalKey:
		return decode(r.Value, func(chain *string) bool { a.renewal = *chain; return true })
	}
	return false, nil
}

func decode[Value any](text []byte, take func(*Value) bool) (bool, error) {
	value := new(Value)
	if err := json.Unmarshal(text, value); err != nil {
		return false, err
	}
	return take(value), nil
}

func (a *Authority) drop(kind, name string) (binds bool) {
	switch id, _ := identity.ParseID(name); kind {
	case holderKey:
		a.register.forget(id)
	case inviteKey:
		delete(a.invites, name)
	case trustedKey:
		delete(a.trusted, id)
	}
	return kind == trustedKey
}

func (a *Authority) takeHolder(h *holder) (binds bool) {
	binds, by, network, seen := h.replaced(), h.EnrolledBy, h.Network, h.FirstSeen
	if !a.register.take(h) {
		return binds
	}
	if i := a.invites[by]; i != nil {
		i.Used++
	}
	if network != "" {
		a.door.count(seen, network)
	}
	return binds
}

func (a *Authority) takeInvite(i *invite) (binds bool) {
	// One that has been cancelled comes after its holders, and has their count.
	if old := a.invites[i.ID]; old != nil {
		i.Used = max(i.Used, old.Used)
	} else if a.Trust() == nil {
		i.Used = 0
	}
	a.invites[i.ID] = i
	return false
}

// takeRevocation passes over one that this process has heard for itself.
func (a *Authority) takeRevocation(r *revocation) (binds bool) {
	if t := a.Trust(); t != nil && !slices.ContainsFunc(r.Entries, func(entry string) bool {
		if r.Root == (identity.ID{}) {
			return !t.revoked.Has(entry)
		}
		return !t.partners[r.Root].Has(identity.RevokedUnder(r.Root, entry))
	}) {
		return false
	}
	a.revocations.add(*r)
	return true
}

func (a *Authority) takeFormer(chain *string) (binds bool) {
	// With an issuer, each process renews the relay's credential for itself, and notes its own.
	if a.Trust() == nil {
		a.keys.former = append(a.keys.former, *chain)
	}
	return false
}
