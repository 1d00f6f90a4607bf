package sealed

import (
	"bytes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"

	"filippo.io/age"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/varint"
)

// maxKeys bounds the event keys that an Opener remembers.
const maxKeys = 4096

var (
	// ErrNotRecipient is the error of an event that was sealed for others.
	ErrNotRecipient = errors.New("it is sealed to none of these age identities; ask the publisher to add your recipient")

	errMoved   = errors.New("its sealed fields were made for another publisher, type or event, or are damaged")
	errVersion = errors.New("it is sealed in a newer format; upgrade weir")
)

// An Opener is safe for concurrent use.
type Opener struct {
	identities []age.Identity
	keys       lru.Shared[[sha256.Size]byte, unwrapped] // by the hash of their age file
}

type unwrapped struct {
	aead cipher.AEAD
	err  error
}

// NewOpener returns an Opener of the events sealed to any of the identities.
func NewOpener(identities []age.Identity) *Opener {
	keys := lru.NewShared[[sha256.Size]byte, unwrapped](maxKeys)
	return &Opener{slices.Clone(identities), keys}
}

// Open undoes [Sealer.Seal], given who signed e and as which type. The result has every
// member of e unchanged.
func (o *Opener) Open(publisher ed25519.PublicKey, eventType string, e event.Event) (event.Event, error) {
	box, visible, _ := varint.CutString(e.Bytes())
	box, ok := bytes.CutPrefix(box, []byte(magic))
	if !ok {
		return event.Event{}, errVersion
	}
	ageFile, box, ok := varint.CutString(box)
	if !ok {
		return event.Event{}, errMalformed
	}
	hash := sha256.Sum256(ageFile)
	key, ok := o.keys.Get(hash)
	if !ok {
		key.aead, key.err = o.unwrap(ageFile)
		o.keys.Add(hash, key)
	}
	if key.err != nil {
		return event.Event{}, key.err
	}
	plain, err := key.aead.Open(nil, nil, box, binding(publisher, eventType, visible))
	if err != nil {
		return event.Event{}, errMoved
	}
	return restore(visible, plain)
}

func restore(visible, plain []byte) (event.Event, error) {
	payload, rest, _ := varint.CutString(plain)
	hidden, _, ok := varint.CutString(rest)
	if !ok {
		return event.Event{}, errMalformed
	}
	enc, err := merge(varint.AppendString(make([]byte, 0, len(plain)+len(visible)), payload), visible, hidden)
	if err != nil {
		return event.Event{}, err
	}
	// This refuses a path that occurs twice, so no sealed field can stand in for a clear one.
	e, err := event.Decode(enc)
	if err != nil {
		return event.Event{}, fmt.Errorf("its sealed fields do not fit its clear ones: %w", err)
	}
	return e, nil
}

func (o *Opener) unwrap(ageFile []byte) (cipher.AEAD, error) {
	if stanzas(ageFile) > maxStanzas {
		return nil, errMalformed
	}
	r, err := age.Decrypt(bytes.NewReader(ageFile), o.identities...)
	if _, ok := errors.AsType[*age.NoIdentityMatchError](err); ok || len(o.identities) == 0 {
		return nil, ErrNotRecipient
	}
	var key []byte
	if err == nil {
		key, err = io.ReadAll(io.LimitReader(r, keySize+1))
	}
	if err != nil {
		// Only the text is kept, and not much of it, since the publisher may have written it.
		return nil, fmt.Errorf("its key cannot be read: %.200q", err.Error())
	}
	if len(key) != keySize {
		return nil, errMalformed
	}
	return newAEAD(key)
}
