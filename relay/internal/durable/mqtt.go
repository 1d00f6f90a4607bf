package durable

import (
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

// Each of MQTT's logs has all types. A fetch crosses only links that carry all of its type, so
// another relay's log is read in parts: one for each type that both relays are granted.

// pathLife is how long it is remembered whether the links to a relay carry every type.
const pathLife = time.Second

// Logged reports whether a type is retained, here or at another relay, so that [Service.Follow]
// brings its native events. It takes no lock.
func (s *Service) Logged(eventType string) bool {
	return s.setup.Retention.For(eventType).Type != "" || s.roster.retains(eventType)
}

// partsToAsk returns the names under which to fetch all that a relay's logs have for one name.
func (s *Service) partsToAsk(relay *knownRelay, logType string, alsoEmpty bool) (parts []string) {
	kind, _ := policies.CutLog(logType)
	asked := relay.typesToAsk(logType, alsoEmpty)
	if !kind.IsMQTT() || len(asked) == 0 {
		return asked
	}
	for _, eventType := range within(within([]string{typeOf(logType)}, relay.Granted), s.setup.Authority.Trust().Self.Types()) {
		parts = append(parts, kind.Log(eventType))
	}
	return parts
}

// within returns the fewest types that cover what two lists have in common.
func within(types, granted []string) []string {
	var all []string
	for _, a := range types {
		for _, b := range granted {
			if event.Related(a, b) {
				all = append(all, narrower(a, b))
			}
		}
	}
	return Broadest(all)
}

// Broadest returns, in order, those of some types that no other includes.
func Broadest(types []string) (broadest []string) {
	for _, name := range slices.Sorted(slices.Values(types)) { // parents come first
		if !slices.ContainsFunc(broadest, func(above string) bool { return event.Includes(above, name) }) {
			broadest = append(broadest, name)
		}
	}
	return broadest
}

// qosPartsToAsk asks for the whole log if the links allow. Sessions of all types then share one
// origin and one head, though each device may have a type of its own.
func (ls *logSet) qosPartsToAsk(relay *knownRelay, f *followedRelay, logType string) []string {
	s := ls.service
	for name, o := range f.origins {
		if !related(name, logType) {
			continue
		}
		if o.view.Load().ids != nil && includes(name, logType) {
			return nil
		}
	}
	parts := s.partsToAsk(relay, logType, ls.asksAll)
	if len(parts) > 0 && slices.Contains(s.partsToAsk(relay, policies.QoSLog, ls.asksAll), policies.QoSLog) && s.carriesAll(relay) {
		return []string{policies.QoSLog}
	}
	if !slices.Contains(parts, policies.QoSLog) {
		delete(f.origins, policies.QoSLog) // it has never answered
	}
	return parts
}

// A knownPath is whether the links to a relay carry every type.
type knownPath struct {
	mu    sync.Mutex
	relay *knownRelay // as it was then
	at    time.Time
	all   bool
}

// carriesAll also reports true for a relay that is out of reach. Many sessions start at once, and share the answer.
func (s *Service) carriesAll(relay *knownRelay) bool {
	if !relay.AwaySince.IsZero() {
		return true
	}
	p := new(knownPath)
	if known, found, _ := s.paths.PeekOrAdd(relay.ID, p); found {
		p = known
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.relay != relay || time.Since(p.at) > pathLife {
		p.relay, p.at, p.all = relay, time.Now(), s.setup.Mesh.PathTo(relay.ID, event.AnyType, nil) != nil
	}
	return p.all
}

// partID returns the id under which a subscription reads what it has asked of a log. One that is
// read in several parts has a position for each.
func partID(log wire.LogID, asked, wanted string) wire.LogID {
	if kind, _ := policies.CutLog(wanted); !kind.IsMQTT() || includes(asked, wanted) {
		return log
	}
	return derivedID(log[:], asked)
}

// typeToFetch returns the type of some readers, if they have the same and it is narrower than their origin's.
func (o *origin) typeToFetch(readers iter.Seq[*reader]) (eventType string) {
	for r := range readers {
		if eventType != "" && eventType != r.claim.Type {
			return typeOf(o.eventType)
		}
		eventType = r.claim.Type
	}
	if eventType == "" {
		return typeOf(o.eventType)
	}
	return narrower(typeOf(o.eventType), eventType)
}

// skipQuiet moves a reader past a stretch of this relay's QoS log that is known to have nothing
// of its type. So that is not read, and is no gap if it is gone.
func (r *reader) skipQuiet() {
	if l, local := r.source.(localLog); local {
		if until := min(l.QuietUntil(r.claim.Type, r.after()), r.until); until > r.after() {
			r.moveTo(until, wire.WholeBatch)
		}
	}
}
