package adminclient

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// RevokeEverywhere revokes at the relay. If that has no key that other relays believe, the
// caller signs the revocation for it to spread.
func RevokeEverywhere(ctx context.Context, c *Conn, target admin.Target) (admin.Revoked, error) {
	items, err := Do(ctx, c, admin.Revoke, target)
	if err != nil {
		return admin.Revoked{}, err
	}
	if len(items) == 0 {
		return admin.Revoked{}, wire.Unexpected(wire.KindReply)
	}
	done, cred, now := items[0], c.Credential(), time.Now()
	entry := provenEntry(done, target.Target, c.self.Roots())
	done.Credential, done.Spreads = "", !done.Unsigned || entry != ""
	if !done.Unsigned || entry == "" {
		return done, nil
	}
	h := pla.Header{Kind: pla.KindRevocation, Credential: cred.Hash(), Type: event.AnyType, First: 1, Time: now, Expiry: now.Add(admin.RevocationLife)}
	rand.Read(h.Stream[:])
	if cred.Expires().Before(h.Expiry) {
		h.Expiry = cred.Expires()
	}
	body, _ := json.Marshal(admin.Revocation{Revoked: []string{entry}}) // an entry is ASCII
	packet, err := c.signer.Sign(nil, h, [][]byte{body})
	if err != nil {
		return done, wire.Refuse(wire.Invalid, "the revocation cannot be signed: %v", err)
	}
	done.SpreadsUntil = h.Expiry.UTC()
	_, err = Do(ctx, c, admin.Announce, admin.Announcement{Credential: cred.String(), Packet: packet})
	return done, err
}

// provenEntry returns the entry that the relay says a target stands for, or "" if that is
// only the relay's word. A hostile one could otherwise have an admin revoke anyone.
func provenEntry(r admin.Revoked, target string, roots identity.Roots) string {
	switch entry := "invite:" + target; {
	case r.Kind == "invite" && r.ID == target && admin.IsRevocation(entry):
		return entry
	case r.Kind == "invite":
		return ""
	}
	if id, err := identity.ParseID(strings.ToLower(target)); err == nil {
		return id.String()
	}
	if start := admin.ParseShortID(target); start != "" && strings.HasPrefix(r.ID, start) && admin.IsRevocation(r.ID) {
		return r.ID
	}
	if cred, err := roots.Verify(r.Credential); err == nil && (cred.Name() == target || cred.Name() == identity.NamePart(target)) && cred.ID().String() == r.ID {
		if _, foreign := cred.Voucher(); !foreign {
			return r.ID
		}
	}
	return ""
}
