package client

import (
	"crypto/ed25519"
	"errors"
	"fmt"

	"filippo.io/age"

	"github.com/weir-relay/weir/client/sealed"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
)

// ErrNotRecipient is wrapped by the error of opening an event that was sealed for others.
var ErrNotRecipient = sealed.ErrNotRecipient

// Sealing says which fields to keep from the relays, and for whom. Fields are dotted paths,
// and include all that lies below them. If none is named, all are sealed.
type Sealing struct {
	Recipients []age.Recipient // up to 32
	// Seal are the fields to seal. An event that lacks one is refused, so that a misspelling
	// leaks nothing.
	Seal []string
	// Clear, in place of Seal, are the only fields not to seal. They may be missing.
	Clear []string
}

// A Sealer encrypts fields of one client's events. Keep it for many events: making one
// costs far more than using it. It is safe for concurrent use.
type Sealer struct {
	sealer    *sealed.Sealer
	publisher ed25519.PublicKey
}

// NewSealer returns a Sealer for this client. docs/reference/types.md says what stays visible.
func (c *Client) NewSealer(s Sealing) (*Sealer, error) {
	sealer, err := sealed.NewSealer(sealed.Choice{Seal: s.Seal, Clear: s.Clear}, s.Recipients)
	if err != nil {
		return nil, err
	}
	return &Sealer{sealer, c.Credential().Key()}, nil
}

// Seal returns the event to publish in place of e. Any payload of e is sealed too. It opens
// only if this client's key publishes it unchanged, as eventType.
func (s *Sealer) Seal(eventType string, e event.Event) (event.Event, error) {
	return s.sealer.Seal(s.publisher, eventType, e)
}

// An Opener decrypts sealed fields. It is safe for concurrent use.
type Opener struct{ opener *sealed.Opener }

// NewOpener returns an Opener of the events sealed to any of the identities.
func NewOpener(identities ...age.Identity) *Opener { return &Opener{sealed.NewOpener(identities)} }

// Open returns m's event as it was before sealing; one that is not sealed comes back as it
// is. The result has every clear field unchanged, and is still within the publisher's grant
// and the subscription's filter. An error concerns only this message.
func (o *Opener) Open(m Message) (event.Event, error) {
	if !layout.IsSealed(m.Event.Payload()) {
		return m.Event, nil
	}
	by := m.Publisher.Signer()
	e, err := o.opener.Open(m.Publisher.Key(), m.Type, m.Event)
	// A field that was missing has passed IS NULL.
	switch scope, _ := m.Publisher.PublishScope(m.Type); {
	case err != nil:
	case !scope.Allows(e, by):
		err = fmt.Errorf("its sealed fields put it outside the publisher's grant (%v)", scope)
	case m.source != nil && !m.source.filter.Match(e, by):
		err = errors.New("it passed the filter only while sealed; filter on clear fields")
	default:
		return e, nil
	}
	return event.Event{}, fmt.Errorf("cannot open an event from %q: %w", m.Publisher.Name(), err)
}
