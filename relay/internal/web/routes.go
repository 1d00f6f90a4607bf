package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/weir-relay/weir/client/pattern"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/devices"
)

// These parameters stand for headers, which a page cannot give to an EventSource.
const (
	tokenParameter       = "token"
	accessTokenParameter = "access_token" // as RFC 6750 calls it
	lastIDParameter      = "last_event_id"
)

// shownInURL is [shownIn], or else a token in the query. It takes that out of query.
func shownInURL(w http.ResponseWriter, r *http.Request, query url.Values) (shown, error) {
	token := cmp.Or(query.Get(tokenParameter), query.Get(accessTokenParameter))
	query.Del(tokenParameter)
	query.Del(accessTokenParameter)
	if token != "" && !devices.IsToken(token) {
		return shown{}, challenge(w, r, "a URL may hold only a token from POST /tokens, since URLs get logged; send a password in the Authorization header")
	}
	return cmp.Or(shownIn(r), shown{secret: token}), nil
}

// act serves the proxy's routes that need a password.
func (s *server) act(w http.ResponseWriter, r *http.Request) error {
	login, err := s.loginToAct(w, r)
	if err != nil {
		return err
	}
	return s.asDevice(r, login, func(routes http.Handler) { routes.ServeHTTP(w, r) })
}

// read serves those that a token may use too.
func (s *server) read(w http.ResponseWriter, r *http.Request) error {
	query, malformed := url.ParseQuery(r.URL.RawQuery)
	by, err := shownInURL(w, r, query)
	if err != nil {
		return err
	}
	login, token, err := s.login(w, r, by)
	if err != nil {
		return err
	}
	if malformed != nil {
		return fmt.Errorf("%w; percent-encode the filter, as curl -G --data-urlencode does", malformed)
	}
	ctx, end := context.WithCancelCause(r.Context())
	defer end(nil)
	if token != nil {
		if err := narrow(query, r.PathValue("type"), token); err != nil {
			s.report(callerOf(r), login, err)
			return err
		}
		defer time.AfterFunc(time.Until(token.Expires), func() { end(devices.ErrTokenEnded) }).Stop()
	}
	r = r.Clone(ctx)
	if id := query.Get(lastIDParameter); id != "" && r.Header.Get("Last-Event-ID") == "" {
		r.Header.Set("Last-Event-ID", id)
	}
	query.Del(lastIDParameter)
	r.URL.RawQuery = query.Encode()
	return s.asDevice(r, login, func(routes http.Handler) { routes.ServeHTTP(w, r) })
}

// narrow holds a query to what a token may read.
func narrow(query url.Values, eventType string, token *devices.Token) *wire.Refusal {
	if len(query["filter"]) > 1 {
		return wire.Refuse(wire.Invalid, "the parameter filter came %d times; give it once", len(query["filter"]))
	}
	filterText, r := token.Narrow(eventType, query.Get("filter"))
	if r != nil {
		return r
	}
	query.Set("filter", filterText)
	if !query.Has("pattern") {
		return nil
	}
	// The filter holds for every step, but a step may name another type.
	p, err := pattern.Parse(query.Get("pattern"), eventType)
	if err != nil {
		return wire.Refuse(wire.Invalid, "%v", err)
	}
	routes, err := p.Routes(nil)
	if err != nil {
		return wire.Refuse(wire.Invalid, "%v", err)
	}
	for _, route := range routes {
		if _, r := token.Narrow(route.Type, ""); r != nil {
			return r
		}
	}
	return nil
}

// asDevice calls serve with the proxy's routes for a device, once the relay has admitted it from the caller's address.
func (s *server) asDevice(r *http.Request, login *devices.Login, serve func(routes http.Handler)) error {
	c := callerOf(r)
	p, refusal := s.pool.enter(login, c, r.URL.Path)
	if refusal != nil {
		s.report(c, login, refusal)
		return refusal
	}
	defer s.pool.leave(p)
	if err := p.await(); err != nil {
		return err
	}
	serve(p.proxy)
	return nil
}

func (s *server) report(c *caller, login *devices.Login, r *wire.Refusal) {
	s.Monitor.Report(admission.Report{Refusal: r, Addr: c.peer.Addr(), Credential: login.Credential})
}
