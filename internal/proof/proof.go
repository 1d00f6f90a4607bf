// Package proof checks that a publisher signed an event, and was entitled to. These checks hold at
// any time, so they serve a subscriber, an offline reader and a relay that is shown an old event.
package proof

import (
	"encoding/base64"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

var encoding = base64.RawURLEncoding.Strict()

// Join returns a proof: the publisher's credential, "~", and a packet with one event in base64url.
func Join(publisher *identity.Credential, packet []byte) string {
	return publisher.String() + "~" + encoding.EncodeToString(packet)
}

// Split undoes [Join]. It verifies nothing.
func Split(proof string) (chain string, packet []byte, _ *wire.Refusal) {
	cut := strings.LastIndexByte(proof, '~')
	packet, err := encoding.DecodeString(proof[cut+1:])
	if cut < 0 || err != nil || strings.ContainsAny(proof, "\r\n") {
		return "", nil, wire.Refuse(wire.BadSignature, "the proof is damaged")
	}
	return proof[:cut], packet, nil
}

// Open checks the packet of a proof, and parses it into p. key is that of the publisher.
func Open(p *pla.Packet, raw []byte, publisher *identity.Credential, key *pla.PublicKey) (event.Event, *wire.Refusal) {
	scope, r := CheckPacket(p, VerifyPacket(p, raw, key), publisher)
	if r != nil {
		return event.Event{}, r
	}
	if len(p.Leaves) != 1 {
		return event.Event{}, wire.Refuse(wire.BadSignature, "the proof is not of one event")
	}
	return CheckEvent(p.Leaves[0].Data, publisher, scope)
}

// VerifyPacket parses raw into p and verifies it.
func VerifyPacket(p *pla.Packet, raw []byte, key *pla.PublicKey) error {
	if err := p.Parse(raw); err != nil {
		return err
	}
	return p.Verify(key)
}

// CheckPacket checks a packet that verified, or failed with err. It returns what the signer may
// publish of the packet's type.
func CheckPacket(p *pla.Packet, err error, cred *identity.Credential) (identity.Scope, *wire.Refusal) {
	return checkPacket(p, pla.KindEvents, err, cred)
}

// CheckDeletions is [CheckPacket] for a packet of deletions.
func CheckDeletions(p *pla.Packet, err error, cred *identity.Credential) (identity.Scope, *wire.Refusal) {
	return checkPacket(p, pla.KindDeletion, err, cred)
}

func checkPacket(p *pla.Packet, kind pla.Kind, err error, cred *identity.Credential) (identity.Scope, *wire.Refusal) {
	switch {
	case err != nil:
		return identity.Scope{}, wire.RefusePacket(err)
	case p.Kind != kind:
		return identity.Scope{}, wire.Refuse(wire.Malformed, "the packet holds no events")
	case p.Credential != cred.Hash():
		return identity.Scope{}, wire.Refuse(wire.Untrusted, "the packet was signed under another credential")
	}
	if r := wire.CheckDates("the publisher, when it signed", cred, p.Time); r != nil {
		return identity.Scope{}, r
	}
	scope, granted := cred.PublishScope(p.Type)
	if !granted {
		return scope, wire.Refuse(wire.NotGranted, "%q may not publish %s", cred.Name(), p.Type)
	}
	return scope, nil
}

// CheckDeletion checks one leaf of a packet that has passed [CheckDeletions]. The grant's filter does
// not apply, since a deletion needs only the key, and can withdraw only its signer's own value.
func CheckDeletion(data []byte, cred *identity.Credential, _ identity.Scope) (event.Event, *wire.Refusal) {
	e, err := event.Decode(data)
	if err != nil {
		return e, wire.Refuse(wire.Schema, "%q signed a faulty deletion: %v", cred.Name(), err)
	}
	return e, nil
}

// CheckEvent checks one leaf of a packet that has passed [CheckPacket].
func CheckEvent(data []byte, cred *identity.Credential, scope identity.Scope) (event.Event, *wire.Refusal) {
	e, err := event.Decode(data)
	if err != nil {
		return e, wire.Refuse(wire.Schema, "%q signed a faulty event: %v", cred.Name(), err)
	}
	if !scope.Allows(e, cred.Signer()) {
		return e, wire.Refuse(wire.NotGranted, "%q signed an event outside its grant (%v)", cred.Name(), scope)
	}
	return e, nil
}
