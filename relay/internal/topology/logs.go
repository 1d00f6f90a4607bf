package topology

import (
	"maps"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/policies"
)

// maxLogText bounds the logs in one link state, as JSON. That is about 1,000 with short names.
const maxLogText, logOverhead = 64 << 10, 48

// Logs say of which types a relay may have stored events, or know of events that were not stored.
type Logs struct {
	// Store is another number once the relay has lost its store.
	Store int64 `json:"store,string"`
	Types []Log `json:"types,omitempty"` // in the order of their names, so a parent comes before its subtypes
}

// A Log is about a type and those below it.
type Log struct {
	Type     string `json:"type"`
	Empty    bool   `json:"empty,omitzero"`    // there is nothing to ask for yet
	Retained bool   `json:"retained,omitzero"` // new events are stored
}

func compareLogs(a, b Log) int { return strings.Compare(a.Type, b.Type) }

func textOf(logs []Log) (size int) {
	for _, l := range logs {
		size += len(l.Type) + logOverhead
	}
	return size
}

func (l Logs) sound() bool {
	return textOf(l.Types) <= maxLogText && slices.IsSortedFunc(l.Types, compareLogs) &&
		!slices.ContainsFunc(l.Types, func(l Log) bool {
			_, eventType := policies.CutLog(l.Type)
			forAll := l.Type == event.AnyType || l.Type == policies.QoSLog || l.Type == policies.RetainedLog
			return !forAll && event.CheckType(eventType) != nil
		})
}

// CoverLogs returns the logs in order, and each name once. If they do not fit a link state, it
// gives their families in their place, or else [event.AnyType], so that none is left out.
func CoverLogs(logs []Log) []Log {
	logs = joinLogs(logs, func(name string) string { return name })
	if textOf(logs) > maxLogText {
		logs = joinLogs(logs, event.Family)
	}
	if textOf(logs) > maxLogText {
		logs = joinLogs(logs, func(string) string { return event.AnyType })
	}
	return logs
}

func joinLogs(logs []Log, under func(string) string) []Log {
	joined := map[string]Log{}
	for _, l := range logs {
		name := under(l.Type)
		old, had := joined[name]
		joined[name] = Log{name, l.Empty && (old.Empty || !had), old.Retained || l.Retained && l.Type == name}
	}
	return slices.SortedFunc(maps.Values(joined), compareLogs)
}
