package mqtt

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/devices"
	"github.com/weir-relay/weir/relay/internal/mqtt/packet"
	"github.com/weir-relay/weir/relay/internal/mqtt/sessions"
)

// lastWait is how long the requests of a connection that the relay has ended may still wait for its budget.
const lastWait = 2 * time.Second

var (
	errTakenOver = &packet.Fault{Code: v5.DisconnectSessionTakenOver, Refusal: sessions.ErrTakenOver}
	errSilent    = &packet.Fault{Code: v5.DisconnectKeepAliveTimeout, Refusal: wire.Defer(wire.Unavailable, 0, "nothing came for one and a half keepalives; connect again")}
	errShutdown  = &packet.Fault{Code: v5.DisconnectServerShuttingDown, Refusal: conn.ErrShutdown}
	// errDisconnected ends a connection at the client's wish.
	errDisconnected = errors.New("the client has disconnected")
)

// A client is one connection, with the session that it has.
type client struct {
	conn.Socket
	device
	stream       io.ReadWriter // above any TLS
	tls          *wire.Conn    // nil without
	handshake    *conn.Handshake
	stopWatching func() bool
	giveUp       context.CancelFunc // ends its device's patience

	// These are set by CONNECT.
	dialect    *packet.Dialect
	token      *devices.Token // nil if it has shown a password
	clientID   string
	keepalive  time.Duration
	connected  time.Time
	session    *sessions.Session
	persistent bool // its session may outlast it, and so reads the logs
	noteLeft   func()
	welcomed   atomic.Bool

	reader
	inbox  inbox
	doubts []sessions.Signed // belong to the inbox's worker
	// failure makes the inbox drop its requests.
	failure atomic.Pointer[wire.Refusal]
	trust   trustState
	gaps    gaps
	running sync.WaitGroup // what sends it stored messages, and saves its session

	mu             sync.Mutex // comes before the outbox's
	expiry         uint32
	will           *sessions.Will
	answers        []answer
	unacknowledged int           // QoS 1 messages of a version 5 client
	uncleared      *wire.Refusal // why the last deletion was refused
	received       map[uint16]*receipt
	unreleased     map[uint16]bool // the ids of the QoS 2 messages that have been read
	subscriptions
	window
	saving
}

// trustState keeps a client's credential alive.
type trustState struct {
	mu    sync.Mutex
	login *devices.Login // nil before the welcome, and after the end
	timer *time.Timer
}

func newClient(s *Server, raw net.Conn, config *tls.Config) *client {
	c := &client{stream: raw}
	c.server, c.inbox.room = s, make(chan struct{}, 1)
	c.patience, c.giveUp = context.WithCancel(context.Background())
	c.Open(raw, s.Quota, output{c})
	bufferSize := 4096
	if config != nil {
		c.tls = wire.NewConn(raw, config, tls.Server)
		c.stream, bufferSize = c.tls, 512 // TLS has a buffer of its own
	}
	c.in = packet.NewReader(c.stream, bufferSize)
	c.dialect = &c.in.Dialect
	return c
}

// End stops the reading. What the client has sent is still served, and at its full length unless the relay is the cause.
func (c *client) End(cause error) {
	if _, refused := errors.AsType[*wire.Refusal](cause); refused {
		time.AfterFunc(lastWait, c.giveUp)
	}
	c.Socket.End(cause)
}

// fail also drops what the client has sent.
func (c *client) fail(why *wire.Refusal) {
	c.failure.CompareAndSwap(nil, why)
	c.giveUp()
	if why == sessions.ErrTakenOver {
		c.End(errTakenOver)
	} else {
		c.End(why)
	}
}

// CheckTrust ends the connection if its credential no longer holds, and otherwise takes any renewal.
func (c *client) CheckTrust() {
	st := &c.trust
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.login == nil {
		return
	}
	now := time.Now()
	login, next, r := c.review(now, st.login)
	if r != nil {
		c.peer.Report(r)
		c.fail(r)
		return
	}
	if login.Credential != st.login.Credential {
		c.tap.Identify(now, login.Credential, login.FirstSeen, c.server.Authority.Trust())
		c.peer.Renew(now, login.Credential)
	}
	if st.timer == nil {
		st.timer = time.AfterFunc(time.Hour, c.CheckTrust)
	}
	st.login = login
	st.timer.Reset(next.Sub(now))
}

func (st *trustState) set(login *devices.Login) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.login = login
	if st.timer != nil {
		st.timer.Stop()
	}
}

func (st *trustState) passwordID() [8]byte {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.login.PasswordID()
}

// CheckListing ends the connection if its client has been listed since it began.
func (c *client) CheckListing(ctx context.Context) {
	if !c.welcomed.Load() {
		return
	}
	if r := c.checkListing(ctx, true); r != nil {
		c.fail(r)
	}
}

// serve reads a client that has been welcomed, and closes it. A stack that has grown stays large, so
// one new goroutine after another does the reading, and an idle client has one that has only waited.
func (c *client) serve(running *sync.WaitGroup) {
	running.Go(func() {
		if err := c.readUntilIdle(); err != nil {
			c.leave(err)
		} else {
			c.serve(running)
		}
	})
}

// leave takes the error that has ended the reading.
func (c *client) leave(err error) {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errSilent
	} else if fault, ok := errors.AsType[*packet.Fault](err); ok && c.Cause() == nil {
		c.peer.Report(fault.Refusal)
	}
	c.End(err)
	c.inbox.worker.Wait()
	c.Wait()
	c.stopSending()
	if errors.Is(c.Cause(), errSlow) {
		c.peer.Report(errSlow)
	}
	c.leaveSession()
	c.noteLeft()
	c.close(c.dialect.Disconnect)
}

// close ends the connection with what farewell makes of its cause.
func (c *client) close(farewell func(cause error) []byte) {
	defer c.server.Clients.Remove(c)
	defer c.server.clients.Remove(c)
	c.stopWatching()
	c.trust.set(nil)
	c.giveUp()
	c.device.close()
	cause := c.Cause()
	c.server.Log.Debug("disconnected", "address", c.peer.Addr(), "cause", cause)
	why, refused := errors.AsType[*wire.Refusal](cause)
	if !refused || c.tls != nil && !c.tls.ConnectionState().HandshakeComplete {
		c.Abort()
		return
	}
	if why == conn.ErrShutdown {
		cause = errShutdown
	}
	c.CloseAfter(farewell(cause), why == conn.ErrShutdown, c.closeWrite)
}

// closeWrite tells the client that nothing follows, which is all that version 3.1.1 hears of a refusal.
func (c *client) closeWrite() error {
	if half, ok := c.stream.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return c.Raw().Close()
}
