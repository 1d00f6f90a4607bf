package client

import (
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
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

	source *source
	leaf   int
}

// A source is the verified packet that messages came in.
type source struct {
	raw       []byte
	eventType string
	time      time.Time
	publisher *identity.Credential
	filter    *filter.Filter // that the messages passed, if any

	mu     sync.Mutex
	packet *pla.Packet // with its tree, built when a proof is first wanted
}

func newSource(p *pla.Packet, publisher *identity.Credential) *source {
	return &source{raw: p.Bytes(), eventType: p.Type, time: p.Time, publisher: publisher}
}

func (s *source) message(e event.Event, leaf int) Message {
	return Message{Event: e, Type: s.eventType, Publisher: s.publisher, Time: s.time, source: s, leaf: leaf}
}

// verifyPacket parses raw into p and verifies it.
func verifyPacket(p *pla.Packet, raw []byte, key *pla.PublicKey) error {
	if err := p.Parse(raw); err != nil {
		return err
	}
	return p.Verify(key)
}

// checkPacket makes the checks that hold at any time, of a packet that verified or
// failed with err. It returns what the signer may publish of the packet's type.
func checkPacket(p *pla.Packet, err error, cred *identity.Credential) (identity.Scope, *Refusal) {
	switch {
	case err != nil:
		return identity.Scope{}, refusalOf(wire.RefusePacket(err))
	case p.Kind != pla.KindEvents:
		return identity.Scope{}, refuse(wire.Malformed, "the packet holds no events")
	case p.Credential != cred.Hash():
		return identity.Scope{}, refuse(wire.Untrusted, "the packet was signed under another credential")
	}
	if r := wire.CheckDates("the publisher, when it signed", cred, p.Time); r != nil {
		return identity.Scope{}, refusalOf(r)
	}
	scope, granted := cred.PublishScope(p.Type)
	if !granted {
		return scope, refuse(wire.NotGranted, "%q may not publish %s", cred.Name(), p.Type)
	}
	return scope, nil
}

func checkEvent(data []byte, cred *identity.Credential, scope identity.Scope) (event.Event, *Refusal) {
	e, err := event.Decode(data)
	if err != nil {
		return e, refuse(wire.Schema, "%q signed a faulty event: %v", cred.Name(), err)
	}
	if !scope.Allows(e, cred.Signer()) {
		return e, refuse(wire.NotGranted, "%q signed an event outside its grant (%v)", cred.Name(), scope)
	}
	return e, nil
}
