package admission

import (
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

// ChooseLogs sets b.Log and b.Values by the packet's type and stream, or says why they are not known yet.
func (b *Burst) ChooseLogs(r Retention) (unknown *wire.Refusal) {
	b.Log, unknown = r.LogOf(b.Type)
	b.Values = r.ValuesOf(b.Type).Type
	mqtt, _ := b.Stream.MQTT()
	switch {
	case b.Kind == pla.KindDeletion:
		b.Log = ""
	case b.Log == "" && mqtt.QoS > 0:
		b.Log = policies.QoSLog
	}
	switch {
	case b.Kind == pla.KindEvents && mqtt.Clear:
		b.Values = ""
	case mqtt.Retain && r.KeyOf(b.Type).Type == "":
		b.Values = policies.RetainedLog
	}
	return unknown
}

// OpenLogs makes those of MQTT's logs that b is the first to need, or says why b cannot be stored.
func (b *Burst) OpenLogs(r Retention) *wire.Refusal {
	for _, name := range [...]string{b.Log, b.Values} {
		if name != policies.QoSLog && name != policies.RetainedLog {
			continue
		}
		if refusal := r.Open(name); refusal != nil {
			return refusal
		}
	}
	return nil
}

// InOwnLog reports whether the events go to a log that durable subscribers of their type read.
func (b *Burst) InOwnLog() bool { return b.Log != "" && b.Log != policies.QoSLog }
