package mesh

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
)

// The pace of records on a link, in changes. It is well within the default budget, past
// which the neighbour would leave our events unread too.
const typeRate, typeBurst = 2500, 10_000

// A Catalog holds the owned types. A name has one record whoever signed it, and there are
// far more than of bulletins, so links queue only names, and send them last.
type Catalog interface {
	// Names and Record must be quick, and take no lock. Record returns nil for a name that has none.
	Names() []string
	Record(name string) []byte
	// Hear takes a record from a neighbour, and calls [Node.Spread] if that is news.
	Receive(now time.Time, record []byte, from identity.ID, carried func(name string) bool) (ignore, reject *wire.Refusal)
}

// typeQueue is the names whose records a neighbour has yet to be sent.
type typeQueue struct {
	changed []string // which overtake the backlog
	queued  map[string]bool
	backlog []string
	all     bool // every name is due once the backlog has gone
	pace    *rate.Limiter
}

// Spread sends a type's record to every neighbour but the one given.
func (n *Node) Spread(name string, except identity.ID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range n.allLinks() {
		switch q := &l.unsent; {
		case l.id == except || q.queued[name] || !l.touches(name):
		case len(q.changed) >= typeBurst:
			q.all = true
		default:
			if q.queued == nil {
				q.queued = map[string]bool{}
			}
			q.changed, q.queued[name] = append(q.changed, name), true
			n.wake()
		}
	}
}

func (q *typeQueue) next(catalog Catalog) (name string) {
	if len(q.changed) > 0 {
		name, q.changed = q.changed[0], q.changed[1:]
		delete(q.queued, name)
		return name
	}
	if len(q.backlog) == 0 && q.all {
		q.backlog, q.all = catalog.Names(), false
	}
	if len(q.backlog) == 0 {
		*q = typeQueue{pace: q.pace}
		return ""
	}
	name, q.backlog = q.backlog[0], q.backlog[1:]
	return name
}

// sendTypes leaves for a later tick what the pace or the neighbour has no room for.
func (l *Link) sendTypes(now time.Time) {
	q, catalog := &l.unsent, l.node.setup.Types
	for catalog != nil && len(l.queue) == 0 && q.pace.TokensAt(now) > 0 && !l.port.Congested() {
		name := q.next(catalog)
		if name == "" {
			return
		}
		if !l.touches(name) {
			continue
		}
		if record := catalog.Record(name); record != nil {
			l.port.Control(wire.AppendFrame(nil, wire.KindType, record))
			q.pace.ReserveN(now, 1+chainChanges+len(record)/bytesPerChange)
		}
	}
}

func (l *Link) receiveType(now time.Time, record []byte) (reject *wire.Refusal) {
	l.reader.changes += chainChanges
	ignore, reject := l.node.setup.Types.Receive(now, record, l.id, l.touches)
	if reject != nil {
		return l.Reject(reject)
	}
	l.Ignore(ignore, "", 0)
	return nil
}
