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
	"github.com/weir-relay/weir/relay/internal/topology"
)

const (
	maxPath = 255
	// MaxDatagram is the most that one letter says.
	MaxDatagram  = wire.MaxNotice - 1 - maxPath*len(identity.ID{})
	datagramLife = time.Minute
	// datagramBytesPerChange is what letters count for against a link's budget of changes.
	datagramBytesPerChange = 32 << 10
)

// A Datagram goes from one relay to another along a way that its sender has chosen and signed,
// over links that carry all of its type. It may be lost.
type Datagram struct {
	Kind    pla.Kind
	Path    []identity.ID // from the sender to the receiver
	Type    string
	Subject pla.StreamID
	Seq     uint64
	Body    []byte
}

// An RemoteLog is a log of stored events at another relay.
type RemoteLog struct {
	Relay identity.ID `json:"relay"`
	Type  string      `json:"type"`
	Log   wire.LogID  `json:"log"`
}

// SetLogs tells the mesh which logs this relay has.
func (n *Node) SetLogs(logs []topology.Log) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if logs = logs[:min(len(logs), topology.MaxLogs)]; !slices.Equal(logs, n.own.logs) {
		n.own.logs, n.own.outdated = logs, true
		n.wake()
	}
}

// RemoteLogs returns the logs of the other trusted relays, also of those now out of reach.
func (n *Node) RemoteLogs() (archives []RemoteLog) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for id, r := range n.states.byRelay {
		for _, l := range r.State.Logs {
			if id != n.ID() && r.Root != (identity.ID{}) && event.CheckType(l.Type) == nil {
				archives = append(archives, RemoteLog{id, l.Type, l.ID})
			}
		}
	}
	return archives
}

// PathTo returns one for a letter about a type, or nil if there is none.
func (n *Node) PathTo(to identity.ID, eventType string, avoid []identity.ID) []identity.ID {
	way := locked(n, func() *topology.Graph { return n.states.graph }).Path(n.ID(), to, event.Family(eventType), avoid)
	if len(way) > maxPath {
		return nil
	}
	return way
}

// Send signs a letter and sends it on its way.
func (n *Node) Send(now time.Time, l *Datagram) {
	me, body := n.self.Load(), []byte{byte(len(l.Path))}
	for _, id := range l.Path {
		body = append(body, id[:]...)
	}
	h := pla.Header{Kind: l.Kind, Ingress: l.Path[len(l.Path)-1], Type: l.Type, Stream: l.Subject, First: l.Seq, Time: now, Expiry: now.Add(datagramLife)}
	if signed, err := wire.SignNotice(me.key, me.cred, h, append(body, l.Body...)); err == nil {
		n.forwardDatagram(l.Path[1], signed)
	}
}

func (n *Node) forwardDatagram(to identity.ID, letter *wire.Notice) {
	for _, l := range n.allLinks() {
		if l.id == to && l.carriesWhole(letter.Type) {
			l.port.Offer(wire.AppendFrame(nil, wire.KindLetter, varint.AppendString(nil, letter.Chain), letter.Packet))
		}
	}
}

func (l *Link) receiveDatagram(now time.Time, body []byte) (reject *wire.Refusal) {
	n := l.node
	l.reader.changes = chainChanges + len(body)/datagramBytesPerChange
	chain, packet, _ := varint.CutString(body)
	signed, err := wire.ParseNotice(string(chain), bytes.Clone(packet))
	if err != nil || signed.Kind != pla.KindFetch && signed.Kind != pla.KindPage {
		return l.malformed("a letter")
	}
	letter, ok := parseDatagram(signed)
	if !ok {
		return l.malformed("a letter")
	}
	at, fresh := slices.Index(letter.Path, l.self), signed.Fresh(now, pla.TransitTolerance) == nil
	if at < 1 || letter.Path[at-1] != l.id || !fresh || !l.carriesWhole(letter.Type) {
		return nil
	}
	by, reject := l.authenticate(signed)
	if by == nil || !by.Has(identity.RoleRelay) || by.ValidAt(signed.Time) != nil || n.setup.Lists.Refuse(by) != nil {
		return reject
	}
	if at < len(letter.Path)-1 {
		n.forwardDatagram(letter.Path[at+1], signed)
	} else if cargo, granted := admission.SharedGrantOf(n.self.Load().cred, by, letter.Type); granted && cargo.Whole() {
		l.port.Receive(letter)
	}
	return nil
}

// parseDatagram reports false unless the way leads from the signer to the receiver, with no loop.
func parseDatagram(n *wire.Notice) (*Datagram, bool) {
	const size = len(identity.ID{})
	if len(n.Body) == 0 || n.Body[0] < 2 || len(n.Body) <= int(n.Body[0])*size {
		return nil, false
	}
	end := 1 + int(n.Body[0])*size
	l := &Datagram{Kind: n.Kind, Type: n.Type, Subject: n.Stream, Seq: n.First, Body: n.Body[end:]}
	for id := range slices.Chunk(n.Body[1:end], size) {
		if slices.Contains(l.Path, identity.ID(id)) {
			return nil, false
		}
		l.Path = append(l.Path, identity.ID(id))
	}
	return l, l.Path[0] == n.SignerID() && l.Path[len(l.Path)-1] == n.Ingress
}
