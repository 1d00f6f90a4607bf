package relay

import (
	"time"

	"github.com/weir-relay/weir/internal/admin"
)

// addGauges adds no figure that a party could move to learn what subscribers want, but for the backlogs of groups.
func (r *Relay) addGauges() {
	count := func(name, help string, read func() int) {
		r.monitor.Gauge(name, help, func() float64 { return float64(read()) })
	}
	whether := func(name, help string, read func() bool) {
		count(name, help, func() int { return map[bool]int{true: 1}[read()] })
	}
	whether("weir_ready", "1 while the relay takes connections and can write to its store.", func() bool { return r.unready() == "" })
	whether("weir_store_failing", "1 while the store cannot be written.", r.storeFailing)
	count("weir_connections", "Open connections.", r.clients.Len)
	count("weir_mqtt_connections", "Those of the open connections that speak MQTT.", r.mqtt.Connections)
	count("weir_mqtt_sessions", "Stored MQTT sessions.", r.mqttSessions.Len)
	count("weir_subscriptions", "Live subscriptions in force.", r.subscriptions.Len)
	count("weir_queued_bytes", "Bytes queued for subscribers.", func() int { return int(r.quota.Used()) })
	count("weir_queue_limit_bytes", "The most that may be queued for subscribers.", func() int { return int(r.gate.Policy().Subscribers.TotalQueue) })
	count("weir_links", "Links to other relays.", r.links.Len)
	count("weir_reachable_relays", "Other relays that can be reached.", r.meshView.Relays)
	count("weir_site_processes", "Processes that share this relay's NATS cluster.", func() int { return len(r.cluster.Processes()) })
	count("weir_recording_lost_records", "Records that are missing from the recording.", func() int { return int(r.recorder.Lost()) })
	r.monitor.Counter("weir_log_dropped_lines_total", "Log lines that were dropped, since their reader was slow or gone.", r.logLines.Dropped)
	count("weir_current_keys", "Current values in memory, as the quotas count them.", r.values.Keys)
	count("weir_current_key_limit", "The most current values that the relay takes.", func() int { return r.gate.Policy().Current.MaxKeys })
	count("weir_listings", "Entries in the relay's own blocklists.", r.lists.Listings)

	r.monitor.Gauges("weir_blacklist_zones", "DNS blacklists, by whether their answers count.", "state", r.zonesByState)
	r.monitor.Gauges("weir_peers", "Neighbours and addresses to link to, by the state of the link.", "state", r.peersByState)
	r.monitor.Gauges("weir_restrained_identities", "Identities on each step of the ladder.", "step", r.identitiesByStep)
	r.monitor.Gauges("weir_credential_expiry_timestamp_seconds", "When the relay's and the issuer's credentials end.", "role", r.expiries)
	r.monitor.Gauges("weir_nats_servers", "Outside servers that hold the store, by when they sync a write to disk.", "sync", r.store.ServersBySync)
	r.addStoredGauges()
	r.addGroupGauges()
	r.addSpamGauges()
	if r.store != nil && r.store.Bus == nil {
		r.addDiskGauges()
	}
}

func (r *Relay) addDiskGauges() {
	r.monitor.Gauge("weir_store_bytes", "Bytes that the store takes on disk.", func() float64 { return float64(r.journal.DiskUse().Store) })
	r.monitor.Gauge("weir_disk_free_bytes", "Bytes that are free on the store's disk.", func() float64 {
		free, _ := r.store.DiskSpace()
		return float64(free)
	})
	r.monitor.Gauge("weir_disk_size_bytes", "The size of the store's disk.", func() float64 {
		_, total := r.store.DiskSpace()
		return float64(total)
	})
	r.monitor.Gauges("weir_log_bytes", "Bytes that each of the largest logs takes on disk.", "type", func() map[string]float64 {
		logs := map[string]float64{}
		for _, l := range r.journal.DiskUse().Logs {
			logs[l.Type] = float64(l.Bytes)
		}
		return logs
	})
}

func (r *Relay) addStoredGauges() {
	r.monitor.Gauges("weir_stored_subscriptions", "Subscriptions that read the logs.", "state", func() map[string]float64 {
		s := r.durable.Status()
		return map[string]float64{"behind": float64(s.Behind), "caught-up": float64(max(0, s.Subscriptions-s.Behind))}
	})
	r.monitor.Gauge("weir_stored_lag_seconds", "How far the slowest stored subscription is behind the end of its log.", func() float64 {
		return r.durable.Status().Lag.Duration().Seconds()
	})
	r.monitor.Gauge("weir_logs_out_of_reach", "Other relays whose logs cannot be read.", func() float64 { return float64(len(r.durable.Status().OutOfReach)) })
}

func (r *Relay) addGroupGauges() {
	r.monitor.GaugeTable("weir_group_jobs", "The backlog of each worker group that this relay keeps.", []string{"owner", "group", "state"}, func(add func(float64, ...string)) {
		for _, g := range r.groups.AtHome() {
			if !g.OutOfReach {
				add(float64(g.Waiting), g.Owner, g.Name, "waiting")
				add(float64(g.InFlight), g.Owner, g.Name, "in-flight")
				add(float64(g.SetAside), g.Owner, g.Name, "set-aside")
			}
		}
	})
}

func (r *Relay) addSpamGauges() {
	r.monitor.Gauge("weir_held_events", "Events that are held.", func() float64 { return float64(r.review.Figures().Held) })
	r.monitor.Gauge("weir_held_oldest_age_seconds", "How long the oldest held event has waited for a decision.", func() float64 {
		return r.review.Figures().Waited.Seconds()
	})
	r.monitor.Gauge("weir_hold_for_seconds", "How long a held event may wait.", func() float64 {
		return time.Duration(r.gate.Policy().Floodwatch.HoldFor).Seconds()
	})
	r.monitor.Gauges("weir_spam_cases", "Publishers and types that await a decision.", "state", func() map[string]float64 {
		f := r.review.Figures()
		return map[string]float64{"held": float64(f.Holding), "delayed": float64(f.Delaying), "marked": float64(f.Marking), "reported": float64(f.Reported)}
	})
	r.monitor.Gauges("weir_reported_publishers", "Publishers that the subscribers of three sponsors have reported.", "kind", func() map[string]float64 {
		f := r.review.Figures()
		return map[string]float64{"named": float64(f.Named), "stranger": float64(f.Strangers)}
	})
}

func (r *Relay) zonesByState() map[string]float64 {
	zones := map[string]float64{"healthy": 0, "unhealthy": 0}
	for _, z := range r.dnsbl.Health() {
		if z.Healthy {
			zones["healthy"]++
		} else {
			zones["unhealthy"]++
		}
	}
	return zones
}

// peersByState counts them only at the process of a cluster that keeps the links.
func (r *Relay) peersByState() map[string]float64 {
	peers := map[string]float64{admin.PeerUp: 0, admin.PeerLinking: 0, admin.PeerDown: 0, admin.PeerRefused: 0}
	if !r.cluster.Follows() {
		for _, p := range r.links.Peers() {
			peers[p.State]++
		}
	}
	return peers
}

func (r *Relay) identitiesByStep() map[string]float64 {
	steps := map[string]float64{string(admin.Throttled): 0, string(admin.Quarantined): 0, string(admin.Listed): 0}
	for _, rung := range r.lists.StepCounts(time.Now()) {
		if !rung.Observed {
			steps[string(rung.Step)] = float64(rung.Identities)
		}
	}
	return steps
}

func (r *Relay) expiries() map[string]float64 {
	trust := r.authority.Trust()
	ends := map[string]float64{"relay": float64(trust.Self.Expires().Unix())}
	if issuer := trust.IssuerExpires(); !issuer.IsZero() {
		ends["issuer"] = float64(issuer.Unix())
	}
	return ends
}
