package mesh

import (
	"bytes"
	"cmp"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/varint"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// What frames count for against a link's budget of changes, besides one each.
const (
	bytesPerChange = 1 << 10
	chainChanges   = 4
)

// reader is the state of the goroutine that calls [Link.Receive].
type reader struct {
	bursts     [admission.MaxTransit]admission.Burst
	frames     []*outbox.Buffer // that they were parsed from
	publishers *publishers
	chains     chains
	key        *pla.PublicKey // the neighbour's
	routes     uint64         // the number of its next leaf
	changes    int            // that the frame in hand counts for
}

// Receive handles any frame but a delivery. It returns how long to leave the link
// unread, or why the neighbour is to be cut off and blamed. One goroutine at a time may call it.
func (l *Link) Receive(now time.Time, kind wire.Kind, body []byte) (pause time.Duration, reject *wire.Refusal) {
	r := &l.reader
	r.changes = 1 + len(body)/bytesPerChange
	switch {
	case kind == wire.KindCredential:
		r.changes += chainChanges
		r.publishers.add(l.node.setup.Notices.Verify(string(body)), l.node.trust.Load())
	case kind == wire.KindWantCredential && len(body) == 32:
		l.port.Reintroduce([32]byte(body))
	case kind == wire.KindNotice:
		reject = l.receiveNotice(now, body)
	case kind == wire.KindType:
		r.changes += chainChanges
		reject = l.refuse(l.node.setup.Types.Receive(now, body, l.id, l.touches))
	case kind == wire.KindDatagram:
		reject = l.receiveDatagram(now, body)
	case kind == wire.KindRelease:
		reject = l.receiveRelease(now, body)
	case kind == wire.KindRoutes:
		reject = l.receiveRoutes(now, body)
	case kind == wire.KindSync, kind == wire.KindSynced:
		reject = handle(l, body, func(s *wire.Sync) { l.receiveSync(now, s, kind == wire.KindSynced) })
	case kind == wire.KindGap:
		reject = handle(l, body, l.receiveGap)
	case kind == wire.KindReport:
		reject = handle(l, body, l.receiveReport)
	case kind == wire.KindAgain:
		r.changes += resendChanges
		l.resendAll()
	case kind != wire.KindPing && !kind.Optional():
		reject = l.Reject(wire.Unexpected(kind))
	}
	return l.ChargeChanges(now, r.changes), reject
}

// handle gives a message to f under the node's lock.
func handle[M wire.Sync | wire.Gap | wire.Report](l *Link, body []byte, f func(*M)) (reject *wire.Refusal) {
	m, err := wire.ParseMessage[M](body)
	if err != nil {
		return l.malformed("a frame")
	}
	l.node.mu.Lock()
	defer l.node.mu.Unlock()
	f(m)
	l.node.wake()
	return nil
}

func (l *Link) malformed(what string) *wire.Refusal {
	return l.Reject(wire.Refuse(wire.Malformed, "it sent %s that cannot be read", what))
}

func (l *Link) receiveNotice(now time.Time, body []byte) (reject *wire.Refusal) {
	label, body, _ := varint.CutString(body)
	rawChain, packet, ok := varint.CutString(body)
	chain := string(rawChain)
	hash, _, err := pla.Peek(packet)
	if !ok || err != nil || len(chain) > wire.MaxHello {
		return l.malformed("a notice")
	}
	if chain != "" {
		l.reader.chains.add(hash, chain)
		l.reader.changes += chainChanges
	}
	n, err := wire.ParseNotice(l.reader.chains.byHash[hash], bytes.Clone(packet))
	if err != nil || n.Chain == "" {
		return l.malformed("a notice")
	}
	switch n.Kind {
	case pla.KindAdvertisement:
		var tree treeKey
		tree.family = string(label[copy(tree.root[:], label):])
		if event.CheckType(tree.family) != nil || !isFamily(tree.family) || !event.Related(tree.family, n.Type) {
			return l.malformed("an advertisement")
		}
		return l.receiveAdvertisement(now, tree, n)
	case pla.KindAudit:
		return l.receiveAudit(now, n)
	case pla.KindReleaseCount:
		return l.receiveCount(now, n)
	case pla.KindLinkState, pla.KindRevocation, pla.KindTrust, pla.KindListing, pla.KindRetention:
		defer l.node.wake() // for the graph
		return l.refuse(l.node.setup.Notices.Receive(now, n, l.id))
	default:
		return l.malformed("a kind of notice")
	}
}

// authenticate returns the credential that signed a notice, or nil if it is not trusted here.
func (l *Link) authenticate(n *wire.Notice) (_ *identity.Credential, reject *wire.Refusal) {
	by, reject := l.node.setup.Notices.Authenticate(n)
	return by, l.refuse(nil, reject)
}

// refuse reports whichever refusal is not nil, and returns reject.
func (l *Link) refuse(ignore, reject *wire.Refusal) *wire.Refusal {
	l.Ignore(cmp.Or(reject, ignore), "", 0)
	return reject
}

// locked returns what f does under the node's lock.
func locked[T any](n *Node, f func() T) T {
	n.mu.Lock()
	defer n.mu.Unlock()
	return f()
}
