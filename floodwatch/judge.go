package floodwatch

import (
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/floodwatch/text"
	"github.com/weir-relay/weir/internal/wire"
)

// A Batch is events of one type from one publisher, in order.
type Batch struct {
	Type   string
	Schema *event.Schema // nil if the type has none
	Events []event.Event

	Publisher string
	// Sponsor is the same for identities that one party can make at will. Named says that the operator chose this one.
	Sponsor string
	Named   bool
	// Groups name what the publisher shares with others, such as "the invite fleet".
	// Evidence of a sweep is pooled within each, and findings quote them.
	Groups []string

	// MaxTags is how many tags an event can have and be no sweep; 0 is any number.
	MaxTags int
	// ShortLists says that [TagCost] has found no event long.
	ShortLists bool
	// Holdable says that suspect events may be held, and not only marked.
	Holdable bool
	// Released says that an admin has passed its held events, whose text is therefore no advert.
	Released bool
	// Trusted events are learned from, but not judged.
	Trusted bool
	// Restrained says that the publisher is serving a verdict. Nothing is learned from it.
	Restrained bool
}

// A Finding is what is suspect about one event, if anything.
type Finding struct {
	Mark wire.Mark
	Why  string    // a clause for the operator, which may quote the publisher's text
	Due  time.Time // when slow start releases the event; zero if only an admin can
	// Sweep says that the event is part of a sweep that has been found, whatever its mark.
	Sweep bool
}

// A batchCheck is a batch with what it is judged by.
type batchCheck struct {
	Batch
	now     time.Time
	author  uint64
	windows []*window // of the type's lineage, the family's first
	filling bool      // a window has room, so every event is worth learning from
	model   *model    // nil if there is none yet
	key     tallyKey
	track   *track
	pools   []*pool
	found   []Finding
}

// Judge returns a finding for each event of a batch, or nil if none is suspect. It keeps no reference to the batch.
func (d *Detector) Judge(now time.Time, b *Batch) []Finding {
	var lineage [4]*window // room enough for most
	h := batchCheck{Batch: *b, now: now, author: xxhash.Sum64String(b.Publisher), windows: lineage[:0]}
	d.findModel(&h)
	h.key.name = b.Publisher
	h.track = d.tracks.obtain(h.key, maxTracks, func() *track { return &track{since: now, sampler: sampler{chance: *d.windows.chance(b.Publisher)}} })
	h.track.mu.Lock()
	defer h.track.mu.Unlock()
	h.track.arrive(now, len(b.Events))
	d.judgeText(&h)
	d.judgeTags(&h)
	d.judgeSweeps(&h)
	return h.found
}

func (d *Detector) findModel(h *batchCheck) {
	for name := range event.Lineage(h.Type) {
		w := d.windows.use(h.now, name, h.Publisher, len(h.Events), newWindow)
		if w == nil {
			break
		}
		if m := w.model.Load(); m != nil && len(m.axes) > 0 && (h.model == nil || m.authors >= minAuthors) {
			h.model, h.key.window = m, w
		}
		h.windows, h.filling = append(h.windows, w), h.filling || !w.full.Load()
	}
	if h.model == nil && h.Schema != nil {
		h.model, h.key.schema = d.declared.obtain(h.Schema, maxTypes, func() *model { return declaredModel(h.Schema) }), h.Schema
	}
}

// family returns the window that has what is known of the whole family. Those without a place share one.
func (d *Detector) family(h *batchCheck) *window {
	if len(h.windows) == 0 {
		return d.unplaced
	}
	return h.windows[0]
}

// judgeText reads every event, however fast they come.
func (d *Detector) judgeText(h *batchCheck) {
	from := text.Sender{
		Type: h.Type, Sponsor: xxhash.Sum64String(h.Sponsor),
		Named: h.Named, Released: h.Released, Paced: h.Holdable || !h.Named, Memo: h.track.memoAt(h.now),
	}
	for _, f := range d.family(h).text.Judge(h.now, from, h.Events, h.model.uniqueNames()) {
		switch {
		case h.Trusted:
		case f.Repeated:
			h.note(f.Event, Finding{Mark: wire.MarkRepeatedText | h.held(), Why: f.Why})
		case h.Holdable:
			h.note(f.Event, Finding{Mark: wire.MarkSlowStart | wire.MarkHeld, Why: f.Why, Due: f.Due})
		default:
			h.note(f.Event, Finding{Mark: wire.MarkSlowStart, Why: f.Why})
		}
	}
}

func (h *batchCheck) held() wire.Mark {
	if h.Holdable {
		return wire.MarkHeld
	}
	return 0
}

// note adds a finding to any that the event has. A hold outranks a mark, and a shorter hold.
func (h *batchCheck) note(i int, f Finding) {
	if h.found == nil {
		h.found = make([]Finding, len(h.Events))
	}
	if earlier := h.found[i]; earlier.Mark != 0 {
		f.Why += "; and " + earlier.Why
		if earlier.Mark.Held() && (!f.Mark.Held() || !f.Due.IsZero() && (earlier.Due.IsZero() || earlier.Due.After(f.Due))) {
			f.Mark, f.Due = earlier.Mark, earlier.Due
		}
	}
	h.found[i] = f
}
