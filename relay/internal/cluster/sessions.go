package cluster

import (
	"slices"
	"time"
)

// Name returns that of this process, which is new at each start, or "" if the relay can have no others.
func (p *Process) Name() string {
	if p.sender == nil {
		return ""
	}
	return p.sender.bus.Name()
}

// Has reports whether another process of that name is running.
func (p *Process) Has(name string) bool {
	return slices.ContainsFunc(p.members.Load().others, func(m member) bool { return m.name == name })
}

// ShareTakeover tells the other processes that a client has connected here to an MQTT session.
func (p *Process) ShareTakeover(key []byte, at time.Time) {
	if p.sender != nil {
		p.sender.send(&message{Takeover: at.UnixNano()}, key)
	}
}
