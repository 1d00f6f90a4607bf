package link

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/overlay"
)

const refusedPeer = "this relay refused the other"

// Accept takes over a connection on which a relay, known by cred, has asked for a link.
// shown is the credential in its hello, if that has been renewed.
func (m *Manager) Accept(stream *conn.Conn, cred, shown *identity.Credential, offer *wire.LinkOffer) *wire.Refusal {
	l := m.newLink(stream, cred)
	l.offer, l.keepalive = *offer, time.Duration(m.setup.Policy.Load().Connections.Keepalive)
	l.purpose = purposeOf(offer)
	welcome := wire.Welcome{KeepaliveMS: l.keepalive.Milliseconds(), Link: &m.offer}
	if cred != shown {
		welcome.Credential = cred.String()
	}
	l.welcome = wire.AppendMessage(nil, wire.KindWelcome, &welcome)
	if r := checkPeer(l.self, cred, l.purpose); r != nil {
		return r
	}
	if r := l.checkListing(lists.WithoutWaiting(context.Background()), true); r != nil {
		return r
	}
	if r := l.checkVersion(); r != nil {
		return r
	}
	return m.join(l)
}

// checkPeer lets an organisation's own relays choose a link that carries no type, since their mesh must hold together.
func checkPeer(self, cred *identity.Credential, purpose overlay.Purpose) *wire.Refusal {
	switch {
	case !cred.Has(identity.RoleRelay):
		return wire.Refuse(wire.NotGranted, "%q has no relay role; only a home made by `weir init`, or by `weir issue --role relay`, can link", cred.Name())
	case cred.ID() == self.ID():
		return errSelf
	case len(mesh.SharedTypes(self, cred)) == 0 && (purpose == overlay.Peer || !cred.OfOwnOrganisation()):
		return wire.Refuse(wire.NotGranted, "%q and %q are granted no type in common; check their grants, and the types given to `weir trust add`", self.Name(), cred.Name())
	default:
		return checkGrantCost(cred)
	}
}

// checkVersion refuses an older neighbour, and keeps it for [Manager.Peers]. The message is shown at both ends.
func (l *link) checkVersion() *wire.Refusal {
	if l.offer.Version >= wire.LinkVersion {
		return nil
	}
	r := wire.Refuse(wire.Invalid, "the relay %q (%.8s) speaks version %d of the link protocol, and %q (%.8s) needs version %d; "+
		"upgrade weir at the first and restart it, and the two link by themselves",
		l.creds.current().Name(), l.id, l.offer.Version, l.self.Name(), l.self.ID(), wire.LinkVersion)
	l.End(r)
	if l.manager.noteRefused(l) && !l.dialled {
		l.manager.setup.Log.Warn("an older relay cannot link", "address", l.address, "why", r.Message)
	}
	return r
}

func (m *Manager) greet(ctx context.Context, d *dialer, raw net.Conn) (*link, error) {
	trust := m.setup.Authority.Refresh(time.Now())
	stream := conn.New(raw, nil)
	stream.StartTLS(trust.TLS, tls.Client)
	hello, key, err := wire.ReadHello(stream.TLS)
	if err != nil {
		return nil, err
	}
	m.setup.Authority.LearnSuccessions(time.Now(), hello.Statements)
	trust = m.setup.Authority.Trust()
	shown, r := checkHello(trust, hello, key)
	if r != nil {
		return nil, r
	}
	if r := d.found(shown); r != nil {
		return nil, r
	}
	if l := m.find(shown.ID()); l != nil {
		return l, nil
	}
	_, _ = m.setup.Issuance.Admit(ctx, shown) // checkCredential finds any renewal
	l := m.newLink(stream, shown)
	l.dialled, l.address, l.purpose = true, d.address, d.purpose
	if r := cmp.Or(checkPeer(l.self, shown, l.purpose), l.checkCredential(trust), l.checkListing(ctx, true)); r != nil {
		return nil, wire.Refuse(r.Reason, "%s: %s", refusedPeer, r.Message)
	}
	welcome, err := wire.SendHello(stream.TLS, &wire.Hello{Credential: l.self.String(), Statements: trust.Successions(), Link: m.offerFor(d.purpose)})
	if r, ok := errors.AsType[*wire.Refusal](err); ok && r.Reason == wire.Untrusted {
		return nil, wire.Refuse(r.Reason, "%s; if it is another organisation's, its operator must run `weir trust add` too", r.Message)
	}
	if err != nil {
		return nil, err
	}
	if welcome.Link == nil {
		return nil, wire.Refuse(wire.Malformed, "the relay at %s does not take links; upgrade it", d.address)
	}
	l.offer, l.keepalive = *welcome.Link, time.Duration(max(1000, min(welcome.KeepaliveMS, time.Hour.Milliseconds())))*time.Millisecond
	if welcome.Credential != "" {
		l.adoptRenewal(welcome.Credential)
	}
	if r := l.checkVersion(); r != nil {
		l.SetTimeouts(l.keepalive, l.keepalive)
		l.Close(r) // so that its operator learns why, too
		return nil, r
	}
	return l, nil
}

func checkHello(trust *authority.Trust, hello *wire.Hello, key ed25519.PublicKey) (*identity.Credential, *wire.Refusal) {
	cred, r := hello.Check(refusedPeer, key, trust.Roots, time.Now())
	if r == nil || r.Reason != wire.Untrusted {
		return cred, r
	}
	return nil, wire.Refuse(r.Reason, "%s; if it is another organisation's, run `weir trust add` with that one's root", r.Message)
}
