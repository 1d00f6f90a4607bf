package relay

import (
	"fmt"
	"net/http"
)

// Handler serves /metrics for Prometheus, /healthz, and /readyz, which succeeds
// only while the relay takes connections. It has no authentication.
func (r *Relay) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", r.server.Monitor.Handler())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !r.ready.Load() {
			http.Error(w, "not serving", http.StatusServiceUnavailable)
			return
		}
		if absent := r.server.Site.Absent(); absent != nil {
			http.Error(w, absent.Message, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}
