package wire

import (
	"crypto/ed25519"
	"fmt"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/pla"
)

// MaxNotice is the most that a notice says.
const MaxNotice = 128 << 10

// A Notice is a signed statement that relays pass on, such as link state or a revocation:
// a packet of one leaf, with its signer's credential. It is immutable.
type Notice struct {
	pla.Header
	Body   []byte // within Packet
	Packet []byte
	Chain  string
}

// A NoticeKey is what notices compete for: the highest First wins.
type NoticeKey struct {
	Kind    pla.Kind
	Signer  [32]byte
	Subject pla.StreamID
}

// Key returns what n is about.
func (n *Notice) Key() NoticeKey { return NoticeKey{n.Kind, n.Signer, n.Stream} }

// SignerID returns the id of the key that signed n.
func (n *Notice) SignerID() identity.ID { return identity.IDOf(n.Signer[:]) }

// SignNotice makes a notice. It fills in the header's Signer, Credential and Count.
func SignNotice(key ed25519.PrivateKey, cred *identity.Credential, h pla.Header, body []byte) (*Notice, error) {
	h.Credential = cred.Hash()
	packet, err := pla.NewSigner(key).Sign(nil, h, [][]byte{body})
	if err != nil {
		return nil, err
	}
	return ParseNotice(cred.String(), packet)
}

// ParseNotice reads a packet, which the notice then shares. It checks no signature.
func ParseNotice(chain string, packet []byte) (*Notice, error) {
	var p pla.Packet
	if err := p.Parse(packet); err != nil {
		return nil, err
	}
	if p.Count != 1 || len(p.Leaves[0].Data) > MaxNotice {
		return nil, fmt.Errorf("%w: a notice has one leaf of at most %d bytes", pla.ErrMalformed, MaxNotice)
	}
	return &Notice{Header: p.Header, Body: p.Leaves[0].Data, Packet: packet, Chain: chain}, nil
}

// Verify checks that the key which n names has signed it. It does not look at Chain.
func (n *Notice) Verify() error {
	var p pla.Packet
	if err := p.Parse(n.Packet); err != nil {
		return err
	}
	key, err := pla.NewPublicKey(n.Signer[:])
	if err != nil {
		return fmt.Errorf("%w: %w", pla.ErrSignature, err)
	}
	return p.Verify(key)
}
