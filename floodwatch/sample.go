package floodwatch

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

const (
	// minPublishers is how many it takes for none to have half of a sample's weight.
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
	born   time.Time
	series uint64
	seen   atomic.Int64 // changes only under mu
	merges atomic.Int64 // the same, for digests
	latest atomic.Pointer[snapshot]

	mu        sync.Mutex
	chance    *rand.Rand
	periods   []*period     // oldest first; only the last one changes
	remote    []*remotePart // oldest first
	reported  int64         // seen, when observe last reported a change
	kept      uint64        // points so far
	slots     int
	freeSlots []int
}

func newSample(now time.Time, chance rand.Source) *sample {
	return &sample{born: now, series: rand.Uint64(), chance: rand.New(chance)}
}

type period struct {
	ends        time.Time
	salt        uint64  // for choosing a shared cell
	cells       []*cell // in order of arrival, so that the same traffic gives the same sample
	byPublisher map[string]*cell
	seen        int
	cost        int
}

// A cell is a uniform sample of one publisher's events in one period.
type cell struct {
	publisher string
	points    []*point
	seen      int
	cost      int
}

// A point is an event in a sample. It never changes.
type point struct {
	eventType string // empty for a declared value
	event     event.Event
	by        filter.Signer // a copy, lest the sample keep the whole credential alive
	serial    uint64        // higher than that of every earlier point
	slot      int           // a small number that no other point has while this one is kept
}

func (p *point) cost() int { return max(minCost, len(p.event.Bytes())) }

// observe reports whether shares may have changed much since it last said so.
func (s *sample) observe(now time.Time, eventType string, by *filter.Signer, events []event.Event) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed = s.openPeriod(now)
	open := s.periods[len(s.periods)-1]
	c := open.cell(by.ID)
	changed = changed || c.seen == 0 && len(open.cells) <= minPublishers
	s.offer(open, c, eventType, by, events)
	seen := s.seen.Add(int64(len(events)))
	changed = changed || s.reported < CondemnEvents && seen >= CondemnEvents || s.reported < matureEvents && seen >= matureEvents
	if seen < clearEvents || !changed && seen < s.reported+s.reported/4 {
		return false
	}
	s.reported = seen
	return true
}

// openPeriod opens a new period if one is due.
func (s *sample) openPeriod(now time.Time) bool {
	if n := len(s.periods); n > 0 {
		last := s.periods[n-1]
		if now.Before(last.ends) || last.seen < periodEvents {
			return false
		}
		s.trim(last, closedBudget)
		if n == maxPeriods {
			for _, c := range s.periods[0].cells {
				for _, p := range c.points {
					s.freeSlots = append(s.freeSlots, p.slot)
				}
			}
			s.periods = slices.Delete(s.periods, 0, 1)
		}
	}
	s.dropRemote(func(r *remotePart) bool { return now.Sub(r.came) > digestLife })
	length := max(shortestPeriod, min(now.Sub(s.born)/4, longestPeriod))
	s.periods = append(s.periods, &period{ends: now.Add(length), salt: s.chance.Uint64(), byPublisher: map[string]*cell{}})
	return true
}

func (p *period) cell(publisher string) *cell {
	if p.byPublisher[publisher] == nil && len(p.cells) >= ownCells {
		publisher = strconv.Itoa(int(seeded(p.salt, publisher).Uint64() % sharedCells))
	}
	c := p.byPublisher[publisher]
	if c == nil {
		c = &cell{publisher: publisher}
		p.byPublisher[publisher], p.cells = c, append(p.cells, c)
	}
	return c
}

// seeded returns random numbers that depend only on a seed and a name.
func seeded(seed uint64, name string) *rand.PCG {
	return rand.NewPCG(seed, xxhash.Sum64String(name))
}

// offer is reservoir sampling, with a reservoir that grows until it is first trimmed.
func (s *sample) offer(p *period, c *cell, eventType string, by *filter.Signer, events []event.Event) {
	p.seen += len(events)
	for _, e := range events {
		c.seen++
		if len(c.points) < c.seen-1 {
			place := s.chance.IntN(c.seen)
			if place >= len(c.points) {
				continue
			}
			s.drop(p, c, place)
		}
		s.kept++
		kept := &point{eventType, detach(e), *by, s.kept, s.takeSlot()}
		c.points = append(c.points, kept)
		c.cost += kept.cost()
		p.cost += kept.cost()
		s.trim(p, openBudget)
	}
}

// trim drops random events from the largest cells.
func (s *sample) trim(p *period, budget int) {
	for p.cost > budget {
		var largest *cell
		for _, c := range p.cells {
			if largest == nil || c.cost > largest.cost {
				largest = c
			}
		}
		s.drop(p, largest, s.chance.IntN(len(largest.points)))
	}
}

func (s *sample) takeSlot() (slot int) {
	if last := len(s.freeSlots) - 1; last >= 0 {
		slot, s.freeSlots = s.freeSlots[last], s.freeSlots[:last]
		return slot
	}
	s.slots++
	return s.slots - 1
}

func (s *sample) drop(p *period, c *cell, i int) {
	s.freeSlots = append(s.freeSlots, c.points[i].slot)
	c.cost -= c.points[i].cost()
	p.cost -= c.points[i].cost()
	last := len(c.points) - 1
	c.points[i], c.points[last] = c.points[last], nil
	c.points = c.points[:last]
}

// detach copies an event's attributes out of its packet.
func detach(e event.Event) event.Event {
	copied, _ := e.WithPayload(nil) // no larger than e, so it cannot fail
	return copied
}
