package typeregistry

import (
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/admin"
)

// Names returns those of all live types, in no order. It is for admins, who may discover any.
func (reg *Registry) Names(now time.Time) (names []string) {
	reg.mu.RLock()
	defer reg.mu.RUnlock()
	for i := range reg.index.slots {
		if s := &reg.index.slots[i]; s.Live(now) {
			names = append(names, s.Name)
		}
	}
	return names
}

// Nearest describes the live type of a name, or else the nearest above it, or is nil. It is for admins too.
func (reg *Registry) Nearest(now time.Time, eventType string) (nearest *admin.TypeSummary) {
	for name := range event.Lineage(eventType) {
		if t := reg.current(now, name); t != nil && t.Live(now) {
			nearest = new(admin.Summarise(t))
		}
	}
	return nearest
}
