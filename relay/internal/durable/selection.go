package durable

import (
	"context"
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/journal"
)

// A selection is the events that another relay has fetched.
type selection struct {
	gate         *admission.Gate
	eventType    string
	whole        bool // nothing is withheld, since the other relay keeps it and judges it at each read
	filters      []*filter.Filter
	cost, search int // of all the filters, as [broker.Costly] takes them
}

func (s *selection) add(text string) error {
	f, err := filter.Parse(text)
	if err == nil {
		s.filters, s.cost, s.search = append(s.filters, f), s.cost+f.Cost(), s.search+f.SearchCost()
	}
	return err
}

// trim cuts a batch down to what is wanted and may be passed on.
// Entries keep their places, which cursors count by. One that does not verify here is left for
// its reader to report.
func (s *selection) trim(ctx context.Context, t *turn, b *batch) pageBatch {
	trimmed := pageBatch{Batch: &journal.Batch{Stamp: b.stamp, Previous: b.previous, Entries: slices.Clone(b.entries)}}
	for _, p := range b.packets {
		t.work(ctx)
		d := delivery{gate: s.gate, packet: p}
		places := slices.DeleteFunc(s.match(p), func(i int) bool {
			if s.whole {
				return false
			}
			reason := d.refused(i)
			if reason != "" && !slices.Contains(trimmed.withheld, reason) {
				trimmed.withheld = append(trimmed.withheld, reason)
			}
			return reason != ""
		})
		if len(places) == 0 {
			trimmed.Entries[p.place] = journal.Entry{}
		} else {
			trimmed.Entries[p.place].Packet = d.cut(places)
		}
	}
	for n := len(trimmed.Entries); n > 0 && len(trimmed.Entries[n-1].Packet) == 0; n-- {
		trimmed.Entries = trimmed.Entries[:n-1]
	}
	return trimmed
}

// match returns the places of the events that are wanted. The other relay matches again, so what
// would be costly here is left to it.
func (s *selection) match(p *packet) (places []int) {
	if !event.Includes(s.eventType, p.Type) || p.copied && !s.whole {
		return nil
	}
	costly, by := broker.Costly(s.cost, s.search, &p.Packet), p.Publisher.PortableSigner()
	for i, e := range p.Admitted {
		if costly || slices.ContainsFunc(s.filters, func(f *filter.Filter) bool { return f.Match(e, by) }) {
			places = append(places, i)
		}
	}
	return places
}
