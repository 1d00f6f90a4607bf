package proxy

import (
	"context"
	"net/http"
	"strings"

	"github.com/weir-relay/weir/internal/wire"
)

// A Hosted proxy is one of many in a server that has checked who calls, as a relay's web port does.
type Hosted struct {
	http.Handler
	proxy       *Proxy
	leaveGroups func()
}

// Host connects as [Dial] does, within ctx, and uses no token. The end of running ends the streams, with
// its cause, and the reading of bodies. Requests then wait for acks until acks ends.
func Host(ctx, running, acks context.Context, cfg Config) (*Hosted, error) {
	p, err := dial(ctx, cfg, memory{pattern: 4 << 20, requests: 4 << 20})
	if err != nil {
		return nil, err
	}
	p.relay.hosted = true
	return &Hosted{Handler: p.routes(running, acks), proxy: p, leaveGroups: p.groups.start()}, nil
}

// Connected reports whether the proxy has its connection to the relay.
func (h *Hosted) Connected() bool { return h.proxy.relay.client.Err() == nil }

// Busy reports whether closing would cost a caller something though no request is under way:
// a job, a request that can be answered, or events that were answered as unconfirmed.
func (h *Hosted) Busy() bool {
	return h.proxy.groups.inAny() || h.proxy.requests.awaitsReply() || h.proxy.relay.anyStalled()
}

// Holds reports whether a path names a job or a request that this proxy has handed out.
func (h *Hosted) Holds(path string) bool {
	if rest, ok := strings.CutPrefix(path, "/jobs/"); ok {
		name, _, _ := strings.Cut(rest, "/")
		return h.proxy.groups.holds(name)
	}
	id, ok := strings.CutPrefix(path, "/replies/")
	if ok {
		_, ok = h.proxy.requests.find(id)
	}
	return ok
}

// Close is for when no request is left. It gives back all jobs, and sends no more events.
func (h *Hosted) Close() {
	h.leaveGroups()
	h.proxy.relay.schemas.Close()
	ended, end := context.WithCancel(context.Background())
	end()
	_ = h.proxy.relay.client.Shutdown(ended) // each caller has been told what is unconfirmed
}

// Failf returns an error that [Refuse] answers with a status of the caller's choice.
func Failf(status int, reason wire.Reason, format string, args ...any) error {
	return failf(status, reason, format, args...)
}

// Refuse answers a request as the routes do. An error that is no refusal is taken for bad input.
func Refuse(w http.ResponseWriter, r *http.Request, err error) { turnAway(w, r, explain(err)) }

// Answer writes a JSON object.
func Answer[Value any](w http.ResponseWriter, value Value) {
	_ = writeLine(w, value) // the caller has gone
}
