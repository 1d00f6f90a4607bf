package authority

import (
	"crypto/ed25519"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/names"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// This file gives credentials to devices, whose keys a relay holds.

// EnrolDevice is [Authority.Enrol] for a key that a relay of the organisation holds.
func (a *Authority) EnrolDevice(now time.Time, addr netip.Addr, key ed25519.PublicKey, request *wire.Enrolment, relay *identity.Credential) (*identity.Credential, *wire.Refusal) {
	issuer := a.Trust().issuer
	if issuer == nil {
		return nil, errNoIssuer
	}
	return a.enrol(now, addr, newcomer{key, relay.CustodianFor(issuer.Credential)}, request)
}

// A NewDevice is a name that an admin wants for a key that this relay holds.
type NewDevice struct {
	Name string
	Key  ed25519.PublicKey
	// Keep is given the credential before the name is taken, so that a crash leaves no name without
	// its device. It runs under the authority's lock.
	Keep func(*identity.Credential) *wire.Refusal
}

// AddDevices issues credentials on the same terms. It passes over a device whose name cannot be given, and
// says why in refused. After a refusal, the devices before the one that met it have been added.
func (a *Authority) AddDevices(c admin.Caller, terms admin.Terms, devices []NewDevice) (refused map[string]string, _ *wire.Refusal) {
	unlock, r := a.lockFor(c)
	defer unlock()
	if r != nil {
		return nil, r
	}
	t := a.Trust()
	claims, r := t.deviceClaims(c.Now, terms)
	if r != nil {
		return nil, r
	}
	unlockNames, r := a.lockNames()
	defer unlockNames()
	if r != nil {
		return nil, r
	}
	var given []names.Entry
	defer func() { a.noteDevices(c, terms, given) }()
	refused = map[string]string{}
	standing, ours := t.standing(c.Now, identity.ID{}), a.onRecord(c)
	for _, d := range devices {
		claims.Name = d.Name
		cred, err := t.issuer.Issue(d.Key, claims)
		if err == nil {
			err = a.names.CheckFree(d.Name, "", standing)
		}
		if err != nil {
			refused[d.Name] = err.Error()
			continue
		}
		if r := a.addDevice(d, cred, ours); r != nil {
			return nil, r
		}
		given = append(given, names.EntryOf(cred))
	}
	return refused, nil
}

// deviceClaims refuses terms that no device could have.
func (t *Trust) deviceClaims(now time.Time, terms admin.Terms) (claims identity.Claims, _ *wire.Refusal) {
	if t.issuer == nil {
		return claims, wire.Refuse(wire.NotGranted, "this relay's home has no issuer, so it takes devices only by invite; "+
			"run `weir invite NAME` at the issuer's relay, and then `weir device add NAME --token TOKEN` here")
	}
	terms.Name = "trial"
	claims, err := terms.Claims(now)
	claims.Custodian = t.Self.CustodianFor(t.issuer.Credential)
	if err == nil {
		trial, _, _ := ed25519.GenerateKey(nil)
		_, err = t.issuer.Issue(trial, claims)
	}
	if err != nil {
		return claims, wire.Refuse(wire.Invalid, "%v", err)
	}
	return claims, nil
}

func (a *Authority) addDevice(d NewDevice, cred *identity.Credential, ours bool) *wire.Refusal {
	if a.register.size() >= maxHolders {
		return errFull
	}
	if r := d.Keep(cred); r != nil {
		return r
	}
	return a.saveWithoutName(cred.ID(), func(h *holder) {
		h.describe(cred)
		if ours {
			h.Origin = cred.String()
		}
	})
}

// noteDevices writes the book of names and the audit log once for all the devices of a call.
func (a *Authority) noteDevices(c admin.Caller, terms admin.Terms, given []names.Entry) {
	if len(given) == 0 {
		return
	}
	a.addNames(given...)
	listed := make([]string, len(given))
	for i, e := range given {
		listed[i] = strconv.Quote(e.Name)
	}
	if len(given) == 1 {
		listed = append(listed, given[0].Holder)
	}
	a.db.Audit(c.Entry("device", fmt.Sprintf("added %s; %.600s", strings.Join(listed, ", "), fmt.Sprintf("publish %q, subscribe %q", terms.Publish, terms.Subscribe))))
}

// latestCustodian returns the custodian of the steps below our issuer, with the key that it now has.
func (a *Authority) latestCustodian(steps []identity.Step) identity.Custodian {
	held := steps[0].Custodian
	if held == (identity.Custodian{}) {
		return held
	}
	held.ID, _ = a.Latest(held.ID)
	// The register has every other relay, but nothing on the key that this one had before a theft.
	if t := a.Trust(); len(steps) == 1 && !a.register.has(held.ID) && held.Name == t.Self.CustodianFor(t.issuer.Credential).Name {
		held.ID = t.Self.ID()
	}
	return held
}

// namesFormerKey reports whether cred is of a device whose key this relay has held since before it replaced its own.
func (t *Trust) namesFormerKey(cred *identity.Credential) bool {
	by := cred.Signer()
	return by.CustodianName == t.Self.Name() && by.CustodianID != t.Self.Signer().ID
}
