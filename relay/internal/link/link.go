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
)

// pings are sent in each keepalive period. A silent neighbour is dropped one ping before
// the end of a period, which leaves the trees time to move within it.
const pings = 4

// A link is the connection to one neighbour. One goroutine reads it, and one watches over it.
type link struct {
	*conn.Conn
	keeper    *Keeper
	id        identity.ID
	address   string
	dialled   bool
	offer     wire.LinkOffer
	keepalive time.Duration
	began     time.Time
	opening   []byte // frames to start with

	self     *identity.Credential // as at the start
	standing standing
	quota    outbox.Quota
	link     atomic.Pointer[mesh.Link]
	poked    chan struct{}
	detached chan struct{}
}

// A remoteClose is why the neighbour ended the link.
type remoteClose struct{ error }

func (k *Keeper) newLink(stream *conn.Conn, cred *identity.Credential) *link {
	c := &link{
		Conn: stream, keeper: k, id: cred.ID(), address: stream.Raw().RemoteAddr().String(), began: time.Now(),
		self: k.setup.Authority.Trust().Self, poked: make(chan struct{}, 1), detached: make(chan struct{}),
	}
	c.standing.start(c.self, cred)
	return c
}

func (c *link) run() {
	setup := &c.keeper.setup
	limitUnsent(c.Raw())
	c.SetTimeouts(c.patience(), wire.SilentPeriods*c.keepalive)
	c.ReadAhead()
	c.Out.SetQuota(&c.quota)
	c.adoptPolicy()
	c.Out.Control(c.opening)
	trust := setup.Authority.Trust()
	setup.Node.Renew(trust.Key(), trust.Self)
	feed := setup.Broker.Open(broker.Source{Origin: broker.FromLink})
	link := setup.Node.Attach(time.Now(), conn.AddrOf(c.Raw()), c.standing.credential(), port{c.Out, feed, setup})
	c.link.Store(link)
	setup.Log.Info("linked", "name", link.Credential().Name(), "id", c.id, "address", c.address)

	var watching sync.WaitGroup
	watching.Go(c.watch)
	c.End(c.read(link))
	watching.Wait()

	last := c.ending()
	link.Detach(time.Now())
	c.keeper.leave(c, last)
	close(c.detached)
	setup.Log.Info("unlinked", "name", link.Credential().Name(), "id", c.id, "why", last.Why)
	why, _ := errors.AsType[*wire.Refusal](c.Cause())
	if why == errReplaced {
		why = nil // the neighbour has left this connection too
	}
	c.Close(why)
}

func (c *link) read(link *mesh.Link) error {
	frames := make([]*outbox.Buffer, 0, admission.MaxTransit)
	for {
		kind, size, err := c.ReadHeader()
		if r, ok := errors.AsType[*wire.Refusal](err); ok && c.Cause() == nil {
			return c.blame(link.Reject(r))
		}
		if err != nil {
			return err
		}
		frame, err := c.ReadBody(size)
		if err != nil {
			return err
		}
		frames = append(frames, frame)
		if kind == wire.KindDeliver && len(frames) < admission.MaxTransit && c.Arrived(kind) {
			continue // so that their signatures are verified together
		}
		err = c.handle(link, kind, frames)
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

// handle takes one frame, or several deliveries.
func (c *link) handle(link *mesh.Link, kind wire.Kind, frames []*outbox.Buffer) (err error) {
	var (
		pause  time.Duration
		reject *wire.Refusal
	)
	switch now, body := time.Now(), frames[0].B; kind {
	case wire.KindDeliver:
		reject = link.ReceiveEvents(now, frames)
	case wire.KindClose:
		return remoteClose{wire.ParseClose(body)}
	case wire.KindRenewed:
		c.adopt(string(body))
		pause = link.ChargeChanges(now, helloChanges)
	case wire.KindHello:
		err = c.rehear(body)
		pause = link.ChargeChanges(now, helloChanges)
	default:
		pause, reject = link.Receive(now, kind, body)
	}
	if reject != nil {
		return c.blame(reject)
	}
	if pause > 0 {
		c.Pause(pause)
	}
	return err
}

func (c *link) blame(r *wire.Refusal) error {
	c.End(r) // before the listing can give it another cause
	setup, now := &c.keeper.setup, time.Now()
	setup.Lists.Blame(now, c.standing.credential(), r.Message, now.Add(time.Duration(setup.Policy.Load().Ladder.List)))
	return r
}

// patience is how long the whole of the next frame may take.
func (c *link) patience() time.Duration { return c.keepalive * (pings - 1) / pings }

// A port is a link as the mesh sees it.
type port struct {
	*outbox.Outbox
	feed  broker.Feed
	setup *Setup
}

func (p port) Publish(b *admission.Burst, frame *outbox.Buffer) { p.feed.Publish(b, frame) }

func (p port) Receive(d *mesh.Datagram) {
	p.setup.Journal.Receive(d)
	p.setup.Cluster.SharePage(d)
}
