package client

import "github.com/weir-relay/weir/internal/wire"

// maxLogRanges bounds the logs that one stream is remembered in.
const maxLogRanges = 16

// logRanges are the sequence numbers of one stream that have come from each log. A publisher
// that fails over leaves its stream in two, and the later part may be read first.
type logRanges []logRange

type logRange struct {
	log      wire.LogID
	from, to uint64
}

// take reports whether an event is new.
func (all *logRanges) take(log wire.LogID, seq uint64) bool {
	var own *logRange
	fresh := true
	for i := range *all {
		if s := &(*all)[i]; s.log == log {
			own, fresh = s, fresh && seq >= s.to
		} else if s.from <= seq && seq < s.to {
			fresh = false
		}
	}
	if own != nil {
		own.to = max(own.to, seq+1)
	} else if len(*all) < maxLogRanges {
		*all = append(*all, logRange{log, seq, seq + 1})
	}
	return fresh
}
