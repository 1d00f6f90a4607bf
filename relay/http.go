package relay

import (
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/weir-relay/weir/relay/internal/console"
)

// Handler serves /metrics for Prometheus, /healthz, and /readyz, which succeeds
// only while the relay takes connections and can write to its store. These have no authentication. It also serves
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

// unready says why the relay should get no clients, or is "".
func (r *Relay) unready() string {
	if !r.ready.Load() {
		return "not serving"
	}
	if absent := r.cluster.Absent(); absent != nil {
		return absent.Message
	}
	if r.authority.Trust().Self.ValidAt(time.Now()) != nil {
		return "the relay's credential has ended, and is renewed once its links reach the relay that has the issuer"
	}
	if r.storeFailing() {
		return "the store cannot be written; see `weir status` and the relay's log"
	}
	return ""
}

func (r *Relay) storeFailing() bool {
	return r.journal.Broken() || r.review.Broken() || r.store != nil && r.store.Failure() != nil
}

// EnableConsole lets admins sign in to the console, with `weir console`. address is where
// [Relay.Handler] is served, and goes in their links.
func (r *Relay) EnableConsole(address *net.TCPAddr) { r.logins.Enable(address) }
