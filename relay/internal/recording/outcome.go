package recording

import (
	"cmp"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
)

// An Outcome is how one identity fared. relay.Outcome describes the fields.
type Outcome struct {
	Publisher string
	Events    int
	Accepted  int
	Refused   map[string]int
	FlaggedAt *int

	Marked, Held, Delayed int

	ID               identity.ID
	Verdict, Step    string
	Advice           string
	Slowed           int
	Observed         map[string]int
	RefusedRequests  map[string]int
	ObservedRequests map[string]int
	Why              map[string]string
}

// A client is an identity in a replay.
type client struct {
	Outcome
	clock time.Time // when it can next send, which is past the replay's time while it is slowed
}

// suspect keeps the first finding of a sweep, made at the client's nth event, and the first other suspicion.
func (p *client) suspect(sweep bool, why string, nth int) {
	if !sweep {
		p.Advice = cmp.Or(p.Advice, why)
	} else if p.FlaggedAt == nil {
		p.FlaggedAt, p.Verdict = new(nth), cmp.Or(p.Verdict, why)
	}
}

func (p *client) refuse(r *wire.Refusal, events int) { p.count(&p.Refused, r, events) }

func (p *client) count(counts *map[string]int, r *wire.Refusal, n int) {
	if n == 0 {
		return
	}
	if *counts == nil {
		*counts = map[string]int{}
	}
	if p.Why == nil {
		p.Why = map[string]string{}
	}
	reason := string(r.Reason)
	(*counts)[reason] += n
	if p.Why[reason] == "" {
		p.Why[reason] = r.Message
	}
}

// inherit takes over the requests of a connection that had not yet shown who it is.
func (p *client) inherit(unidentified *client) {
	for reason, why := range unidentified.Why {
		r := &wire.Refusal{Reason: wire.Reason(reason), Message: why}
		p.count(&p.RefusedRequests, r, unidentified.RefusedRequests[reason])
		p.count(&p.ObservedRequests, r, unidentified.ObservedRequests[reason])
	}
}

// countAck counts the events that an ack decides, of a packet that began at first.
func (p *client) countAck(first uint64, ack *wire.Ack) {
	p.Accepted += int(ack.Next - first)
	for _, x := range ack.Refused {
		p.Accepted -= int(x.Count)
		p.refuse(x.Refusal, int(x.Count))
	}
}
