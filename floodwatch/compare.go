package floodwatch

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-relay/weir/event"
)

// compared is the most events of other publishers that a comparison has.
const compared = 400

// Compare returns the last few events that a publisher was judged by, oldest first, and a
// sample of those that the model learned from others. They have only the attributes that the
// model uses. The type and the schema are as in a [Batch].
func (d *Detector) Compare(eventType string, schema *event.Schema, publisher string) (own, usual []event.Event) {
	var rows []row
	for name := range event.Lineage(eventType) {
		w := d.windows.find(name)
		if w == nil {
			break
		}
		w.mu.Lock()
		rows = slices.Clone(w.rows)
		w.mu.Unlock()
		m := w.model.Load()
		if visits := d.visits(tallyKey{name: publisher, window: w}, m); len(visits) > 0 {
			own, usual = m.compare(visits, rows, schema, publisher)
		}
	}
	if m := d.declared.peek(schema); own == nil {
		if visits := d.visits(tallyKey{name: publisher, schema: schema}, m); len(visits) > 0 {
			return m.compare(visits, rows, schema, publisher)
		}
	}
	return own, usual
}

// visits returns a publisher's trail, oldest first, if m can read it.
func (d *Detector) visits(key tallyKey, m *model) (visits []address) {
	k := d.tracks.peek(key)
	if k == nil || m == nil {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for age := len(k.trail.visits) - 1; age >= 0 && k.trail.layout == m.layout; age-- {
		visits = append(visits, k.trail.back(age).address)
	}
	return visits
}

func (m *model) compare(visits []address, rows []row, schema *event.Schema, publisher string) (own, usual []event.Event) {
	legend := m.legend(rows, schema)
	for i := range visits {
		own = append(own, m.spell(&visits[i], legend))
	}
	author := xxhash.Sum64String(publisher)
	rows = slices.DeleteFunc(rows, func(r row) bool { return r.author == author })
	for i, n := 0, min(len(rows), compared); i < n; i++ {
		var s observation
		m.observe(&s, rows[i*len(rows)/n].event)
		usual = append(usual, m.spell(&s.address, legend))
	}
	return own, usual
}

// A legend has the value behind each code, for each axis.
type legend []map[float64]event.Value

func (m *model) legend(rows []row, schema *event.Schema) legend {
	l := make(legend, len(m.axes))
	for i := range l {
		l[i] = map[float64]event.Value{}
	}
	add := func(name string, values ...event.Value) {
		if i, ok := m.slots[name]; ok {
			for _, v := range values {
				l[i][code(v)] = v
			}
		}
	}
	if schema != nil {
		for _, a := range schema.Attributes {
			add(a.Name, a.Values...)
			if a.Type == event.TypeBool {
				add(a.Name, event.Bool(false), event.Bool(true))
			}
		}
	}
	for _, r := range rows {
		for name, v := range attributes(r.event) {
			add(name, v)
		}
	}
	return l
}

// spell turns an address back into an event.
func (m *model) spell(at *address, l legend) event.Event {
	attrs := map[string]event.Value{}
	for i := range m.axes {
		switch v, known := l[i][at[i]]; {
		case at[i] == missing:
		case known:
			attrs[m.axes[i].name] = v
		case m.axes[i].listed == nil:
			attrs[m.axes[i].name] = event.Float(at[i])
		}
	}
	e, _ := event.New(attrs) // what cannot be spelled is left empty
	return e
}
