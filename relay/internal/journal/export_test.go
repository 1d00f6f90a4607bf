package journal

import "github.com/weir-relay/weir/internal/wire"

const MaxFinished = maxFinished

var LogName = logName

// AppendEntry is [Journal.Append] without a gate.
func (j *Journal) AppendEntry(eventType string, e Entry, done func(*wire.Refusal)) {
	j.queue(job{j.logs.Load().byType[eventType], e, done})
	j.wakeWriter()
}
