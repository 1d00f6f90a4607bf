package web

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/net/http/httpguts"
)

const (
	mqttPath = "/mqtt"
	// closeTime is how long a WebSocket's closing handshake may take.
	closeTime = time.Second
)

var subprotocols = []string{"mqtt", "mqttv3.1"}

// upgrade serves MQTT over a WebSocket. The login is MQTT's own.
func (s *server) upgrade(w http.ResponseWriter, r *http.Request) error {
	offered := func(name string) bool {
		return httpguts.HeaderValuesContainsToken(r.Header.Values("Sec-WebSocket-Protocol"), name)
	}
	if !slices.ContainsFunc(subprotocols, offered) {
		return errors.New("this path is for MQTT over WebSocket; open one with the subprotocol " + strings.Join(subprotocols, " or "))
	}
	s.open.Add(1) // the HTTP server lets go of the connection
	defer s.open.Done()
	ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{
		Subprotocols: subprotocols, CompressionMode: websocket.CompressionDisabled,
		InsecureSkipVerify: true, // the origin has been checked
	})
	if err != nil {
		return nil // Accept has answered
	}
	read, feed := net.Pipe()
	c := &socket{Conn: read, raw: callerOf(r).Conn, ws: ws, frames: websocket.NetConn(context.Background(), ws, websocket.MessageBinary)}
	var feeding sync.WaitGroup
	feeding.Go(func() {
		defer feed.Close()
		_, _ = io.CopyBuffer(feed, c.frames, make([]byte, 4<<10)) // MQTT sees any failure as the end
	})
	s.MQTT(s.running, c)
	c.Close()
	c.frames.Close()
	c.raw.Close()
	feeding.Wait()
	return nil
}

// A socket is the bytes of a WebSocket's binary messages. The library closes a WebSocket when a read times
// out, which would leave no way to say why. So reads come through a pipe, and their deadline is the pipe's.
type socket struct {
	net.Conn          // the pipe
	raw      net.Conn // beneath TLS
	ws       *websocket.Conn
	frames   net.Conn
	closing  sync.Once
}

func (c *socket) Write(b []byte) (int, error) { return c.frames.Write(b) }

func (c *socket) SetWriteDeadline(t time.Time) error { return c.raw.SetWriteDeadline(t) }

// SetReadDeadline succeeds also once the peer has left, as a TCP connection's does.
func (c *socket) SetReadDeadline(t time.Time) error {
	_ = c.Conn.SetReadDeadline(t) // the read reports the end
	return nil
}

func (c *socket) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *socket) LocalAddr() net.Addr { return c.raw.LocalAddr() }

func (c *socket) RemoteAddr() net.Addr { return c.raw.RemoteAddr() }

// CloseWrite tells the peer that nothing follows.
func (c *socket) CloseWrite() error { return c.ws.Close(websocket.StatusNormalClosure, "") }

// Close never waits. It ends reads at once, and writes after [closeTime].
func (c *socket) Close() error {
	c.closing.Do(func() { time.AfterFunc(closeTime, func() { c.raw.Close() }) })
	return c.Conn.Close()
}
