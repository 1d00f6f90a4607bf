package authority

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/identity/names"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// This file keeps the home's book of names in step with the register. All of it needs a.writing.

// openNames does nothing at a relay without an issuer.
func (a *Authority) openNames() {
	t := a.Trust()
	if t.issuer == nil {
		return
	}
	a.names = names.New(t.home.NamesPath())
	entries := slices.Collect(maps.Values(a.jobs.names))
	for _, h := range a.register.all() {
		if e, ours := t.nameOf(&h); ours {
			entries = append(entries, e)
		}
	}
	a.addNames(entries...)
}

func (a *Authority) addNames(entries ...names.Entry) {
	if err := a.names.Add(entries...); err != nil {
		a.setup.Log.Warn("cannot note names in the home, so `weir issue` could give one again", "error", err)
	}
}

// noteName is for each holder that has been stored.
func (a *Authority) noteName(h *holder) {
	if a.names == nil {
		return
	}
	if e, ours := a.Trust().nameOf(h); ours && !a.names.Has(e) {
		a.addNames(e)
	}
}

// nameOf returns the name that our own issuer gave a holder, if it did.
func (k *keys) nameOf(h *holder) (_ names.Entry, ours bool) {
	if h.Share != "" {
		return names.Entry{}, false
	}
	e := names.Entry{Name: cmp.Or(h.Naming.Given(), h.Name), Holder: h.ID.String(), Invite: h.Invite, Until: h.Expires}
	_, retired := k.retired[h.Issuer]
	direct := (retired || h.Issuer == k.issuer.Credential.ID()) && !strings.HasPrefix(h.LastSponsor, "root:")
	if !direct { // it may have shown a credential of someone else's since
		cred, err := k.home.Roots().Verify(cmp.Or(h.First, h.Origin))
		if err != nil {
			return e, false
		}
		if steps, _ := k.stepsBelowIssuer(cred); len(steps) != 1 {
			return e, false
		}
		e = names.EntryOf(cred)
	}
	if (direct || h.Extended) && h.RenewUntil.After(e.Until) {
		e.Until = h.RenewUntil
	}
	if h.replaced() {
		e.Replaced, e.Until = true, h.Until
	}
	return e, true
}

// StoredNames returns the names that a home's issuer has given by the records of its store.
func StoredNames(h *home.Home, issuer *identity.Identity, stored []admin.Record) (entries []names.Entry, _ error) {
	k := keys{home: h, issuer: issuer, retired: map[identity.ID]home.Retired{}}
	retired, err := h.Retired()
	for _, r := range retired {
		k.retired[r.ID] = r
	}
	for _, record := range stored {
		var one holder
		if strings.HasPrefix(record.Key, "holder.") && json.Unmarshal(record.Value, &one) == nil {
			if e, ours := k.nameOf(&one); ours {
				entries = append(entries, e)
			}
		}
	}
	return entries, err
}

// pruneNames keeps a revoked identity's name, so that no stranger takes it.
func (a *Authority) pruneNames(now time.Time) {
	if a.names == nil {
		return
	}
	revoked := a.Trust().revoked
	if err := a.names.Prune(func(e names.Entry) bool { return now.Before(e.Until) || revoked.Has(e.Holder) }); err != nil {
		a.setup.Log.Warn("cannot drop old names from the home", "error", err)
	}
}

// lockNames keeps `weir issue` from giving a name meanwhile. Call unlock also after a refusal.
func (a *Authority) lockNames() (unlock func(), _ *wire.Refusal) {
	unlock, err := a.names.Lock()
	if err != nil {
		a.setup.Log.Error("cannot read the names in the home", "error", err)
		return unlock, wire.Defer(wire.Unavailable, time.Second, "the relay cannot tell which names are taken; if that lasts, its operator should check the log")
	}
	return unlock, nil
}

// standing leaves out one partner's name.
func (t *Trust) standing(now time.Time, except identity.ID) names.Standing {
	s := names.Standing{Now: now, Revoked: t.revoked, Issuer: t.issuer.Credential}
	for _, other := range t.Trusted() {
		if other.Name != "" && other.FirstRoot() != except {
			s.Partners = append(s.Partners, other.Name)
		}
	}
	return s
}

// checkChosenName judges a name that an admin wants for a holder or a root, which may be zero.
func (a *Authority) checkChosenName(now time.Time, name string, self identity.ID) *wire.Refusal {
	unlock, r := a.lockNames()
	defer unlock()
	if r != nil {
		return r
	}
	if err := a.names.CheckFree(name, self.String(), a.Trust().standing(now, self)); err != nil {
		return wire.Refuse(wire.Invalid, "%v", err)
	}
	return nil
}

// checkPartnerName lets a root keep the name that it has.
func (a *Authority) checkPartnerName(now time.Time, other admin.Trusted) *wire.Refusal {
	keeps := func(held admin.Trusted) bool { return held.FirstRoot() == other.Root && held.Name == other.Name }
	if other.Name == "" || slices.ContainsFunc(a.Trust().Trusted(), keeps) {
		return nil
	}
	return a.checkChosenName(now, other.Name, other.Root)
}

// checkRevival keeps a holder that has expired for good from coming back to a name that another has taken.
func (a *Authority) checkRevival(now time.Time, id identity.ID) *wire.Refusal {
	if a.names == nil {
		return nil
	}
	h := a.register.get(id)
	e, ours := a.Trust().nameOf(&h)
	choosable := names.CheckForm(e.Name) == nil && !slices.Contains(names.Own, e.Name)
	if !ours || now.Before(e.Until) || e.Replaced || !choosable {
		return nil
	}
	return a.checkChosenName(now, e.Name, id)
}
