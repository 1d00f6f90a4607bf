package relay

import (
	"fmt"
	"net"
	"net/http"

	"github.com/weir-relay/weir/relay/internal/console"
)

// Handler serves /metrics for Prometheus, /healthz, and /readyz, which succeeds
// only while the relay takes connections. These have no authentication. It also serves
// the console at /console/, which is only for admins; see [Relay.EnableConsole].
func (r *Relay) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", r.monitor.Handler())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if why := r.unready(); why != "" {
			http.Error(w, why, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.Handle(console.Path, console.New(&r.logins, r.calls))
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "."+console.Path) // relative, for a proxy that adds a prefix
		w.WriteHeader(http.StatusFound)
	})
	return mux
}

// unready says why the relay takes no connections, or is "".
func (r *Relay) unready() string {
	if !r.ready.Load() {
		return "not serving"
	}
	if absent := r.cluster.Absent(); absent != nil {
		return absent.Message
	}
	return ""
}

// EnableConsole lets admins sign in to the console, with `weir console`. address is where
// [Relay.Handler] is served, and goes in their links.
func (r *Relay) EnableConsole(address *net.TCPAddr) { r.logins.Enable(address) }
