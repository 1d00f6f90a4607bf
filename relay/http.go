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

func (r *Relay) addGauges() {
	v := r.server
	v.Monitor.Gauge("weir_connections", "Open connections.", func() float64 { return float64(v.Len()) })
	v.Monitor.Gauge("weir_subscriptions", "Subscriptions in force.", func() float64 { return float64(v.Routes.Len()) })
	v.Monitor.Gauge("weir_links", "Links to other relays.", func() float64 { return float64(v.Links.Len()) })
	v.Monitor.Gauge("weir_reachable_relays", "Other relays that can be reached.", func() float64 { return float64(v.Mesh.Relays()) })
	v.Monitor.Gauge("weir_site_processes", "Processes that share this relay's NATS cluster.", func() float64 { return float64(len(v.Site.Processes())) })
	v.Monitor.Gauge("weir_queued_bytes", "Bytes queued for subscribers.", func() float64 { return float64(v.Quota.Used()) })
	v.Monitor.Gauge("weir_recording_lost_records", "Records that are missing from the recording.", func() float64 { return float64(v.Recorder.Lost()) })
	v.Monitor.Gauge("weir_listings", "Entries in the relay's own blocklists.", func() float64 { return float64(r.desk.Listings()) })
	v.Monitor.Gauge("weir_blacklist_unhealthy_zones", "DNS blacklists whose answers do not count.", func() (n float64) {
		for _, z := range r.lists.Health() {
			if !z.Healthy {
				n++
			}
		}
		return n
	})
}
