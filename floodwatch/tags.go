package floodwatch

import (
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/floodwatch/tags"
	"github.com/weir-relay/weir/floodwatch/text"
	"github.com/weir-relay/weir/internal/wire"
)

// TagCost returns how many more events an event counts as, at maxTags to each, and whether it may have enough tags to be judged for them.
func TagCost(e event.Event, maxTags int) (cost int, long bool) {
	if maxTags == 0 || tags.AtMost(e) <= min(maxTags, text.LongList) {
		return 0, false
	}
	return max(0, tags.Count(e, maxTags, false)-1) / maxTags, true
}

// judgeTags finds the events that are a sweep by themselves, and paces long lists. It needs no model, and reads every event.
func (d *Detector) judgeTags(h *batchCheck) {
	if h.Trusted || h.ShortLists || h.MaxTags == 0 {
		return
	}
	held, few := d.heldUnlessVeteran(h), h.MaxTags
	if held != 0 {
		few = min(few, text.LongList)
	}
	for i, e := range h.Events {
		if tags.AtMost(e) <= few {
			continue
		}
		switch s := tags.Of(e, h.model.isListOfIDs); {
		case len(s.Hashes) > h.MaxTags:
			why := fmt.Sprintf("it put %d different tags in one event, %d of them in %.40q, and floodwatch.max_tags is %d", len(s.Hashes), s.Most, s.Array, h.MaxTags)
			h.note(i, Finding{Mark: wire.MarkSweep | held, Why: why, Sweep: true})
		case len(s.Hashes) > few:
			if due := d.family(h).text.PaceTags(h.now, xxhash.Sum64String(h.Sponsor), s.Hashes, h.MaxTags); due.After(h.now) {
				why := fmt.Sprintf("its sponsor sends new tags in %.40q faster than slow start allows", s.Array)
				h.note(i, Finding{Mark: wire.MarkSlowStart | held, Why: why, Due: due.Truncate(time.Second).Add(time.Second)})
			}
		}
	}
}

// isListOfIDs reports whether honest events have just a few whole numbers in an array. The model may be nil.
func (m *model) isListOfIDs(array string) bool {
	if m == nil || m.declared {
		return false
	}
	i, ok := m.slots[array+"[0]"]
	return ok && m.axes[i].whole
}
