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

// due returns when text may enter a cell that counts as several.
func (p *pace) due(now time.Time, cell uint32, width int) time.Time {
	if due, ok := p.opened.get(uint64(cell)); ok {
		return due
	}
	p.enter(now, width, freeCells)
	p.opened.size = maxOpened
	p.opened.put(uint64(cell), p.latest)
	return p.latest
}

func (p *pace) enter(now time.Time, more, free int) {
	before := max(p.entered, free)
	p.entered += more
	// A quiet sponsor saves up no more than one doubling.
	if saved := now.Add(-doubling); p.entered <= free || p.latest.IsZero() {
		p.latest = now
	} else if p.latest.Before(saved) {
		p.latest = saved
	}
	p.latest = p.latest.Add(time.Duration(float64(doubling) * max(0, math.Log2(float64(p.entered)/float64(before)))))
}

// A tagPace is a sponsor's slow start for the tags of its long lists. Tags that share a bit count
// as one, so it ends within an hour.
type tagPace struct {
	pace
	used [128]uint64
}

// PaceTags returns when a sponsor may send a long list, given the hashes of its tags. It has free different tags at once.
func (w *Watcher) PaceTags(now time.Time, sponsor uint64, hashes []uint64, free int) time.Time {
	s := w.sponsorOf(now, sponsor)
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.tags == nil {
		s.tags = new(tagPace)
	}
	added := 0
	for _, h := range hashes {
		place := h * 0x9e3779b97f4a7c15 >> 51 // 13 bits that depend on all
		if bits, bit := &s.tags.used[place/64], uint64(1)<<(place%64); *bits&bit == 0 {
			*bits, added = *bits|bit, added+1
		}
	}
	s.tags.enter(now, added, free)
	return s.tags.latest
}
