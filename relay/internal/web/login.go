package web

import (
	"net/http"
	"strings"

	"github.com/weir-relay/weir/client/proxy"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/devices"
)

var errTooSlow = proxy.Failf(http.StatusRequestTimeout, badInput, "the request came too slowly; send it again")

// shown is what a request says of who calls.
type shown struct{ name, secret string }

// shownIn reads Basic, and Bearer with or without a name.
func shownIn(r *http.Request) shown {
	if name, password, ok := r.BasicAuth(); ok {
		return shown{name, password}
	}
	scheme, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return shown{}
	}
	text = strings.TrimSpace(text)
	if colon := strings.LastIndexByte(text, ':'); colon >= 0 {
		return shown{text[:colon], text[colon+1:]}
	}
	return shown{secret: text}
}

// login judges the caller's address, and then its password or token. The token is nil for a password.
func (s *server) login(w http.ResponseWriter, r *http.Request, by shown) (login *devices.Login, token *devices.Token, _ error) {
	c, ctx := callerOf(r), r.Context()
	refusal := conn.CheckListing(ctx, s.Lists, c.peer, nil, s.Monitor.Log, c.handshake == nil)
	switch {
	case refusal != nil:
		return nil, nil, refusal
	case by == shown{}:
		return nil, nil, challenge(w, r, "there is no password; send the device's name and password as with curl -u NAME:PASSWORD, "+
			"or the header `Authorization: Bearer PASSWORD`")
	case devices.IsToken(by.secret):
		login, token, refusal = s.Devices.LoginByToken(ctx, c.peer.Addr(), by.secret)
	case by.name == "":
		login, refusal = s.Devices.LoginByPassword(ctx, c.peer.Addr(), []byte(by.secret))
	default:
		login, refusal = s.Devices.Login(ctx, c.peer.Addr(), by.name, []byte(by.secret))
	}
	switch {
	case refusal != nil && refusal.Reason == wire.Untrusted:
		return nil, nil, challenge(w, r, refusal.Message)
	case refusal != nil:
		return nil, nil, refusal
	}
	if s.finishHandshake(c) != nil {
		return nil, nil, errTooSlow
	}
	if refusal := s.pool.count(c, login.Credential); refusal != nil {
		s.report(c, login, refusal)
		return nil, nil, refusal
	}
	return login, token, nil
}

// loginToAct is login for all that a token may not do.
func (s *server) loginToAct(w http.ResponseWriter, r *http.Request) (*devices.Login, error) {
	by, err := shownInURL(w, r, r.URL.Query())
	if err != nil {
		return nil, err
	}
	login, token, err := s.login(w, r, by)
	if token != nil {
		refusal := wire.Refuse(wire.NotGranted, "a token only reads, with GET /events/TYPE and GET /current/TYPE; use the device's password for anything else")
		s.report(callerOf(r), login, refusal)
		return nil, refusal
	}
	return login, err
}

func challenge(w http.ResponseWriter, r *http.Request, why string) error {
	if !fromBrowser(r) {
		w.Header().Add("WWW-Authenticate", `Basic realm="weir", charset="UTF-8"`)
	}
	w.Header().Add("WWW-Authenticate", `Bearer realm="weir"`)
	return proxy.Failf(http.StatusUnauthorized, "token", "%s", why)
}
