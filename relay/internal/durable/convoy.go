package durable

import (
	"context"
	"math"
	"math/bits"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

// After a restart, thousands of MQTT sessions are behind in one log, and each wants next to nothing of it.
// So those that are about as far behind catch up together, with a head of their own.

// maxAlone is how many readers may be catching up by themselves, before a session joins a convoy.
const maxAlone = 4

// A convoy reads a log from its earliest reader's place to the end, and then gives its readers to
// the log's head. One that has no room leaves, as it would a head.
type convoy struct {
	*head
	leader  *head
	waiting map[*reader]bool // for the next passage, since this one is past their place
}

type convoyKey struct {
	log source
	// class rises each time that the lag is four times as long, so that no reader waits for one far behind it.
	class int
}

// joinConvoy reports false if a new reader is to go by itself.
func (ls *logSet) joinConvoy(r *reader) bool {
	s := ls.service
	if !ls.claim.Options.MQTT || r.until != endless || r.costly || !r.behind() || s.alone.Load() < maxAlone {
		return false
	}
	lag := time.Duration(r.lastStamp() - max(0, r.after()))
	h, release := s.convoys.use(convoyKey{r.source, bits.Len64(uint64(lag/time.Second)) / 2}, func() (*head, func(context.Context)) {
		c := &convoy{s.newHead(r.source), r.head, map[*reader]bool{}}
		return c.head, c.run
	})
	h.change(r, true)
	ls.releases = append(ls.releases, func() {
		h.change(r, false)
		release()
	})
	return true
}

func (c *convoy) run(ctx context.Context) {
	log := c.source.open(false)
	for ctx.Err() == nil {
		c.board()
		switch {
		case len(c.readers) == 0:
			log = c.source.open(false) // which frees what it has read ahead
			select {
			case <-c.wake:
			case <-ctx.Done():
			}
		case c.at < c.source.End().Stamp:
			c.read(ctx, log)
		default:
			c.arrive(ctx, log)
		}
	}
}

func (c *convoy) board() {
	for r, join := range c.takeChanges() {
		switch {
		case !join:
			delete(c.waiting, r)
			c.remove(r)
		case len(c.readers) > 0 && r.after() >= c.at:
			c.add(r)
		default:
			c.waiting[r] = true
		}
	}
	if len(c.readers) > 0 || len(c.waiting) == 0 {
		return
	}
	c.at = math.MaxInt64
	for r := range c.waiting {
		c.at = min(c.at, r.after())
		c.add(r)
	}
	c.waiting = map[*reader]bool{}
}

// arrive stops the leader meanwhile. On a busy log that would else be ahead again before all had joined it.
func (c *convoy) arrive(ctx context.Context, log scanner) {
	h := c.leader
	h.moving.Lock()
	defer h.moving.Unlock()
	if len(h.readers) == 0 {
		h.at = c.at
	}
	for c.at < h.at && len(c.readers) > 0 && ctx.Err() == nil {
		c.read(ctx, log)
	}
	for r := range c.readers {
		c.remove(r)
		r.locked(func() { // all have ended if ctx has
			r.moveTo(c.at, wire.WholeBatch)
			r.reachGoal()
			h.add(r)
		})
	}
	c.readers = map[*reader]bool{} // a map keeps its largest size
	async.Wake(h.wake)
}
