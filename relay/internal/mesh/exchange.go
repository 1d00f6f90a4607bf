package mesh

import (
	"crypto/rand"
	"slices"
	"sync"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/pla"
)

// Exchanges match datagrams that answer with those who wait for them. They are safe for concurrent
// use, and the zero value has none.
type Exchanges struct {
	awaited sync.Map // from an Exchange to a chan for the body of its answer
}

// An Exchange names a request and its answer, by their subject and the relay at the other end.
type Exchange struct {
	Relay   identity.ID
	Subject pla.StreamID
}

// Begin returns the subject for a request to a relay, and a channel for its answer. Call end afterwards.
func (x *Exchanges) Begin(to identity.ID) (subject pla.StreamID, answer <-chan []byte, end func()) {
	key, answered := Exchange{Relay: to}, make(chan []byte, 1)
	rand.Read(key.Subject[:])
	x.awaited.Store(key, answered)
	return key.Subject, answered, func() { x.awaited.Delete(key) }
}

// Answer passes on an answer, if it is awaited.
func (x *Exchanges) Answer(d *Datagram) {
	if answered, ok := x.awaited.LoadAndDelete(Exchange{d.Path[0], d.Subject}); ok {
		answered.(chan []byte) <- slices.Clone(d.Body)
	}
}

// Reply returns the datagram that answers d, back along its path.
func (d *Datagram) Reply(kind pla.Kind, body []byte) *Datagram {
	back := slices.Clone(d.Path)
	slices.Reverse(back)
	return &Datagram{Kind: kind, Path: back, Type: d.Type, Subject: d.Subject, Body: body}
}
