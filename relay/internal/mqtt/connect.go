package mqtt

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"math"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/mqtt/packet"
	"github.com/weir-relay/weir/relay/internal/mqtt/sessions"
)

const (
	maxClientID = 512
	// never is the timeout of a client that has no keepalive. TCP's own finds those that are gone.
	never = 100 * 365 * 24 * time.Hour
)

// greet reads and answers CONNECT. If it reports false, it has closed the connection.
func (c *client) greet() bool {
	timeout := time.Duration(c.server.Gate.Policy().Connections.HandshakeTimeout)
	c.SetTimeouts(timeout, timeout)
	connect, err := c.readConnect()
	err = cmp.Or(c.server.handshakes.Finish(c.handshake), err)
	if err != nil {
		c.reportFailure(err)
	} else {
		ctx, cancel := context.WithTimeout(c.patience, timeout)
		defer cancel()
		err = c.welcome(ctx, connect)
	}
	if err == nil {
		return true
	}
	c.End(err)
	if c.session != nil {
		c.stopSending()
		c.session.Release()
	}
	c.close(c.dialect.Refuse)
	return false
}

func (c *client) readConnect() (*v5.Connect, error) {
	if err := cmp.Or(c.AwaitFrame(), c.AwaitWrite()); err != nil {
		return nil, err
	}
	h, err := c.in.Header()
	if err != nil {
		return nil, err
	}
	p, err := c.in.Body(h)
	connect, _ := p.(*v5.Connect)
	return connect, err
}

// reportFailure shows the operator why a connection never got as far as a login.
func (c *client) reportFailure(err error) {
	why, isRefusal := errors.AsType[*wire.Refusal](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch slow := conn.SlowHandshake(err, &c.server.Gate.Policy().Connections); {
	case c.Cause() != nil:
		return
	case isRefusal && c.tls == nil && !c.in.Begun():
		why = wire.Refuse(wire.Handshake, "the peer did not begin with CONNECT; this port has no TLS, which is at the relay's --mqtt")
	case isRefusal:
	case slow != nil:
		why = slow
	case notTLS:
		why = wire.Refuse(wire.Handshake, "the peer does not speak TLS; give it the CA from `weir trust export --tls`, as with mosquitto_pub's --cafile")
	case conn.Left(err) && (c.tls == nil || c.tls.ConnectionState().Version == 0 || c.tls.ConnectionState().HandshakeComplete): // like a health check
		return
	default:
		why = wire.Refuse(wire.Handshake, "the peer left, or TLS failed (%.200v); check that it trusts the CA from `weir trust export --tls`, and dials a name in the certificate", err)
	}
	c.report(why, "", 0)
}

// welcome logs a client in and gives it its session. An error is a refusal to send it.
func (c *client) welcome(ctx context.Context, connect *v5.Connect) error {
	if fault := c.checkConnect(connect); fault != nil {
		c.peer.Report(fault.Refusal)
		return fault
	}
	if err := c.logIn(ctx, connect); err != nil {
		return err
	}
	if r := c.setWill(connect); r != nil {
		c.peer.Report(r)
		return r
	}
	connack := c.agree(connect)
	present, r := c.openSession(ctx, connect.CleanStart)
	if r != nil {
		c.peer.Report(r)
		return r
	}
	timeout := never
	c.keepalive, c.connected = time.Duration(connect.KeepAlive)*time.Second, time.Now()
	if c.keepalive > 0 {
		timeout = c.keepalive * 3 / 2
	}
	c.SetTimeouts(timeout, c.server.silence())
	c.mu.Lock()
	c.Out.Control(c.dialect.Connack(present, connack))
	c.welcomed.Store(true)
	c.mu.Unlock()
	c.server.Log.Debug("connected", "address", c.peer.Addr(), "name", c.Credential().Name())
	c.noteLeft = c.server.Authority.Connected(c.Credential().ID())
	c.CheckTrust() // a revocation may have come during the handshake
	c.startSending()
	return nil
}

func (c *client) checkConnect(connect *v5.Connect) *packet.Fault {
	switch {
	case connect.Properties.AuthMethod != "":
		return &packet.Fault{Code: v5.ConnackBadAuthenticationMethod, Refusal: wire.Refuse(wire.Untrusted, "the relay has no method of authentication but a user name and a password")}
	case len(connect.ClientID) > maxClientID:
		return &packet.Fault{Code: v5.ConnackInvalidClientID, Refusal: wire.Refuse(wire.Invalid, "the client id has more than %d bytes; use a shorter one", maxClientID)}
	case connect.ClientID == "" && !connect.CleanStart && !c.dialect.Five:
		return &packet.Fault{Code: v5.ConnackInvalidClientID, Refusal: wire.Refuse(wire.Invalid, "a session that is to last needs a client id; give the client one")}
	default:
		return nil
	}
}

func (c *client) logIn(ctx context.Context, connect *v5.Connect) error {
	if r := c.Room(false); r != nil {
		c.peer.Report(r)
		return r
	}
	if r := c.checkListing(ctx, false); r != nil { // a listed address does not get to try passwords
		return r
	}
	login, r := c.authenticate(ctx, connect)
	if r != nil && r.Reason == wire.Untrusted && len(connect.Password) > 0 {
		return &packet.Fault{Code: v5.ConnackBadUsernameOrPassword, Refusal: r}
	}
	if r == nil {
		r = c.identify(ctx, login)
	}
	if r != nil {
		return r
	}
	c.trust.set(login)
	return nil
}

// agree settles the terms of the connection, and returns those that CONNACK states.
func (c *client) agree(connect *v5.Connect) *v5.Properties {
	asked := connect.Properties
	stated := &v5.Properties{ReceiveMaximum: new(uint16(receiveMaximum)), TopicAliasMaximum: new(uint16(maxAliases)), MaximumPacketSize: new(uint32(packet.MaxSize))}
	c.clientID = connect.ClientID
	if c.clientID == "" {
		c.clientID = "weir-" + rand.Text()
		stated.AssignedClientID = c.clientID
	}
	var expiry uint32
	if asked.SessionExpiryInterval != nil {
		expiry = *asked.SessionExpiryInterval
	} else if !c.dialect.Five && !connect.CleanStart {
		expiry = math.MaxUint32
	}
	c.expiry = c.server.limitExpiry(expiry)
	if c.token != nil { // it may take over no session, and store none
		c.clientID, c.expiry = rand.Text(), 0
	}
	if c.expiry != expiry {
		stated.SessionExpiryInterval = new(c.expiry)
	}
	c.window.size = maxWindow
	if asked.ReceiveMaximum != nil {
		c.window.size = min(maxWindow, int(*asked.ReceiveMaximum))
	}
	if asked.TopicAliasMaximum != nil {
		c.aliasRoom = min(maxAliases, int(*asked.TopicAliasMaximum))
	}
	return stated
}

func (s *Server) limitExpiry(seconds uint32) uint32 {
	return uint32(min(int64(seconds), int64(time.Duration(s.Gate.Policy().MQTT.SessionExpiry)/time.Second)))
}

// openSession reports whether the client goes on with an earlier session.
func (c *client) openSession(ctx context.Context, clean bool) (present bool, r *wire.Refusal) {
	key := sessions.KeyOf(c.Credential().Holder(), c.clientID)
	c.device.session = [6]byte(key[:])
	if c.session, r = c.server.Sessions.Take(ctx, key, !clean, func() { c.End(errTakenOver) }); r != nil {
		return false, r
	}
	old := c.session.Record
	present = old != nil && !clean && !old.Over(time.Now())
	c.persistent = present || c.expiry > 0
	if c.persistent {
		c.window.size = min(c.window.size, maxStoredWindow)
	}
	if present {
		r = c.resume(old)
	} else if old != nil && old.Will != nil && !old.Left.IsZero() { // its session ends now
		_ = c.server.publishStoredWill(ctx, old) // which reports any refusal
	}
	if r != nil {
		return false, r
	}
	return present, c.claimSession(present)
}
