package outbox

import (
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// withheldSize is more than the gap for withheld events takes.
const withheldSize = 512

// A withheldKey names the events of one mark that one subscription does not take.
type withheldKey struct {
	subject pla.StreamID
	mark    wire.Mark
}

// Withhold queues a gap for events that a subscription does not take, or adds them to one that is
// still queued. The gap may wait for company, up to wire.AckDelay. So a spammer can neither fill
// the queue nor cause a write for each event.
func (o *Outbox) Withhold(subject pla.StreamID, mark wire.Mark, events int) {
	key, it := withheldKey{subject, mark}, item{subject: subject, mark: mark}
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.finishing:
	case o.withheld[key] > 0:
		o.withheld[key] += events
	case !o.fits(&it):
		o.lost[subject] += events
	default:
		if o.withheld == nil {
			o.withheld = map[withheldKey]int{}
		}
		o.withheld[key] = events
		if o.size == 0 && len(o.control) == 0 { // else a write is coming
			o.writeSoon()
		}
		o.enqueue(it)
	}
}

// counts reports whether an item stands for a gap whose count is in [Outbox.withheld].
func (it *item) counts() bool { return it.mark != 0 && it.buffer == nil }

// closeCount gives such an item its frame, once it has left the queue. It needs o.mu.
func (o *Outbox) closeCount(it *item) {
	key := withheldKey{it.subject, it.mark}
	it.bytes = o.output.Gap(&wire.Gap{Subject: it.subject, Events: o.withheld[key], Cause: *wire.Withheld(it.mark)})
	delete(o.withheld, key)
}
