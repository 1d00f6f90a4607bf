package link

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/outbox"
	"github.com/weir-relay/weir/relay/internal/overlay"
)

// pings are sent in each keepalive period. A silent neighbour is dropped one ping before
// the end of a period, which leaves the trees time to move within it.
const pings = 4

// A link is the connection to one neighbour. One goroutine reads it, and one watches over it.
type link struct {
	*conn.Conn
	manager   *Manager
	id        identity.ID
	address   string
	dialled   bool
	purpose   overlay.Purpose // of the end that dialled
	offer     wire.LinkOffer
	keepalive time.Duration
	began     time.Time
	welcome   []byte // the first frame, if the neighbour has dialled

	self       *identity.Credential // as at the start
	creds      credentials
	quota      outbox.Quota
	attached   atomic.Pointer[mesh.Link]
	recheckDue chan struct{}
	detached   chan struct{}
}

// A remoteClose is why the neighbour ended the link.
type remoteClose struct{ error }

func (m *Manager) newLink(stream *conn.Conn, cred *identity.Credential) *link {
	self := m.setup.Authority.Trust().Self
	return &link{
		Conn: stream, manager: m, id: cred.ID(), address: stream.Raw().RemoteAddr().String(), began: time.Now(),
		self: self, creds: credentials{terms: termsOf(self, cred), peer: cred, sent: self},
		recheckDue: make(chan struct{}, 1), detached: make(chan struct{}),
	}
}

func (l *link) run() {
	setup := &l.manager.setup
	limitUnsent(l.Raw())
	l.SetTimeouts(l.readTimeout(), wire.SilentPeriods*l.keepalive)
	l.ReadAhead()
	l.Out.SetQuota(&l.quota)
	l.applyPolicy()
	l.Out.Control(l.welcome)
	trust := setup.Authority.Trust()
	setup.Node.Renew(trust.Key(), trust.Self)
	feed := setup.Broker.Open(broker.Source{Origin: broker.FromLink})
	attached := setup.Node.Attach(time.Now(), conn.AddrOf(l.Raw()), l.creds.current(), port{l.Out, feed, setup})
	l.attached.Store(attached)
	defer setup.Authority.Connected(l.id)()
	setup.Log.Info("linked", "name", attached.Credential().Name(), "id", l.id, "address", l.address)

	var watching sync.WaitGroup
	watching.Go(l.watch)
	l.End(l.read(attached))
	watching.Wait()

	last := l.describeEnded()
	attached.Detach()
	l.manager.leave(l, last)
	close(l.detached)
	setup.Log.Info("unlinked", "name", attached.Credential().Name(), "id", l.id, "why", last.Why)
	why, _ := errors.AsType[*wire.Refusal](l.Cause())
	if why == errReplaced {
		why = nil // the neighbour has left this connection too
	}
	l.Close(why)
}

func (l *link) read(attached *mesh.Link) error {
	frames := make([]*outbox.Buffer, 0, admission.MaxTransit)
	for {
		kind, size, err := l.ReadHeader()
		if r, ok := errors.AsType[*wire.Refusal](err); ok && l.Cause() == nil {
			return l.blame(attached.Reject(r))
		}
		if err != nil {
			return err
		}
		frame, err := l.ReadBody(size)
		if err != nil {
			return err
		}
		frames = append(frames, frame)
		if (kind == wire.KindDeliver || kind == wire.KindMarked) && len(frames) < admission.MaxTransit && l.Arrived(kind) {
			continue // so that their signatures are verified together
		}
		err = l.handle(attached, kind, frames)
		for _, frame := range frames {
			frame.Release()
		}
		if err != nil {
			return err
		}
		frames = frames[:0]
	}
}

// helloChanges is what a frame with a relay's credential counts for against a link's budget.
const helloChanges = 1000

// handle takes one frame, or several deliveries of one kind.
func (l *link) handle(attached *mesh.Link, kind wire.Kind, frames []*outbox.Buffer) (err error) {
	var (
		pause  time.Duration
		reject *wire.Refusal
	)
	switch now, body := time.Now(), frames[0].B; kind {
	case wire.KindDeliver, wire.KindMarked:
		reject = attached.ReceiveEvents(now, kind, frames)
	case wire.KindClose:
		return remoteClose{wire.ParseClose(body)}
	case wire.KindRenewed:
		l.adoptRenewal(string(body))
		pause = attached.ChargeChanges(now, helloChanges)
	case wire.KindHello:
		err = l.receiveHello(body)
		pause = attached.ChargeChanges(now, helloChanges)
	default:
		pause, reject = attached.Receive(now, kind, body)
	}
	if reject != nil {
		return l.blame(reject)
	}
	if pause > 0 {
		l.Pause(pause)
	}
	return err
}

func (l *link) blame(r *wire.Refusal) error {
	l.End(r) // before the listing can give it another cause
	setup, now := &l.manager.setup, time.Now()
	setup.Lists.Blame(now, l.creds.current(), r.Message, now.Add(time.Duration(setup.Policy.Load().Ladder.List)))
	return r
}

// readTimeout is how long the whole of the next frame may take.
func (l *link) readTimeout() time.Duration { return l.keepalive * (pings - 1) / pings }

// A port is a link as the mesh sees it.
type port struct {
	*outbox.Outbox
	feed  broker.Feed
	setup *Setup
}

func (p port) Publish(b *admission.Burst, frame *outbox.Buffer) { p.feed.Publish(b, frame) }

func (p port) Receive(d *mesh.Datagram) {
	p.setup.Durable.Receive(d)
	p.setup.Reports.Receive(d)
	p.setup.Replies.Receive(d)
	p.setup.Issuance.Receive(d)
	p.setup.Groups.Receive(d)
	p.setup.Cluster.ShareAnswer(d)
}
