package secretfilters

import "github.com/weir-relay/weir/filter"

// A Mapping holds subscriptions and advertisements, and tells which
// subscriptions overlap some advertisement.
type Mapping[S, A comparable] struct {
	subs, told map[S]*filter.Filter
	ads        map[A]*filter.Filter
	changed    bool
}

// NewMapping returns an empty Mapping.
func NewMapping[S, A comparable]() *Mapping[S, A] {
	return &Mapping[S, A]{subs: map[S]*filter.Filter{}, told: map[S]*filter.Filter{}, ads: map[A]*filter.Filter{}}
}

// Subscribe puts f under key, in place of any earlier subscription.
func (m *Mapping[S, A]) Subscribe(key S, f *filter.Filter) { m.subs[key], m.changed = f, true }

// Unsubscribe forgets a subscription, if it is there.
func (m *Mapping[S, A]) Unsubscribe(key S) { delete(m.subs, key); m.changed = true }

// Advertise puts f under key, in place of any earlier advertisement.
func (m *Mapping[S, A]) Advertise(key A, f *filter.Filter) { m.ads[key], m.changed = f, true }

// Unadvertise forgets an advertisement, if it is there.
func (m *Mapping[S, A]) Unadvertise(key A) { delete(m.ads, key); m.changed = true }

// Changes returns the net changes since the last call: the subscriptions that
// are newly wanted or have a new filter, and those that are wanted no longer.
func (m *Mapping[S, A]) Changes() (wanted map[S]*filter.Filter, unwanted []S) {
	if !m.changed {
		return nil, nil
	}
	wanted, now := map[S]*filter.Filter{}, map[S]*filter.Filter{}
	for key, f := range m.subs {
		for _, ad := range m.ads {
			if f.Overlaps(ad) {
				now[key] = f
				if old, ok := m.told[key]; !ok || old != f {
					wanted[key] = f
				}
				break
			}
		}
	}
	for key := range m.told {
		if _, ok := now[key]; !ok {
			unwanted = append(unwanted, key)
		}
	}
	m.told, m.changed = now, false
	return wanted, unwanted
}
