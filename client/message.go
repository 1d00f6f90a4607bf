package client

import (
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// A Message is a verified event. Keeping one keeps the packet that it came in,
// which can be half a megabyte.
type Message struct {
	Event     event.Event
	Type      string
	Publisher *identity.Credential
	Time      time.Time // when the publisher signed it

	source  *source
	leaf    int
	id      eventset.ID
	mark    wire.Mark
	deleted bool
}

// A source is the verified packet that messages came in.
type source struct {
	raw       []byte
	stream    eventset.Key
	eventType string
	time      time.Time
	publisher *identity.Credential
	request   bool           // its events are requests
	filter    *filter.Filter // that the messages passed, if any

	mu     sync.Mutex
	packet *pla.Packet // with its tree, built when a proof is first wanted
}

func newSource(p *pla.Packet, publisher *identity.Credential) *source {
	return &source{raw: p.Bytes(), stream: eventset.KeyOf(&p.Header), eventType: p.Type, time: p.Time, publisher: publisher, request: p.Kind == pla.KindEvents && p.Stream.HasRequests()}
}

// message returns the event of a leaf of p, which is the source's packet.
func (s *source) message(p *pla.Packet, e event.Event, leaf int) Message {
	id := s.stream.ID(p.First + uint64(p.Leaves[leaf].Index))
	return Message{Event: e, Type: s.eventType, Publisher: s.publisher, Time: s.time, source: s, leaf: leaf, id: id}
}
