package text

import (
	"math"
	"time"
)

const (
	// A sponsor's unfamiliar text enters freeCells at once, and twice as many after each doubling.
	freeCells = 3
	doubling  = 10 * time.Minute
	maxOpened = 64
)

// A pace is one sponsor's slow start. It quickens with the cells that have been entered, in
// which subscribers could report the text, and never with time alone.
type pace struct {
	entered int
	latest  time.Time // when the last cell opened, had each been asked for as early as it could
	opened  generations[time.Time]
}

// due returns when text may enter a cell.
func (p *pace) due(now time.Time, cell uint32) time.Time {
	if due, ok := p.opened.get(uint64(cell)); ok {
		return due
	}
	p.entered++
	if p.entered <= freeCells {
		p.latest = now
	} else {
		// A quiet sponsor saves up no more than one doubling.
		if saved := now.Add(-doubling); p.latest.Before(saved) {
			p.latest = saved
		}
		p.latest = p.latest.Add(time.Duration(float64(doubling) * math.Log2(float64(p.entered)/float64(p.entered-1))))
	}
	p.opened.size = maxOpened
	p.opened.put(uint64(cell), p.latest)
	return p.latest
}
