// Package web is a relay's HTTPS port, for devices and browsers. It checks who calls, and serves the
// proxy's routes through an ordinary client with the device's key, so that every gate applies.
// docs/reference/http.md specifies it.
package web

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/client/proxy"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/devices"
	"github.com/weir-relay/weir/relay/internal/monitor"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

const (
	// readTimeout and writeTimeout hold for a request whose route sets no deadlines of its own.
	readTimeout  = 30 * time.Second
	writeTimeout = 10 * time.Minute // longer than any wait for a job or a reply
	idleTimeout  = time.Minute

	badInput wire.Reason = "bad-input"
)

// Setup is what the port works with.
type Setup struct {
	TLS       *tls.Config
	Authority *authority.Authority
	Devices   *devices.Table
	Gate      *admission.Gate
	Lists     *lists.Manager
	Quota     *outbox.Quota
	Monitor   *monitor.Monitor

	// Sessions takes the connections of the devices' clients.
	Sessions chan<- *conn.Local
	// MQTT serves a connection until it is over.
	MQTT func(context.Context, net.Conn)
}

type server struct {
	Setup
	running    context.Context // ends with [conn.ErrShutdown]
	pool       *pool
	handshakes conn.Handshakes
	open       sync.WaitGroup // connections
}

// Serve answers requests until ctx ends or ln fails. It then ends the streams, tells each publisher how far it came, and closes ln.
func Serve(ctx context.Context, ln net.Listener, setup Setup) error {
	running, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stop(conn.ErrShutdown)
	acks, giveUp := context.WithCancelCause(context.WithoutCancel(ctx))
	defer giveUp(nil)
	s := &server{Setup: setup, running: running}
	s.TLS = setup.TLS.Clone()
	s.TLS.NextProtos = []string{"http/1.1"} // so that the limits on connections bound requests too
	s.pool = newPool(setup.Gate.Policy, func(login *devices.Login, from net.Addr) (*proxy.Hosted, error) { return s.host(acks, login, from) })

	httpServer := &http.Server{
		Handler:           s.checkOrigin(s.routes()),
		MaxHeaderBytes:    proxy.MaxHeader,
		ReadHeaderTimeout: time.Duration(setup.Gate.Policy().Connections.HandshakeTimeout),
		ReadTimeout:       readTimeout,
		WriteTimeout:      writeTimeout,
		IdleTimeout:       idleTimeout,
		ConnContext:       withCaller,
		ConnState:         s.noteState,
		ErrorLog:          log.New(errorLog{setup.Monitor.Log}, "", 0),

		DisableGeneralOptionsHandler: true,
	}
	var (
		serving sync.WaitGroup
		err     error
	)
	serving.Go(func() { s.pool.closeIdle(running) })
	serving.Go(func() {
		err = httpServer.Serve(listener{ln, s})
		stop(conn.ErrShutdown)
	})
	select {
	case <-ctx.Done():
	case <-running.Done():
	}
	stop(conn.ErrShutdown)

	defer time.AfterFunc(conn.DrainTimeout-time.Second, func() { giveUp(conn.ErrShutdown) }).Stop()
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), conn.DrainTimeout)
	defer cancel()
	if httpServer.Shutdown(last) != nil {
		httpServer.Close()
	}
	serving.Wait()
	s.open.Wait()
	s.pool.close()
	if ctx.Err() != nil || errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return fmt.Errorf("the web port has failed: %w", err)
}

func (s *server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /events/{type}", answering(s.read))
	mux.Handle("GET /current/{type}", answering(s.read))
	for _, path := range []string{"/events", "/events/", "/current/", "/requests/", "/replies/", "/groups/", "/jobs/"} {
		mux.Handle(path, answering(s.act))
	}
	mux.Handle("/tokens", only(http.MethodPost, s.issueToken))
	mux.Handle("/enroll", only(http.MethodPost, s.enrol))
	mux.Handle(mqttPath, only(http.MethodGet, s.upgrade))
	mux.Handle("/", answering(func(http.ResponseWriter, *http.Request) error {
		return proxy.Failf(http.StatusNotFound, badInput, "use POST or GET /events/TYPE, GET /current/TYPE, POST /requests/TYPE, POST /groups/NAME/take, "+
			"POST /tokens or POST /enroll, or MQTT over WebSocket at /mqtt")
	}))
	return mux
}

// An answering handler returns an error only if it has written nothing.
type answering func(http.ResponseWriter, *http.Request) error

func (handle answering) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := handle(w, r); err != nil {
		// The next attempt then pays for a connection, which bounds the rate of refusals.
		w.Header().Set("Connection", "close")
		proxy.Refuse(w, r, err)
	}
}

func only(method string, handle answering) answering {
	return func(w http.ResponseWriter, r *http.Request) error {
		if r.Method != method {
			w.Header().Set("Allow", method)
			return proxy.Failf(http.StatusMethodNotAllowed, badInput, "use %s for %s", method, r.URL.Path)
		}
		return handle(w, r)
	}
}

// errorLog takes the HTTP server's own lines, but for those on failed handshakes, which are reported as refusals.
type errorLog struct{ log *slog.Logger }

func (l errorLog) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); !strings.HasPrefix(text, "http: TLS handshake error") {
		l.log.Error("the web port has a fault", "error", text)
	}
	return len(line), nil
}
