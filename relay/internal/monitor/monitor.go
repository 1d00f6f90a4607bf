// Package monitor is what an operator sees of a relay: its log and its counters.
package monitor

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
)

const maxScrapes = 8

// What becomes of suspect events. One that is held later has one of the last three outcomes.
const (
	Marked    = "marked"
	Held      = "held"
	Released  = "released"
	Discarded = "discarded"
	Expired   = "expired"
)

// A Monitor is safe for concurrent use. No counter has a label that a client
// chooses, or that tells which filters are popular.
type Monitor struct {
	// Log is rate-limited by message, so a message must be a constant.
	Log      *slog.Logger
	Admitted prometheus.Counter

	registry, gauges        *prometheus.Registry // only the second takes the relay's locks
	refusals, refusedEvents *prometheus.CounterVec
	verdicts, suspects      *prometheus.CounterVec
	advice                  lru.Shared[identity.ID, string]
	recent                  recent
	history                 *history
}

// New returns a Monitor that writes to log.
func New(log *slog.Logger) *Monitor {
	registry, gauges := prometheus.NewRegistry(), prometheus.NewRegistry()
	gauges.MustRegister(collectors.NewBuildInfoCollector(), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	auto, labels := promauto.With(registry), []string{"reason", "mode"}
	advice := lru.NewShared[identity.ID, string](recentParties)
	past := &history{wake: make(chan struct{}, 1)}
	m := &Monitor{
		history:       past,
		gauges:        gauges,
		advice:        advice,
		Log:           limitLog(log),
		registry:      registry,
		recent:        recent{kinds: map[refusalKind]lru.Cache[refusedParty, *admin.Refused]{}},
		Admitted:      historyCounter{auto.NewCounter(prometheus.CounterOpts{Name: "weir_admitted_events_total", Help: "Events admitted."}), past},
		refusals:      auto.NewCounterVec(prometheus.CounterOpts{Name: "weir_refusals_total", Help: "Refusals of any kind."}, labels),
		refusedEvents: auto.NewCounterVec(prometheus.CounterOpts{Name: "weir_refused_events_total", Help: "Events that refusals covered."}, labels),
		verdicts:      auto.NewCounterVec(prometheus.CounterOpts{Name: "weir_verdicts_total", Help: "Steps up the ladder."}, []string{"rule", "step", "mode"}),
		suspects:      auto.NewCounterVec(prometheus.CounterOpts{Name: "weir_suspect_events_total", Help: "Suspect events, by what became of them."}, []string{"outcome"}),
	}
	// Prometheus sees no rise in a series that was not there before.
	for _, outcome := range []string{Marked, Held, Released, Discarded, Expired} {
		m.CountSuspect(outcome, 0)
	}
	for _, mode := range []string{modeOf(false), modeOf(true)} {
		for _, reason := range wire.Reasons {
			m.refusals.WithLabelValues(string(reason), mode)
			m.refusedEvents.WithLabelValues(string(reason), mode)
		}
		for _, step := range []admin.Step{admin.Throttled, admin.Quarantined, admin.Listed} {
			m.verdicts.WithLabelValues(admin.RuleSweep, string(step), mode)
			m.verdicts.WithLabelValues(admin.RuleFlood, string(step), mode)
		}
	}
	return m
}

// Handler serves the counters in Prometheus's format.
func (m *Monitor) Handler() http.Handler {
	return promhttp.HandlerFor(prometheus.Gatherers{m.registry, m.gauges}, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
}

// Totals returns the events admitted, and the refusals by reason.
func (m *Monitor) Totals() (admitted int64, refusals []admin.RefusalCount) {
	events := map[admin.RefusalCount]int64{}
	families, _ := m.registry.Gather() // what could be gathered is still returned
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			n, labels := int64(metric.GetCounter().GetValue()), metric.GetLabel()
			kind := func() admin.RefusalCount { // labels come in the order of their names
				return admin.RefusalCount{Observed: labels[0].GetValue() == "observe", Reason: labels[1].GetValue()}
			}
			switch family.GetName() {
			case "weir_admitted_events_total":
				admitted = n
			case "weir_refused_events_total":
				events[kind()] = n
			case "weir_refusals_total":
				if count := kind(); n > 0 {
					count.Count = n
					refusals = append(refusals, count)
				}
			}
		}
	}
	for i, r := range refusals {
		refusals[i].Events = events[admin.RefusalCount{Observed: r.Observed, Reason: r.Reason}]
	}
	return admitted, refusals
}

// CountSuspect counts events with an outcome such as [Held].
func (m *Monitor) CountSuspect(outcome string, events int64) {
	m.suspects.WithLabelValues(outcome).Add(float64(events))
}

// ReportVerdict counts and logs a step up the ladder.
func (m *Monitor) ReportVerdict(v admin.Verdict) {
	m.verdicts.WithLabelValues(v.Rule, string(v.Step), modeOf(v.Observed)).Inc()
	m.Log.Warn("verdict", "reason", v.Rule, "step", v.Step, "mode", modeOf(v.Observed), "name", v.Name, "id", v.ID, "type", v.Type, "until", v.Until, "why", v.Why)
}

// Advise logs and remembers why a publisher's events are suspect.
func (m *Monitor) Advise(cred *identity.Credential, eventType, advice string) {
	m.advice.Add(cred.ID(), "on the type "+eventType+", "+advice)
	m.Log.Info("advice", "name", cred.Name(), "id", cred.Signer().ID, "type", eventType, "why", advice)
}

// Advice returns the latest on an identity, if it is still remembered.
func (m *Monitor) Advice(id identity.ID) string {
	advice, _ := m.advice.Peek(id)
	return advice
}

func modeOf(observed bool) string {
	if observed {
		return "observe"
	}
	return "enforce"
}

// Report counts, logs and remembers a refusal.
func (m *Monitor) Report(r admission.Report) {
	reason, mode, message := string(r.Refusal.Reason), modeOf(r.Observed), "refused"
	if r.Observed {
		message = "would refuse"
	}
	m.refusals.WithLabelValues(reason, mode).Inc()
	now := time.Now()
	m.recent.add(now, r)
	m.history.refused(now, reason, r.Observed, r.Events)
	attrs := append(make([]slog.Attr, 0, 7), slog.String("reason", reason), slog.String("address", r.Addr.String()))
	if r.Credential != nil {
		attrs = append(attrs, slog.String("name", r.Credential.Name()), slog.String("id", r.Credential.Signer().ID))
	}
	if r.Type != "" {
		attrs = append(attrs, slog.String("type", r.Type))
	}
	if r.Events > 0 {
		m.refusedEvents.WithLabelValues(reason, mode).Add(float64(r.Events))
		attrs = append(attrs, slog.Int("events", r.Events))
	}
	m.Log.LogAttrs(context.Background(), slog.LevelWarn, message, append(attrs, slog.String("why", r.Refusal.Message))...)
}
