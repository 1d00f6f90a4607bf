package mesh

import (
	"iter"

	"github.com/weir-relay/weir/internal/lru"
)

// Parts yields the datagrams that carry d's body, of any size. They are numbered from 0, and end with a short one.
func (d *Datagram) Parts() iter.Seq[*Datagram] {
	return func(yield func(*Datagram) bool) {
		for n, rest, more := uint64(0), d.Body, true; more; n++ {
			part := *d
			part.Seq, part.Body = n, rest[:min(len(rest), MaxDatagram)]
			rest = rest[len(part.Body):]
			more = yield(&part) && len(part.Body) == MaxDatagram
		}
	}
}

// A Joiner undoes [Datagram.Parts]. It is safe for concurrent use.
type Joiner struct {
	maxParts   uint64
	unfinished lru.Shared[Exchange, []byte]
}

// NewJoiner returns a Joiner for bodies of up to maxSize bytes. Past most unfinished ones, it forgets the oldest.
func NewJoiner(most, maxSize int) *Joiner {
	unfinished := lru.NewShared[Exchange, []byte](most)
	return &Joiner{uint64(maxSize/MaxDatagram + 1), unfinished}
}

// Add returns the whole body if d is its last part, and none was lost.
func (j *Joiner) Add(d *Datagram) (body []byte, whole bool) {
	key := Exchange{Relay: d.Path[0], Subject: d.Subject}
	body, _ = j.unfinished.Peek(key)
	// Only whoever removes a body may add to it.
	if !j.unfinished.Remove(key) {
		body = nil
	}
	if d.Seq >= j.maxParts || len(body) != int(d.Seq)*MaxDatagram {
		return nil, false
	}
	body = append(body, d.Body...)
	if len(d.Body) == MaxDatagram {
		j.unfinished.Add(key, body)
		return nil, false
	}
	return body, true
}
