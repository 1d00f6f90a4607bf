package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/admin"
)

const (
	riverType   = "river"
	warner      = "river-watch"
	warningText = "Flood warning: the river will top its banks tonight, so move to higher ground"
)

// A Warning is how one part of an honest flood warning fared on its way from north to south.
type Warning struct {
	Publisher string `json:"publisher"`
	Said      string `json:"said"`
	Sent      int    `json:"sent"`
	Arrived   int    `json:"arrived"` // unchanged and in order
	Marked    int    `json:"marked"`  // of those that arrived
	Fault     string `json:"fault,omitempty"`
}

// Warn has a named publisher send what looks like spam and is not: a value that moves in even
// steps, and one text to many places. All of it must reach a subscriber two links away.
func (d *Demo) Warn(ctx context.Context) (warnings []Warning, _ error) {
	rivers := []string{riverType}
	from, err := d.relays.org.dial(ctx, d.relays.nodes[north], admin.Terms{Name: warner, Publish: rivers})
	if err != nil {
		return nil, err
	}
	defer from.Close()
	to, err := d.relays.org.dial(ctx, d.relays.nodes[south], admin.Terms{Name: "rescue", Subscribe: rivers, Wide: true})
	if err != nil {
		return nil, err
	}
	defer to.Close()
	sub, err := to.Subscribe(ctx, riverType, "")
	if err != nil {
		return nil, err
	}
	for _, part := range []struct {
		said   string // a format for the number of events
		events []event.Event
	}{{"%d readings of a rising gauge", risingGauge()}, {"one flood warning to %d towns", townWarnings()}} {
		if err := publishAll(ctx, from, riverType, part.events); err != nil {
			return nil, fmt.Errorf("the honest publisher %s: %w", warner, err)
		}
		w := Warning{Publisher: warner, Said: fmt.Sprintf(part.said, len(part.events)), Sent: len(part.events)}
		settling, cancel := d.settling(ctx)
		err := w.receive(settling, sub, part.events)
		cancel()
		if err != nil {
			return nil, err
		}
		if w.Arrived != w.Sent {
			w.Fault = fmt.Sprintf("of %s, only %d arrived", w.Said, w.Arrived)
		}
		d.warned += int64(w.Sent)
		d.fault(w.Fault)
		warnings = append(warnings, w)
	}
	return warnings, nil
}

// receive counts the events that come as they were sent, until all have or ctx ends.
func (w *Warning) receive(ctx context.Context, sub *client.Subscription, sent []event.Event) error {
	for w.Arrived < len(sent) && ctx.Err() == nil {
		m, err := sub.Next(ctx)
		switch {
		case errors.Is(err, client.ErrGap), err != nil && ctx.Err() != nil: // the count tells
		case err != nil:
			return err
		case bytes.Equal(m.Event.Bytes(), sent[w.Arrived].Bytes()):
			w.Arrived++
			if m.Suspect() != "" {
				w.Marked++
			}
		}
	}
	return nil
}

// risingGauge returns readings from 2 m to 6.5 m, 10 cm apart.
func risingGauge() (events []event.Event) {
	for dm := 20; dm <= 65; dm++ {
		events = append(events, eventOf(map[string]event.Value{"town": event.String(Towns[0]), "level_m": event.Float(float64(dm) / 10)}))
	}
	return events
}

func townWarnings() (events []event.Event) {
	for _, town := range Towns {
		events = append(events, eventOf(map[string]event.Value{"town": event.String(town), "warning": event.String(warningText)}))
	}
	return events
}
