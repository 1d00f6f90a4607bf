package monitor

import "github.com/prometheus/client_golang/prometheus"

// Gauge adds a figure that is read at each scrape.
func (m *Monitor) Gauge(name, help string, read func() float64) {
	m.gauges.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, read))
}

// Gauges adds one for each value of a label, which must come from a small set.
func (m *Monitor) Gauges(name, help, label string, read func() map[string]float64) {
	desc := prometheus.NewDesc(name, help, []string{label}, nil)
	m.gauges.MustRegister(prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) {
		for value, n := range read() {
			metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, n, value)
		}
	}))
}

// GaugeTable is [Monitor.Gauges] with several labels. Figures that read adds under the same values are summed.
func (m *Monitor) GaugeTable(name, help string, labels []string, read func(add func(n float64, values ...string))) {
	m.gauges.MustRegister(prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) {
		table := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
		read(func(n float64, values ...string) { table.WithLabelValues(values...).Add(n) })
		table.Collect(metrics)
	}))
}

// Counter adds a total that is read at each scrape.
func (m *Monitor) Counter(name, help string, read func() int64) {
	m.gauges.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(read()) }))
}
