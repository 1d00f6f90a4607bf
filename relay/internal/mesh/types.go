package mesh

import (
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/gossip"
	"github.com/weir-relay/weir/relay/internal/typeregistry"
)

// The pace of records on a link, in changes. It is well within the default budget, past
// which the neighbour would leave our events unread too.
const typeRate, typeBurst = 2500, 10_000

// Types are the owned types, as [typeregistry.Registry] has them.
type Types interface {
	Follow(neighbour identity.ID, wake chan<- struct{}) *gossip.Feed[string, *typeregistry.Entry]
	Receive(now time.Time, record []byte, from identity.ID, carried func(name string) bool) (ignore, reject *wire.Refusal)
}

// sendTypes leaves for a later tick what the pace or the neighbour has no room for. There are far
// more types than notices, so they go last.
func (l *Link) sendTypes(now time.Time) {
	for l.typePace.TokensAt(now) > 0 && l.flush() {
		e, ok := l.typeFeed.Next()
		if !ok {
			return
		}
		if l.touches(e.Name) {
			record := e.Record().Encode()
			l.port.Control(wire.AppendFrame(nil, wire.KindType, record))
			l.typePace.ReserveN(now, 1+chainChanges+len(record)/bytesPerChange)
		}
	}
}
