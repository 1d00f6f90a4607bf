package admission

import (
	"math"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/ratelimit"
)

// Usage returns the state of an identity's own budget. It is zero if the gate keeps none.
func (g *Gate) Usage(now time.Time, id identity.ID) admin.Usage {
	rules := g.Policy().RateLimit.Identity
	g.roster.mu.Lock()
	defer g.roster.mu.Unlock()
	p := g.roster.parties[id]
	if p == nil {
		return admin.Usage{}
	}
	limit := narrowest(p.allowance, rules)
	if p.admin {
		limit = ratelimit.Limit{Events: p.allowance.Events, Burst: p.allowance.Burst, Bytes: p.allowance.Bytes, ByteBurst: p.allowance.ByteBurst}
	}
	events, bytes := ratelimit.Budget{&p.bucket}.Available(now)
	return admin.Usage{
		Connections: p.connections, Limited: limit.Events > 0 || limit.Bytes > 0, Rate: limit.Events,
		Spent: max(spent(events, limit.Events, limit.Burst), spent(bytes, limit.Bytes, limit.ByteBurst)),
	}
}

func spent(left int, rate float64, burst int) float64 {
	if rate == 0 {
		return 0
	}
	whole := float64(burst)
	if burst == 0 {
		whole = math.Ceil(rate)
	}
	return max(0, 1-float64(left)/min(whole, math.MaxInt32))
}

// Compare returns the events that floodwatch last judged a publisher by, and honest ones.
func (g *Gate) Compare(eventType string, id identity.ID) (own, usual []event.Event) {
	rules, _, _ := g.rulesFor(g.Policy(), eventType)
	return g.detector.Compare(eventType, rules.Schema, id.String())
}
