// Package sealed moves an event's chosen fields into its payload, encrypted to age
// recipients, and back. The format is described in docs/reference/types.md.
//
// It is part of weir's implementation, and its API may change in any release.
package sealed

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	"filippo.io/age"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/internal/varint"
)

const (
	magic = layout.SealedPrefix + "1\n"

	keySize = 32
	// A key seals this many events, far below what random GCM nonces allow.
	keyUses = 1 << 20
	// maxStanzas bounds what one event can cost a reader.
	maxStanzas = 32
	// Padding hides the difference between short values, such as true and false.
	padTo = 32
)

// A Sealer is safe for concurrent use.
type Sealer struct {
	choice     Choice
	recipients []age.Recipient

	mu   sync.Mutex
	key  *eventKey
	uses int
}

// An eventKey serves many events, since age costs some hundred times more than sealing one.
type eventKey struct {
	aead   cipher.AEAD
	header []byte // of the payload: the magic, and the key in an age file
}

// NewSealer returns a Sealer whose events any one of the recipients can open.
func NewSealer(choice Choice, recipients []age.Recipient) (*Sealer, error) {
	if len(choice.Seal) > 0 && len(choice.Clear) > 0 {
		return nil, errors.New("both the fields to seal and those to leave clear are named; name one kind")
	}
	if slices.Contains(choice.Seal, layout.Topic) {
		return nil, errors.New("$topic cannot be sealed, since relays route by it; put what is secret in another field")
	}
	s := &Sealer{choice: Choice{slices.Clone(choice.Seal), slices.Clone(choice.Clear)}, recipients: slices.Clone(recipients)}
	_, err := s.useKey()
	return s, err
}

func (s *Sealer) useKey() (_ *eventKey, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.key == nil || s.uses == keyUses {
		if s.key, err = newEventKey(s.recipients); err != nil {
			return nil, err
		}
		s.uses = 0
	}
	s.uses++
	return s.key, nil
}

func newEventKey(recipients []age.Recipient) (*eventKey, error) {
	key := make([]byte, keySize)
	rand.Read(key)
	var file bytes.Buffer
	w, err := age.Encrypt(&file, recipients...)
	if err == nil {
		_, err = w.Write(key)
		err = errors.Join(err, w.Close())
	}
	if err != nil {
		return nil, fmt.Errorf("cannot encrypt to these recipients: %w", err)
	}
	if stanzas(file.Bytes()) > maxStanzas {
		return nil, fmt.Errorf("there are over %d recipients; let some of them share an identity", maxStanzas)
	}
	aead, err := newAEAD(key)
	return &eventKey{aead, varint.AppendString([]byte(magic), file.Bytes())}, err
}

func stanzas(ageFile []byte) int {
	header, _, _ := bytes.Cut(ageFile, []byte("\n---"))
	return bytes.Count(header, []byte("\n->"))
}

func newAEAD(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// binding ties sealed fields to all that is signed around them, so that they open nowhere else.
func binding(publisher ed25519.PublicKey, eventType string, visible []byte) []byte {
	return slices.Concat([]byte(magic), publisher, []byte{byte(len(eventType))}, []byte(eventType), visible)
}

// Seal returns e without the chosen fields, which go into the payload with any that e had.
// It opens only if the given publisher signs it as the given type.
func (s *Sealer) Seal(publisher ed25519.PublicKey, eventType string, e event.Event) (event.Event, error) {
	payload, members, _ := varint.CutString(e.Bytes())
	visible, hidden, err := s.choice.split(members)
	if err != nil {
		return event.Event{}, err
	}
	key, err := s.useKey()
	if err != nil {
		return event.Event{}, err
	}
	plain := varint.AppendString(varint.AppendString(make([]byte, 0, len(payload)+len(hidden)+2*padTo), payload), hidden)
	plain = append(plain, make([]byte, -len(plain)&(padTo-1))...)
	box := key.aead.Seal(slices.Clip(key.header), nil, plain, binding(publisher, eventType, visible))
	enc := append(varint.AppendString(make([]byte, 0, 4+len(box)+len(visible)), box), visible...)
	if len(enc) > event.MaxSize {
		return event.Event{}, fmt.Errorf("%w: sealing adds %d bytes, and the limit is 256 KiB; split it, or use fewer recipients", event.ErrTooLarge, len(enc)-len(e.Bytes()))
	}
	return event.Decode(enc)
}
