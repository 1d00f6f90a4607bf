package recording

import (
	"net/netip"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// patience is how far behind its trace a publisher may fall by waiting for credit.
// Past it, events go out regardless, and the gate refuses them.
const patience = 30 * time.Second

// A link stands in for both ends of a connection: it is the gate's outlet, and it
// keeps to its credit as the SDK does.
type link struct {
	player *player
	party  *party
	peer   *admission.Peer // nil while it is closed

	credit        wire.Credit
	creditFrom    time.Time
	events, bytes uint64 // sent

	ack     wire.Ack
	refused map[pla.StreamID]*wire.Refusal // claims that do not hold, by subject
}

// now is the time at the client.
func (l *link) now() time.Time {
	l.party.clock = later(l.party.clock, l.player.now)
	return l.party.clock
}

func (l *link) dial(at time.Time, addr netip.Addr, knock bool) (r *wire.Refusal) {
	connect := l.player.gate.Connect
	if knock {
		connect = l.player.gate.ConnectAdmin
	}
	*l = link{player: l.player, party: l.party}
	l.player.sender = l.party
	l.peer, r = connect(at, addr, l)
	l.player.sender = nil
	return r
}

func (l *link) close() {
	if l.peer != nil {
		l.peer.Close(l.player.now)
		l.peer = nil
	}
}

func (l *link) grant(c wire.Credit) { l.credit, l.creditFrom = c, l.now().Add(c.Wait()) }

// await waits until due, and for credit, unless that takes more than patience. It
// returns how many of the leaves to send next.
func (l *link) await(due time.Time, leaves []pla.Leaf) (n int) {
	due = later(later(due, l.creditFrom), l.now())
	if due.Sub(l.player.now) > patience || l.events >= l.credit.Events {
		return len(leaves)
	}
	l.party.clock = due
	for bytes := l.bytes; n < len(leaves) && l.events+uint64(n) < l.credit.Events && bytes < l.credit.Bytes; n++ {
		bytes += uint64(len(leaves[n].Data))
	}
	return max(n, 1)
}

// publish sends a burst whose first event is the party's nth, and counts what is
// decided. It returns the next number that is undecided, and why it is.
func (l *link) publish(b *admission.Burst, nth int) (next uint64, stop *wire.Refusal) {
	pl := l.player
	l.events += uint64(b.Count)
	for _, leaf := range b.Leaves {
		l.bytes += uint64(len(leaf.Data))
	}
	pl.sender, pl.base = l.party, nth-int(b.First)
	_, reject := l.peer.Publish(l.now(), b)
	pl.sender = nil
	pl.gate.Detector().Learn()
	if reject != nil {
		l.close()
		return b.First, reject
	}
	l.party.settle(b.First, &l.ack)
	if l.now().After(pl.now) {
		l.party.Slowed += int(l.ack.Next - b.First)
	}
	return l.ack.Next, l.ack.Stop
}

// change returns why a subscription or an advertisement does not hold.
func (l *link) change(at time.Time, packet *pla.Packet) *wire.Refusal {
	if reject := l.peer.Change(at, packet); reject != nil {
		l.close()
		return reject
	}
	return l.refused[packet.Stream]
}

// These methods make a link an admission.Outlet.

func (l *link) Hold(d time.Duration) { l.party.clock = l.now().Add(d) }

func (l *link) Ack(a wire.Ack) {
	l.ack = a
	l.grant(a.Credit)
}

func (l *link) Result(r wire.Result) {
	if r.Refusal == nil {
		delete(l.refused, r.Subject)
		return
	}
	if l.refused == nil {
		l.refused = map[pla.StreamID]*wire.Refusal{}
	}
	l.refused[r.Subject] = r.Refusal
}

func (*link) Forward(*admission.Burst) {}
func (*link) Route(*admission.Claim)   {}
func (*link) Unroute(*admission.Claim) {}

func (*link) Room(bool) *wire.Refusal                        { return nil }
func (*link) RetainedElsewhere(string) (bool, *wire.Refusal) { return false, nil }
func (*link) Spent(admission.Payer, int, int)                {}
