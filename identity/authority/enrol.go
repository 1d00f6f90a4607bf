package authority

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/subtle"
	"net/netip"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

var errFull = wire.Defer(wire.Unavailable, time.Minute, "the relay knows its limit of identities; ask its operator")

// Enrol gives a credential to a key that has been proved, for a token or for
// work. A key that asks again gets the same credential, and spends nothing more.
// For an OIDC token it may wait some seconds for the provider, with no lock held.
func (a *Authority) Enrol(now time.Time, addr netip.Addr, key ed25519.PublicKey, request *wire.Enrolment) (*identity.Credential, *wire.Refusal) {
	if request.OIDC != nil {
		return a.enrolJob(now, addr, key, request)
	}
	return a.enrol(now, addr, newcomer{key: key}, request)
}

// A newcomer is the key to enrol, and the relay that holds it if it is a device's.
type newcomer struct {
	key       ed25519.PublicKey
	custodian identity.Custodian
}

func (a *Authority) enrol(now time.Time, addr netip.Addr, n newcomer, request *wire.Enrolment) (*identity.Credential, *wire.Refusal) {
	unlock, r := a.lock()
	defer unlock()
	if r != nil {
		return nil, r
	}
	t, label := a.Trust(), openInvite
	if t.issuer == nil {
		return nil, errNoIssuer
	}
	i, r := a.provenInvite(n.key, request)
	if r != nil {
		return nil, r
	}
	if i != nil {
		label = i.ID
	}
	if h := a.register.get(identity.IDOf(n.key)); h.Name != "" {
		return a.enrolAgain(now, t, &h, label)
	}
	if t.revoked.Has(inviteEntry(label)) || t.revoked.Has(identity.IDOf(n.key).String()) {
		return nil, wire.Refuse(wire.Revoked, "the token was revoked; ask the relay's operator for a new one")
	}
	if a.register.size() >= maxHolders {
		return nil, errFull
	}
	unlockNames, r := a.lockNames()
	defer unlockNames()
	if r != nil {
		return nil, r
	}
	if i == nil {
		return a.enrolOpenly(now, t, addr, n, request)
	}
	return a.enrolInvited(now, t, addr, n, i, request.Name)
}

// provenInvite returns the invite whose token the request's maker has, or nil if it claims none.
func (a *Authority) provenInvite(key ed25519.PublicKey, request *wire.Enrolment) (*invite, *wire.Refusal) {
	switch {
	case request.Secret != nil:
		hash := sha256.Sum256(request.Secret)
		if i := a.invites[admin.InviteID(hash[:])]; i != nil && subtle.ConstantTimeCompare(i.SecretHash, hash[:]) == 1 {
			return i, nil
		}
	case request.Invite != "" || request.Proof != nil:
		if i := a.invites[request.Invite]; i != nil && admin.Proves(request.Proof, i.SecretHash, key, request.Name) {
			return i, nil
		}
	default:
		return nil, nil
	}
	return nil, wire.Refuse(wire.Untrusted, "the relay does not know this token, or it ended long ago; ask its operator for a new one")
}

func (a *Authority) enrolAgain(now time.Time, t *Trust, h *holder, label string) (*identity.Credential, *wire.Refusal) {
	cred, err := t.Roots.Verify(h.First)
	if err != nil || h.EnrolledBy != label {
		return nil, wire.Refuse(wire.Invalid, "this key already has another credential; enrol with a new key")
	}
	known, r := a.Authenticate(now, cred, false)
	return known.Credential, r
}

func (a *Authority) enrolInvited(now time.Time, t *Trust, addr netip.Addr, n newcomer, i *invite, asked string) (*identity.Credential, *wire.Refusal) {
	switch i.state(now, t) {
	case "spent":
		return nil, wire.Refuse(wire.Expired, "the token is spent: it has already been used; ask the relay's operator for a new one, and tell them if it was not you who used it")
	case "cancelled":
		if i.Restored {
			return nil, wire.Refuse(wire.Revoked, "the token was cancelled when the relay was restored from a backup, since it may have been spent after that backup; ask the relay's operator for a new one, from `weir invite`")
		}
		return nil, wire.Refuse(wire.Revoked, "the token was cancelled; ask the relay's operator for a new one")
	case "expired":
		return nil, wire.Refuse(wire.Expired, "the token expired at %s; ask the relay's operator for a new one", i.Expires.Format(time.RFC3339))
	}
	name, r := a.nameFor(now, t, i, asked)
	if r != nil {
		return nil, r
	}
	cred, err := i.issue(now, t, n, name)
	if err != nil {
		if asked != "" {
			return nil, wire.Refuse(wire.Invalid, "%v", err)
		}
		return nil, wire.Refuse(wire.NotGranted, "the relay cannot issue what the token promises: %v", err)
	}
	if r := a.addHolder(now, addr, cred, i, ""); r != nil {
		return nil, r
	}
	i.Used++
	return cred, nil
}

// addHolder records a new holder. Only then may its credential leave the relay.
// An open enrolment has a network and no invite.
func (a *Authority) addHolder(now time.Time, addr netip.Addr, cred *identity.Credential, i *invite, network string) *wire.Refusal {
	r := a.save(cred.ID(), func(h *holder) {
		h.describe(cred)
		h.First, h.FirstSeen, h.CleanSince, h.Network = cred.String(), now, now, network
		h.EnrolledBy = cred.Claims().Invite
		if i != nil {
			h.InviteUses = i.Uses
		}
		if i == nil || i.Ours {
			h.Origin = h.First
		}
	})
	if r == nil {
		a.db.Audit(admin.AuditEntry{Time: now, By: cred.ID(), Name: cred.Name(), Address: addr.String(), Action: "enrol", Detail: "by the invite " + cred.Claims().Invite})
	}
	return r
}
