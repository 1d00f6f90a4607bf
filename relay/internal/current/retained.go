package current

import (
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/filter/region"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

// MQTT's retained messages of all the types that have no key share one table. Its keys are
// the type and then the topic, so that a reader of one type passes over the others.

// RetainedKey is the attributes by which retained messages replace each other.
var RetainedKey = retainedRule.KeyPaths()

var retainedRule = policies.MQTT{}.Logs()[policies.RetainedLog]

// Retained returns the table of retained messages, which is made at the first call.
func (ts *Tables) Retained() *Table {
	if t := ts.inForce().byType[event.AnyType]; t != nil {
		return t
	}
	ts.hasRetained.Store(true)
	return ts.replace(nil).byType[event.AnyType]
}

// Of returns the table that a log, or a part of one, has values for. It returns nil if there is none.
func (ts *Tables) Of(log string) *Table {
	kind, eventType := policies.CutLog(log)
	if kind == policies.OfRetained {
		return ts.Retained()
	}
	return ts.For(eventType)
}

// Kind returns that of the table's logs.
func (t *Table) Kind() policies.LogKind {
	if t.Type == event.AnyType {
		return policies.OfRetained
	}
	return policies.OfValues
}

// reads reports whether a log can have values for the table.
func (t *Table) reads(log string) bool {
	kind, eventType := policies.CutLog(log)
	return kind == t.Kind() && event.Related(t.Type, eventType)
}

// takes keeps another relay from passing off an event as a value, against what its publisher has signed.
func (x *index) takes(h *pla.Header) bool {
	mqtt, _ := h.Stream.MQTT()
	return (mqtt.Retain || !x.typed) && (!mqtt.Clear || h.Kind == pla.KindDeletion)
}

// appendType starts a key.
func (x *index) appendType(dst []byte, eventType string) []byte {
	if !x.typed {
		return dst
	}
	return append(append(append(dst, byte(region.Text)), eventType...), textEnd...)
}

// rangeOf returns where the keys can lie of those events of a type that a filter matches.
func (x *index) rangeOf(eventType string, f *filter.Filter) keyRange {
	keys := rangeOf(f, x.paths)
	if !x.typed {
		return keys
	}
	return append(keyRange{x.spansOf(eventType)}, keys...)
}

func (x *index) spansOf(eventType string) []span {
	if eventType == event.AnyType {
		return []span{{"", above}}
	}
	text := func(s string) string { return string(x.appendType(nil, s)) }
	return []span{{text(eventType), text(eventType) + above}, {text(eventType + "."), text(eventType + "/")}} // a slash comes just after a dot
}

// Has reports whether the table of retained messages has any of a type, or remembers that one was cleared.
func (t *Table) Has(eventType string) (found bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	x := t.indexOf(eventType)
	for _, s := range x.spansOf(eventType) {
		x.items.Ascend(item{key: s.lo}, func(it item) bool {
			found = found || it.key < s.hi
			return false
		})
	}
	return found
}
