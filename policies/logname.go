package policies

import "github.com/weir-relay/weir/event"

// A LogKind starts the name of a log, and an event type ends it. No type starts with one. Users never see such names.
type LogKind string

// The kinds of log.
const (
	OfEvents   LogKind = ""
	OfValues   LogKind = "="
	OfQoS      LogKind = "+" // MQTT messages of QoS 1 and 2, whose type is not retained
	OfRetained LogKind = "^" // MQTT's retained messages, whose type has no key
)

// A relay has one log of each of MQTT's kinds, for all types. With another type, the name is that of a part.
const (
	QoSLog      = string(OfQoS) + event.AnyType
	RetainedLog = string(OfRetained) + event.AnyType
)

// Log returns the name of a type's log of that kind.
func (k LogKind) Log(eventType string) string { return string(k) + eventType }

// HasValues reports whether such a log is for current values.
func (k LogKind) HasValues() bool { return k == OfValues || k == OfRetained }

// IsMQTT reports whether such a log takes what MQTT streams ask to have stored.
func (k LogKind) IsMQTT() bool { return k == OfQoS || k == OfRetained }

// CutLog takes the name of a log apart.
func CutLog(name string) (_ LogKind, eventType string) {
	if k := LogKind(name[:min(1, len(name))]); k == OfValues || k.IsMQTT() {
		return k, name[1:]
	}
	return OfEvents, name
}

// ValuesLog returns the name of the log of a type's current values, and of its rule.
func ValuesLog(eventType string) string { return OfValues.Log(eventType) }

// CutValuesLog returns the type that a rule is about, and whether it is one of current values.
func CutValuesLog(name string) (eventType string, isValues bool) {
	if kind, eventType := CutLog(name); kind == OfValues {
		return eventType, true
	}
	return name, false
}

// DescribeLog returns the name of a log as users may see it.
func DescribeLog(name string) string {
	switch kind, eventType := CutLog(name); kind {
	case OfValues:
		return eventType + " (current values)"
	case OfQoS:
		return "MQTT (QoS 1 and 2)"
	case OfRetained:
		return "MQTT (retained messages)"
	default:
		return name
	}
}
