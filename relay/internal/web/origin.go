package web

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/weir-relay/weir/client/proxy"
	"github.com/weir-relay/weir/internal/wire"
)

// checkOrigin refuses the pages that the policy does not allow, and answers the preflights of the others.
func (s *server) checkOrigin(next http.Handler) answering {
	return func(w http.ResponseWriter, r *http.Request) error {
		h := w.Header()
		h.Set("Cache-Control", "no-store")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Vary", "Origin")
		switch origin := r.Header.Get("Origin"); {
		case r.Header["Origin"] == nil, r.URL.Path == mqttPath && isOwnOrigin(origin, r.Host):
		case !s.Gate.Policy().Web.Allows(origin):
			refusal := wire.Refuse(wire.NotGranted, "a page at %.100q may not call this relay; its operator can add that origin to web.origins in the policy", origin)
			callerOf(r).peer.Report(refusal)
			return proxy.Failf(http.StatusForbidden, "cross-site", "%s", refusal.Message)
		case r.Method == http.MethodOptions:
			h.Set("Access-Control-Allow-Origin", origin)
			h.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
			h["Access-Control-Allow-Headers"] = r.Header["Access-Control-Request-Headers"] // those of CloudEvents are no fixed list
			h.Set("Access-Control-Max-Age", "600")
			h.Set("Connection", "close") // it has not said who calls
			w.WriteHeader(http.StatusNoContent)
			return nil
		default:
			h.Set("Access-Control-Allow-Origin", origin)
			h.Set("Access-Control-Expose-Headers", "Retry-After")
		}
		next.ServeHTTP(w, r)
		return nil
	}
}

// isOwnOrigin recognises what MQTT libraries send in place of a page's origin: the host that they call, with its port or none.
func isOwnOrigin(origin, host string) bool {
	if !strings.Contains(origin, "://") {
		origin = "//" + origin
	}
	from, err := url.Parse(origin)
	if err != nil {
		return false
	}
	to := url.URL{Host: host}
	samePort := from.Port() == "" || from.Port() == to.Port() || to.Port() == "" && from.Port() == "443"
	return from.Host != "" && strings.EqualFold(from.Hostname(), to.Hostname()) && samePort
}

// fromBrowser reports whether a challenge to use Basic could open a dialog. A browser would also keep
// that password, and send it for any page.
func fromBrowser(r *http.Request) bool {
	return r.Header["Origin"] != nil || r.Header["Sec-Fetch-Mode"] != nil || r.Header["Sec-Fetch-Site"] != nil ||
		strings.EqualFold(r.Header.Get("Accept"), "text/event-stream")
}
