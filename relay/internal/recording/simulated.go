package recording

import (
	"net/netip"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/ratelimit/accounts"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// maxLag is how far behind the replay a publisher may fall by waiting for credit.
// Past it, events go out regardless, and the gate refuses them.
const maxLag = 30 * time.Second

// A simulatedConn stands in for both ends of a connection: it is the gate's outlet, and it
// keeps to its credit as the SDK does.
type simulatedConn struct {
	replay *replay
	client *client
	peer   *admission.Peer // nil while it is closed

	credit        wire.Credit
	creditFrom    time.Time
	events, bytes uint64 // sent

	ack     wire.Ack
	refused map[pla.StreamID]*wire.Refusal // claims that do not hold, by subject
}

// now is the time at the client.
func (l *simulatedConn) now() time.Time {
	l.client.clock = later(l.client.clock, l.replay.now)
	return l.client.clock
}

func (l *simulatedConn) dial(at time.Time, addr netip.Addr, asAdmin bool) (r *wire.Refusal) {
	connect := l.replay.gate.Connect
	if asAdmin {
		connect = l.replay.gate.ConnectAdmin
	}
	*l = simulatedConn{replay: l.replay, client: l.client}
	l.replay.sender = l.client
	l.peer, r = connect(at, addr, l)
	l.replay.sender = nil
	return r
}

func (l *simulatedConn) close() {
	if l.peer != nil {
		l.peer.Close(l.replay.now)
		l.peer = nil
	}
}

func (l *simulatedConn) grant(c wire.Credit) { l.credit, l.creditFrom = c, l.now().Add(c.Wait()) }

// await waits until due, and for credit, unless that takes more than maxLag. It
// returns how many of the leaves to send next.
func (l *simulatedConn) await(due time.Time, leaves []pla.Leaf) (n int) {
	due = later(later(due, l.creditFrom), l.now())
	if due.Sub(l.replay.now) > maxLag || l.events >= l.credit.Events {
		return len(leaves)
	}
	l.client.clock = due
	for bytes := l.bytes; n < len(leaves) && l.events+uint64(n) < l.credit.Events && bytes < l.credit.Bytes; n++ {
		bytes += uint64(len(leaves[n].Data))
	}
	return max(n, 1)
}

// publish sends a burst whose first event is the client's nth, and counts what is
// decided. It returns the next number that is undecided, and why it is.
func (l *simulatedConn) publish(b *admission.Burst, nth int) (next uint64, stop *wire.Refusal) {
	re := l.replay
	l.events += uint64(b.Count)
	l.bytes += uint64(accounts.Size(b.Leaves))
	re.sender, re.first, re.last = l.client, nth, nth+b.Count-1
	_, reject := l.peer.Publish(l.now(), b)
	re.sender = nil
	re.gate.Detector().Learn()
	if reject != nil {
		l.close()
		return b.First, reject
	}
	l.client.countAck(b.First, &l.ack)
	if l.now().After(re.now) {
		l.client.Slowed += int(l.ack.Next - b.First)
	}
	return l.ack.Next, l.ack.Stop
}

// change returns why a subscription or an advertisement does not hold.
func (l *simulatedConn) change(at time.Time, packet *pla.Packet) *wire.Refusal {
	if reject := l.peer.Change(at, packet); reject != nil {
		l.close()
		return reject
	}
	return l.refused[packet.Stream]
}

// These methods make a simulatedConn an admission.Outlet.

func (l *simulatedConn) Hold(d time.Duration) { l.client.clock = l.now().Add(d) }

func (l *simulatedConn) Ack(a wire.Ack) {
	l.ack = a
	l.grant(a.Credit)
}

func (l *simulatedConn) Result(r wire.Result) {
	if r.Refusal == nil {
		delete(l.refused, r.Subject)
		return
	}
	if l.refused == nil {
		l.refused = map[pla.StreamID]*wire.Refusal{}
	}
	l.refused[r.Subject] = r.Refusal
}

func (l *simulatedConn) Forward(part *admission.Burst) { l.replay.forward(l.now(), part) }

func (*simulatedConn) Route(*admission.Claim)   {}
func (*simulatedConn) Unroute(*admission.Claim) {}

func (*simulatedConn) Room(bool) *wire.Refusal                        { return nil }
func (*simulatedConn) RetainedElsewhere(string) (bool, *wire.Refusal) { return false, nil }
func (*simulatedConn) KeyedElsewhere(string) (bool, *wire.Refusal)    { return false, nil }
func (*simulatedConn) Spent(admission.Payer, int, int)                {}
