// Package proxy lets programs publish and subscribe over HTTP: local ones under one identity,
// and devices at a relay's web port, with a [Hosted] proxy for each.
// docs/reference/http.md specifies the routes and the answers.
//
// It is part of weir's implementation, and its API may change in any release.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/lru"
)

const (
	maxConnections = 1024
	maxPosts       = 256
	maxStreams     = 64 // as many as a relay lets one identity have on its logs
	maxBody        = 256 << 20

	headerTimeout = 5 * time.Second
	// stallTimeout is how long a caller may send or read nothing in the middle of a request.
	stallTimeout = 30 * time.Second
	idleTimeout  = 2 * time.Minute
	// stopGrace is how long a proxy that is stopping waits for acks.
	stopGrace = 5 * time.Second
)

// MaxHeader bounds the bytes of a request's headers. A filter may be 64 KiB before it is escaped.
const MaxHeader = 256 << 10

// Config is what a proxy needs.
type Config struct {
	Client    client.Config
	Token     Token
	Advertise Advertisements
	Timeout   time.Duration // how long a request waits for the relay without progress
}

// A Proxy serves HTTP for one identity.
type Proxy struct {
	token          Token
	relay          *upstream
	groups         *groups
	posts, streams slots
	requests       *requestTable
	memory         memory
}

// memory bounds, in bytes, what a proxy holds for its streams.
type memory struct {
	pattern  int // the events and partial matches of one stream
	requests int // those that are kept for a reply
}

// Dial connects a proxy to its relay, as [client.Dial] does.
func Dial(ctx context.Context, cfg Config) (*Proxy, error) {
	return dial(ctx, cfg, memory{pattern: 32 << 20, requests: 64 << 20})
}

func dial(ctx context.Context, cfg Config, most memory) (*Proxy, error) {
	c, err := client.Dial(ctx, cfg.Client)
	if err != nil {
		return nil, err
	}
	relay := &upstream{cfg: cfg.Client, timeout: cfg.Timeout, client: c, stalls: map[string]stall{}}
	relay.schemas.Config = cfg.Client
	relay.ads, relay.advertising = cfg.Advertise, make(chan struct{}, 1)
	relay.live = lru.NewShared[string, time.Time](1024)
	p := &Proxy{token: cfg.Token, relay: relay, memory: most, requests: newRequestTable(most.requests), posts: make(slots, maxPosts), streams: make(slots, maxStreams)}
	p.groups = newGroups(relay.connected, p.requests.deliver, cfg.Timeout)
	return p, nil
}

// Serve answers requests until ctx ends. It then ends the streams, tells each publisher
// how far it came, and closes ln and the connection to the relay. It returns an error if
// events that it had taken on as unconfirmed were never acknowledged.
func (p *Proxy) Serve(ctx context.Context, ln net.Listener) error {
	defer p.relay.schemas.Close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	acks, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()

	leaveGroups := p.groups.start()
	var connections sync.WaitGroup
	server := &http.Server{
		Handler:           guard(p.token, ln.Addr(), p.routes(ctx, acks)),
		MaxHeaderBytes:    MaxHeader,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       stallTimeout,
		IdleTimeout:       idleTimeout,
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				connections.Add(1)
			case http.StateClosed:
				connections.Done()
			}
		},
	}
	served := make(chan error, 1)
	go func() {
		served <- server.Serve(netutil.LimitListener(ln, maxConnections))
		stop()
	}()
	<-ctx.Done()

	defer time.AfterFunc(stopGrace, giveUp).Stop()
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace+time.Second)
	defer cancel()
	if server.Shutdown(last) != nil {
		server.Close()
	}
	err := <-served
	connections.Wait()
	leaveGroups()
	if errors.Is(err, http.ErrServerClosed) {
		err = nil
	}
	// No request is left to replace the client.
	if lost := errors.Join(p.relay.lost, p.relay.client.Shutdown(acks)); lost != nil {
		err = errors.Join(err, fmt.Errorf("events that were answered as unconfirmed may be lost, since %w", lost))
	}
	return err
}

// routes takes in events while running lasts, and waits for their acks while acks does.
func (p *Proxy) routes(running, acks context.Context) http.Handler {
	post := p.posts.limit("POST requests", func(w http.ResponseWriter, r *http.Request) { p.publish(running, acks, w, r) })
	get := p.streams.limit("streams", func(w http.ResponseWriter, r *http.Request) { p.subscribe(running, w, r) })
	const usage = "use POST /events/TYPE, GET /events/TYPE, GET /current/TYPE, POST /requests/TYPE, POST /replies/ID, or POST /events for CloudEvents"
	otherwise := func(allow string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", allow)
			refuse(w, failf(http.StatusMethodNotAllowed, badInput, usage))
		}
	}
	mux := http.NewServeMux()
	mux.Handle("POST /events", post)
	mux.Handle("POST /events/{type}", post)
	mux.Handle("GET /events/{type}", get)
	mux.Handle("GET /current/{type}", p.streams.limit("streams", func(w http.ResponseWriter, r *http.Request) { p.getValues(running, w, r) }))
	mux.Handle("/current/{type}", otherwise("GET"))
	mux.Handle("HEAD /events/{type}", otherwise("GET, POST"))
	mux.Handle("/events/{type}", otherwise("GET, POST"))
	mux.Handle("/events", otherwise("POST"))
	mux.Handle("POST /requests/{type}", make(slots, maxAsking).limit("requests for replies", func(w http.ResponseWriter, r *http.Request) { p.ask(running, w, r) }))
	mux.Handle("POST /replies/{id}", p.posts.limit("POST requests", func(w http.ResponseWriter, r *http.Request) { p.reply(running, w, r) }))
	mux.Handle("/requests/{type}", otherwise("POST"))
	mux.Handle("/replies/{id}", otherwise("POST"))
	p.groups.route(running, mux)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { refuse(w, failf(http.StatusNotFound, badInput, usage)) })
	return mux
}

// slots bound the requests of one kind, so that neither kind can crowd out the other.
type slots chan struct{}

func (s slots) limit(what string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case s <- struct{}{}:
			defer func() { <-s }()
			next(w, r)
		default:
			turnAway(w, r, failf(http.StatusTooManyRequests, "busy", "this identity has %d %s under way already; end some, or try again", cap(s), what))
		}
	}
}
