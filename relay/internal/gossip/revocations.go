package gossip

import (
	"encoding/binary"
	"slices"
	"strconv"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// maxSigned bounds the notices of admins that a relay repeats, below maxNotices.
const maxSigned = 4000

func page(number int) (subject pla.StreamID) {
	binary.BigEndian.PutUint32(subject[12:], uint32(number))
	return subject
}

// revocations returns the organisation's in pages, of which a new one changes only the
// last. Those that admins have signed elsewhere are among them, and so come to last. After a restore
// the pages have new subjects, so that they replace none that the relay has yet to hear again.
func (g *Gossip) revocations(trust *authority.Trust) (pages []announcement) {
	signer := trust.Revoker()
	if signer == nil {
		return nil
	}
	for entries := range slices.Chunk(trust.Revocations(), admin.MaxRevocations) {
		subject := page(len(pages))
		binary.BigEndian.PutUint64(subject[:], g.restored)
		pages = append(pages, announcement{subject: subject, signer: signer, version: strconv.Itoa(len(entries)), body: func() []byte {
			return encode(admin.Revocation{Revoked: slices.DeleteFunc(slices.Clone(entries), notRevocation)})
		}})
	}
	return pages
}

func notRevocation(entry string) bool { return !admin.IsRevocation(entry) }

func (g *Gossip) applyRevocation(now time.Time, n *wire.Notice, by *identity.Credential) (keep bool, _ *wire.Refusal) {
	body, r := parse[admin.Revocation](n.Body, "revocation")
	switch {
	case r != nil || len(body.Revoked) > admin.MaxRevocations || slices.ContainsFunc(body.Revoked, notRevocation):
		return false, unreadable("revocation")
	case !authority.MayRevoke(by):
		return false, wire.Refuse(wire.NotGranted, "a revocation is signed by %q, which is not an admin; only an admin can revoke", by.Name())
	case !validNow(now, by):
		return false, nil
	}
	g.setup.Authority.LearnRevocations(now, by, body.Revoked)
	return true, nil
}

// Announce spreads a revocation that the calling admin has signed.
func (g *Gossip) Announce(c admin.Caller, signed admin.Announcement) ([]admin.None, *wire.Refusal) {
	n, err := wire.ParseNotice(signed.Credential, signed.Packet)
	if err == nil {
		err = n.Verify()
	}
	if err != nil {
		return nil, wire.RefusePacket(err)
	}
	trust := g.setup.Authority.Trust()
	by, err := trust.Roots.Verify(n.Chain)
	if err != nil || trust.Refuse(c.Now, by) != nil || by.Hash() != n.Credential || by.ID() != n.SignerID() || by.ID() != c.Credential.ID() ||
		n.Kind != pla.KindRevocation || n.Expiry.Sub(n.Time) > admin.RevocationLife || by.ValidAt(n.Time) != nil {
		return nil, wire.Refuse(wire.Invalid, "that is not a revocation under the caller's own credential; use `weir revoke`")
	}
	if err := n.Fresh(c.Now, pla.IngressTolerance); err != nil {
		return nil, wire.Refuse(wire.Stale, "%v", err)
	}
	keep, r := g.applyRevocation(c.Now, n, by)
	if r != nil {
		return nil, r
	}
	if !keep {
		return nil, wire.Refuse(wire.Expired, "the caller's credential has ended; run `weir renew` at the relay that has the issuer")
	}
	return nil, g.adopt(c.Now, n, signed)
}

// adopt announces an admin's notice, now and after any restart.
func (g *Gossip) adopt(now time.Time, signed *wire.Notice, text admin.Announcement) *wire.Refusal {
	g.mu.Lock()
	defer g.mu.Unlock()
	held := 0
	for _, n := range g.sent {
		if n.Signed != nil && now.Before(n.Expiry) {
			held++
		}
	}
	if held >= maxSigned {
		return wire.Refuse(wire.TooLarge, "this relay spreads its limit of %d revocations for admins; revoke at the relay that has the issuer", maxSigned)
	}
	name, n := sentName(signed.Kind, signed.Stream), &sentNotice{Kind: signed.Kind, Subject: signed.Stream, Expiry: signed.Expiry, Signed: &text}
	g.sent[name] = n
	g.repeat(n)
	return g.setup.Records.Refusal(g.stored.Put(name, *n))
}
