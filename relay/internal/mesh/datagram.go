package mesh

import (
	"bytes"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/varint"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
)

const (
	maxPath = 255
	// MaxDatagram is the most that one datagram says.
	MaxDatagram  = wire.MaxNotice - 1 - maxPath*len(identity.ID{})
	datagramLife = time.Minute
	// datagramBytesPerChange is what datagrams count for against a link's budget of changes.
	datagramBytesPerChange = 32 << 10
)

// A Datagram goes from one relay to another along a path that its sender has chosen and signed,
// over links that carry its type: all of it, unless it goes back to an event's ingress. Every link carries those about
// credentials, and about where groups are. It may be lost.
type Datagram struct {
	Kind    pla.Kind
	Path    []identity.ID // from the sender to the receiver
	Type    string
	Subject pla.StreamID
	Seq     uint64
	Body    []byte
	Sender  *identity.Credential // of one that a link has brought
}

// PathTo returns a path for a datagram about a type, or nil if there is none.
func (n *Node) PathTo(to identity.ID, eventType string, avoid []identity.ID) []identity.ID {
	path := n.trustingPath(to, event.Family(eventType), avoid)
	if len(path) > maxPath {
		return nil
	}
	return path
}

// Send signs a datagram and sends it on its path.
func (n *Node) Send(now time.Time, d *Datagram) {
	me, body := n.self.Load(), []byte{byte(len(d.Path))}
	for _, id := range d.Path {
		body = append(body, id[:]...)
	}
	h := pla.Header{Kind: d.Kind, Ingress: d.Path[len(d.Path)-1], Type: d.Type, Stream: d.Subject, First: d.Seq, Time: now, Expiry: now.Add(datagramLife)}
	if signed, err := wire.SignNotice(me.Key, me.Credential, h, append(body, d.Body...)); err == nil {
		n.forwardDatagram(d.Path[1], signed)
	}
}

func (n *Node) forwardDatagram(to identity.ID, datagram *wire.Notice) {
	for _, l := range n.allLinks() {
		if l.id == to && l.carriesDatagram(datagram) && l.maySee(datagram) {
			l.port.Offer(wire.AppendFrame(nil, wire.KindDatagram, varint.AppendString(nil, datagram.Chain), datagram.Packet))
		}
	}
}

// aboutEvent reports whether a datagram is a spam report, its receipt, or a reply.
func aboutEvent(datagram *wire.Notice) bool {
	return datagram.Kind == pla.KindReport || datagram.Kind == pla.KindReceipt || datagram.Kind == pla.KindReplyPart
}

// forAnyLink reports whether a datagram is about credentials, or about where groups are.
func forAnyLink(datagram *wire.Notice) bool {
	return slices.Contains([]pla.Kind{pla.KindApplication, pla.KindIssuance, pla.KindRegisterCall, pla.KindRegisterAnswer}, datagram.Kind)
}

// carriesDatagram lets a spam report or a reply go back over a link that has only a part of its type, as its event came.
func (l *Link) carriesDatagram(datagram *wire.Notice) bool {
	grant, ok := l.Carries(datagram.Type)
	return ok && (grant.Whole() || aboutEvent(datagram)) || forAnyLink(datagram)
}

// maySee keeps the event in a report from a relay on the way whose grant might not cover it.
func (l *Link) maySee(datagram *wire.Notice) bool {
	grant, _ := l.Carries(datagram.Type)
	return datagram.Kind != pla.KindReport || l.id == datagram.Ingress || grant[1].Covers(nil)
}

func (l *Link) receiveDatagram(now time.Time, body []byte) (reject *wire.Refusal) {
	n := l.node
	l.reader.changes = chainChanges + len(body)/datagramBytesPerChange
	chain, packet, _ := varint.CutString(body)
	signed, err := wire.ParseNotice(string(chain), bytes.Clone(packet))
	if err != nil || signed.Kind != pla.KindFetch && signed.Kind != pla.KindPage && !aboutEvent(signed) && !forAnyLink(signed) && !signed.Kind.AboutGroups() {
		return l.malformed("a datagram")
	}
	datagram, ok := parseDatagram(signed)
	if !ok {
		return l.malformed("a datagram")
	}
	at, fresh := slices.Index(datagram.Path, l.self), signed.Fresh(now, pla.TransitTolerance) == nil
	if at < 1 || datagram.Path[at-1] != l.id || !fresh || !l.carriesDatagram(signed) {
		return nil
	}
	// Clients choose how many replies there are, so too many must not leave the link unread.
	if signed.Kind == pla.KindReplyPart {
		l.reader.changes = 0
		if !l.ChargeReply(now, signed.Type, len(body)) {
			return nil
		}
	}
	by, reject := l.authenticate(signed)
	if by == nil || !by.Has(identity.RoleRelay) || by.ValidAt(signed.Time) != nil || n.setup.Lists.Refuse(by) != nil {
		return reject
	}
	if at == len(datagram.Path)-1 && signed.Kind.AboutGroups() && !by.OfOwnOrganisation() {
		return nil // only the organisation's own relays speak for its workers
	}
	if at < len(datagram.Path)-1 {
		n.forwardDatagram(datagram.Path[at+1], signed)
	} else if grant, granted := admission.SharedGrantOf(n.self.Load().Credential, by, datagram.Type); granted && (grant.Whole() || aboutEvent(signed)) || forAnyLink(signed) {
		datagram.Sender = by
		l.port.Receive(datagram)
	}
	return nil
}

// parseDatagram reports false unless the path leads from the signer to the receiver, with no loop.
func parseDatagram(n *wire.Notice) (*Datagram, bool) {
	const size = len(identity.ID{})
	if len(n.Body) == 0 || n.Body[0] < 2 || len(n.Body) <= int(n.Body[0])*size {
		return nil, false
	}
	end := 1 + int(n.Body[0])*size
	d := &Datagram{Kind: n.Kind, Type: n.Type, Subject: n.Stream, Seq: n.First, Body: n.Body[end:]}
	for id := range slices.Chunk(n.Body[1:end], size) {
		if slices.Contains(d.Path, identity.ID(id)) {
			return nil, false
		}
		d.Path = append(d.Path, identity.ID(id))
	}
	return d, d.Path[0] == n.SignerID() && d.Path[len(d.Path)-1] == n.Ingress
}
