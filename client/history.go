package client

import (
	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// A history is the events that a subscription has taken, by which it drops a release of one. It
// lasts for one run; what earlier runs had of a log, the relay tells from their cursor.
type history struct {
	// held has the held and released events apart, so that other traffic does not push them out.
	held eventset.Set
	// passed has the others. After a crash or a failover, one event can both pass and be held.
	passed eventset.Set
}

func newHistory() history {
	return history{held: eventset.Set{Limit: 16 << 20}, passed: eventset.Set{Limit: 1 << 20}}
}

// open returns the stream of a verified packet in both sets. Its events are to be added to the first.
func (h *history) open(p *pla.Header, mark wire.Mark) (own, other *eventset.Stream) {
	if mark.Held() || mark.Released() {
		return h.held.Open(p), h.passed.Find(p)
	}
	return h.passed.Open(p), h.held.Find(p)
}
