package main

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/client"
)

const (
	// A count waits for others to join it: at first briefly, and longer while more keep coming.
	firstHeldWait, maxHeldWait = time.Second, 10 * time.Second
	// maxHeldReasons bounds the counts. The last stands for all further reasons too.
	maxHeldReasons = 16
)

// heldNotes tells the user how many events are held or withheld, in a few lines however many
// they are. The counts of its lines add up to the total. Call flush before the program exits.
type heldNotes struct {
	// once says that a reason gets one line while the program runs. What follows is told at the end.
	once bool

	mu     sync.Mutex
	counts []heldCount
	timer  *time.Timer // nil unless a line is due
	wait   time.Duration
	noted  time.Time
}

// A heldCount is the events of one reason that the user has yet to hear of.
type heldCount struct {
	why    string
	events int64
	told   bool // the reason has had a line
}

func (h *heldNotes) add(n int, why string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := slices.IndexFunc(h.counts, func(c heldCount) bool { return c.why == why })
	if i < 0 {
		if len(h.counts) < maxHeldReasons {
			h.counts = append(h.counts, heldCount{why: why})
		}
		i = len(h.counts) - 1
	}
	h.counts[i].events += int64(n)
	if h.timer != nil || h.once && h.counts[i].told {
		return
	}
	if time.Since(h.noted) > maxHeldWait {
		h.wait = 0
	}
	h.wait = min(cmp.Or(2*h.wait, firstHeldWait), maxHeldWait)
	h.timer = time.AfterFunc(h.wait, func() { h.print(false) })
}

// addGap takes a gap that counts withheld events, and reports whether err is one.
func (h *heldNotes) addGap(err error) bool {
	gap, ok := errors.AsType[*client.Gap](err)
	if !ok || gap.Events == 0 || !errors.Is(gap, client.ErrHeld) {
		return false
	}
	cause, _ := errors.AsType[*client.Refusal](gap.Cause)
	h.add(gap.Events, cause.Message)
	return true
}

func (h *heldNotes) flush() { h.print(true) }

func (h *heldNotes) print(last bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.timer != nil {
		h.timer.Stop()
	}
	h.timer, h.noted = nil, time.Now()
	var more int64
	for i := range h.counts {
		switch c := &h.counts[i]; {
		case c.events == 0:
		case !h.once || !c.told:
			note("held: %s: %s", events(c.events), c.why)
			c.events, c.told = 0, true
		case last:
			more, c.events = more+c.events, 0
		}
	}
	if more > 0 {
		note("held: %s, as above", plural(more, "more event", "more events"))
	}
}
