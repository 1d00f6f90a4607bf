package journal

import (
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/cluster"
)

const MaxFinished = maxFinished

var LogName = logName

// AppendEntry is [Journal.Append] without a gate.
func (j *Journal) AppendEntry(logType string, e Entry, done func(*wire.Refusal)) {
	var p pla.Packet
	_ = p.Parse(e.Packet)
	j.queue(job{j.logs.Load().byType[logType], p.Type, e, done})
	j.wakeWriter()
}

// Position is as a notice names the log's end.
func (l *Log) Position() cluster.LogEnd { return l.End().position() }
