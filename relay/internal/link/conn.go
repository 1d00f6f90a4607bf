package link

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

const (
	// farewellTimeout is how long a neighbour gets to read why its link ends.
	farewellTimeout = 2 * time.Second
	// pings are sent in each keepalive period. A silent neighbour is dropped one ping before
	// the end of a period, which leaves the trees time to move within it.
	pings = 4
)

// A conn is one link's connection. One goroutine reads it, one watches over it, and its
// outbox writes it.
type conn struct {
	*wire.Lifetime
	keeper    *Keeper
	raw       net.Conn
	tls       *wire.Conn
	id        identity.ID
	address   string
	addr      netip.Addr
	dialled   bool
	offer     wire.LinkOffer
	keepalive time.Duration
	began     time.Time
	opening   []byte // frames to start with

	self     *identity.Credential // as at the start
	standing standing
	quota    outbox.Quota
	out      *outbox.Outbox
	link     atomic.Pointer[mesh.Link]

	poked    chan struct{}
	detached chan struct{}
}

// A remoteClose is why the neighbour ended the link.
type remoteClose struct{ error }

func (k *Keeper) newConn(raw net.Conn, tls *wire.Conn, cred *identity.Credential, offer *wire.LinkOffer, keepalive time.Duration) *conn {
	c := &conn{
		keeper: k, raw: raw, tls: tls, id: cred.ID(), address: raw.RemoteAddr().String(), addr: netip.IPv6Loopback(),
		keepalive: keepalive, began: time.Now(), self: k.setup.Authority.Trust().Self,
		poked: make(chan struct{}, 1), Lifetime: wire.NewLifetime(raw), detached: make(chan struct{}),
	}
	if remote, err := netip.ParseAddrPort(c.address); err == nil {
		c.addr = remote.Addr().Unmap().WithZone("")
	}
	if offer != nil {
		c.offer = *offer
	}
	c.standing.start(c.self, cred)
	c.out = outbox.New(&c.quota, &writer{conn: c}, c.End)
	return c
}

func (c *conn) run() {
	setup := &c.keeper.setup
	limitUnsent(c.raw)
	c.adoptPolicy()
	c.out.Control(c.opening)
	trust := setup.Authority.Trust()
	setup.Node.Renew(trust.Key(), trust.Self)
	link := setup.Node.Attach(time.Now(), c.addr, c.standing.credential(), c.out)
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
	c.farewell()
}

func (c *conn) read(link *mesh.Link) error {
	var header wire.Header
	for {
		if err := c.AwaitFrame(c.patience()); err != nil {
			return err
		}
		size, err := header.Read(c.tls, wire.MaxBody)
		if r, ok := errors.AsType[*wire.Refusal](err); ok {
			return c.blame(link.Reject(r))
		}
		if err != nil {
			return err
		}
		frame := outbox.NewBuffer(size)
		frame.B = frame.B[:size]
		if _, err = io.ReadFull(c.tls, frame.B); err == nil {
			err = c.handle(link, header.Kind(), frame)
		}
		if frame.Release(); err != nil {
			return err
		}
	}
}

// helloChanges is what a frame with a relay's credential counts for against a link's budget.
const helloChanges = 1000

func (c *conn) handle(link *mesh.Link, kind wire.Kind, frame *outbox.Buffer) (err error) {
	var pause time.Duration
	switch now := time.Now(); kind {
	case wire.KindClose:
		return remoteClose{wire.ParseClose(frame.B)}
	case wire.KindRenewed:
		c.adopt(string(frame.B))
		pause = link.ChargeChanges(now, helloChanges)
	case wire.KindHello:
		err = c.rehear(frame.B)
		pause = link.ChargeChanges(now, helloChanges)
	default:
		var reject *wire.Refusal
		if pause, reject = link.Receive(now, kind, frame); reject != nil {
			return c.blame(reject)
		}
	}
	if pause > 0 {
		c.Pause(pause)
	}
	return err
}

func (c *conn) blame(r *wire.Refusal) error {
	c.End(r) // before the listing can give it another cause
	c.keeper.setup.Blame(time.Now(), c.standing.credential(), r.Message)
	return r
}

// patience is how long the whole of the next frame may take.
func (c *conn) patience() time.Duration { return c.keepalive * (pings - 1) / pings }

// farewell tells the neighbour why, if the reason is ours, and closes the connection.
func (c *conn) farewell() {
	defer c.raw.Close()
	why, ours := errors.AsType[*wire.Refusal](c.Cause())
	if !ours || why == errReplaced {
		c.raw.Close()
		c.out.Close(nil, false)
		return
	}
	timeout := farewellTimeout
	if why == errDraining {
		timeout = drainTimeout
	}
	cutOff := time.AfterFunc(timeout, func() { c.raw.Close() })
	defer cutOff.Stop()
	// Closing with unread input would reset the connection, and lose what is on its way.
	var discarding sync.WaitGroup
	defer discarding.Wait()
	if c.raw.SetReadDeadline(time.Time{}) == nil {
		discarding.Go(func() { _, _ = io.Copy(io.Discard, c.raw) })
	}
	c.out.Close(why, why == errDraining)
	_ = c.tls.CloseWrite() // the cut-off ends it otherwise
}

type writer struct {
	*conn
	deadline wire.Deadline
}

func (w *writer) Write(b []byte) (int, error) {
	if err := w.deadline.Extend(w.raw.SetWriteDeadline, wire.SilentPeriods*w.keepalive); err != nil {
		return 0, err
	}
	return w.tls.Write(b)
}
