package floodwatch

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

const (
	minEvents     = 1000
	minPublishers = 3

	maxPeriods = 16
	// A period lasts a quarter of the sample's age, within these bounds, and until
	// it has seen periodEvents. So a young sample has several and an old one is long.
	shortestPeriod = 10 * time.Second
	longestPeriod  = 2 * time.Hour
	periodEvents   = 64

	// Publishers past ownCells in one period share a few cells.
	ownCells    = 128
	sharedCells = 16

	// An event costs its size, and at least minCost.
	openBudget   = 1 << 20
	closedBudget = 128 << 10
	minCost      = 512
)

// A sample of one type is divided by period and by publisher, so that neither a
// burst nor a loud publisher can push the rest out.
type sample struct {
	born time.Time

	mu       sync.Mutex
	chance   *rand.Rand
	periods  []*period // oldest first
	seen     int
	reported int // seen, when observe last reported a change
}

type period struct {
	ends        time.Time
	chance      *rand.Rand // its sample's
	salt        uint64     // for choosing a shared cell
	cells       []*cell    // in order of arrival, so that the same traffic gives the same sample
	byPublisher map[string]*cell
	seen        int
	cost        int
}

// A cell is a uniform sample of one publisher's events in one period.
type cell struct {
	publisher string
	points    []point
	seen      int
	cost      int
}

type point struct {
	eventType string
	event     event.Event
	by        *filter.Signer
}

func (p *point) cost() int { return max(minCost, len(p.event.Bytes())) }

// observe reports whether shares may have changed much since it last said so.
func (s *sample) observe(now time.Time, eventType string, by *filter.Signer, events []event.Event) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed = s.turn(now)
	open := s.periods[len(s.periods)-1]
	c := open.cell(by.ID)
	changed = changed || c.seen == 0 && len(open.cells) <= minPublishers
	open.offer(c, eventType, by, events)
	s.seen += len(events)
	if s.seen < minEvents || !changed && s.seen < s.reported+s.reported/4 {
		return false
	}
	s.reported = s.seen
	return true
}

// turn opens a new period if one is due.
func (s *sample) turn(now time.Time) bool {
	if n := len(s.periods); n > 0 {
		last := s.periods[n-1]
		if now.Before(last.ends) || last.seen < periodEvents {
			return false
		}
		last.trim(closedBudget)
		if n == maxPeriods {
			s.periods = append(s.periods[:0], s.periods[1:]...)
		}
	}
	length := max(shortestPeriod, min(now.Sub(s.born)/4, longestPeriod))
	s.periods = append(s.periods, &period{ends: now.Add(length), chance: s.chance, salt: s.chance.Uint64(), byPublisher: map[string]*cell{}})
	return true
}

func (p *period) cell(publisher string) *cell {
	if p.byPublisher[publisher] == nil && len(p.cells) >= ownCells {
		publisher = strconv.Itoa(int(source(p.salt, publisher).Uint64() % sharedCells))
	}
	c := p.byPublisher[publisher]
	if c == nil {
		c = &cell{publisher: publisher}
		p.byPublisher[publisher], p.cells = c, append(p.cells, c)
	}
	return c
}

// source returns random numbers that depend only on a seed and a name.
func source(seed uint64, name string) *rand.PCG {
	return rand.NewPCG(seed, xxhash.Sum64String(name))
}

// offer is reservoir sampling, with a reservoir that grows until it is first trimmed.
func (p *period) offer(c *cell, eventType string, by *filter.Signer, events []event.Event) {
	p.seen += len(events)
	for _, e := range events {
		c.seen++
		if len(c.points) < c.seen-1 {
			slot := p.chance.IntN(c.seen)
			if slot >= len(c.points) {
				continue
			}
			p.drop(c, slot)
		}
		signer := *by // a copy, lest the sample keep the whole credential alive
		kept := point{eventType, detach(e), &signer}
		c.points = append(c.points, kept)
		c.cost += kept.cost()
		p.cost += kept.cost()
		p.trim(openBudget)
	}
}

// trim drops random events from the largest cells.
func (p *period) trim(budget int) {
	for p.cost > budget {
		var largest *cell
		for _, c := range p.cells {
			if largest == nil || c.cost > largest.cost {
				largest = c
			}
		}
		p.drop(largest, p.chance.IntN(len(largest.points)))
	}
}

func (p *period) drop(c *cell, i int) {
	c.cost -= c.points[i].cost()
	p.cost -= c.points[i].cost()
	last := len(c.points) - 1
	c.points[i], c.points[last] = c.points[last], point{}
	c.points = c.points[:last]
}

// detach copies an event's attributes out of its packet.
func detach(e event.Event) event.Event {
	copied, _ := e.WithPayload(nil) // no larger than e, so it cannot fail
	return copied
}
