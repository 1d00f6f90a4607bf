package proof

import (
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// A Request is an event that may be answered.
type Request struct {
	Type  string
	Event event.Event
	Asker *identity.Credential
}

// CheckReply checks a reply that names r and has been verified with the replier's key, and returns
// its event. The right to answer is the right to subscribe to the request.
func (r *Request) CheckReply(p *pla.Packet, replier *identity.Credential) (e event.Event, _ *wire.Refusal) {
	_, data, ok := wire.ReadReply(p)
	switch {
	case !ok || p.Type != r.Type:
		return e, wire.Refuse(wire.Malformed, "the packet is no reply to this request")
	case p.Credential != replier.Hash():
		return e, wire.Refuse(wire.Untrusted, "the reply was signed under another credential")
	}
	if refusal := wire.CheckDates("the replier, when it signed", replier, p.Time); refusal != nil {
		return e, refusal
	}
	if scope, granted := replier.SubscribeScope(r.Type); !granted || !scope.Allows(r.Event, r.Asker.Signer()) {
		return e, wire.Refuse(wire.NotGranted, "%q may not subscribe to this request of %s, and so may not answer it; reply from the home that received it", replier.Name(), r.Type)
	}
	e, err := event.Decode(data)
	if err != nil {
		return e, wire.Refuse(wire.Schema, "%q signed a faulty reply: %v", replier.Name(), err)
	}
	return e, nil
}
