package groups

import (
	"slices"

	"github.com/weir-relay/weir/internal/wire"
)

// maxGaps bounds those that wait for a member. Further ones join an earlier one.
const maxGaps = 16

// addGap tells every worker, and keeps the gap until one has seen it.
func (g *group) addGap(cause *wire.Refusal, events int) {
	g.change()
	g.lastGap++
	gap := wire.GroupGap{Number: g.lastGap, Events: events, Cause: *cause}
	for w := range g.workers {
		told := gap
		g.toldGap = gap.Number
		w.tell(&wire.News{Gap: &told})
	}
	i := slices.IndexFunc(g.gaps, func(old wire.GroupGap) bool {
		return old.Cause == gap.Cause && (old.Number > g.toldGap || len(g.gaps) >= maxGaps)
	})
	if i < 0 && len(g.gaps) >= maxGaps {
		i, gap.Events = len(g.gaps)-1, 0
		if cause.Reason == wire.Held { // which must not stand for a loss
			gap.Cause = g.gaps[i].Cause
		}
	}
	if i >= 0 {
		if gap.Events > 0 && g.gaps[i].Events > 0 {
			gap.Events += g.gaps[i].Events
		} else {
			gap.Events = 0
		}
		g.gaps = slices.Delete(g.gaps, i, i+1)
	}
	g.gaps = append(g.gaps, gap)
}
