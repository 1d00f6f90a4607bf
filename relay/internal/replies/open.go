package replies

import (
	"bytes"
	"container/list"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/proof"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
)

const (
	// About how much memory a request takes besides its event, and each of its repliers.
	requestSize, replierSize = 512, 64
	// One sponsor gets a quarter of what a request takes, so that it cannot shut out the others.
	sponsorReplies, sponsorBytes = wire.MaxReplies / 4, wire.MaxReplyBytes / 4
)

// A Connection is an asker's, by any protocol.
type Connection interface {
	// Replied passes on a verified reply, and reports false if there is no room for it. It may
	// neither block nor keep packet.
	Replied(replier *identity.Credential, packet []byte) bool
}

// An asker is the open requests of one identity, over all its connections.
type asker struct {
	connections int // belongs to the service's lock

	mu   sync.Mutex
	open list.List // of *request, oldest first
	size int64
}

// A request is one that may still be answered.
type request struct {
	proof.Request
	id     wire.RequestID
	salt   [16]byte
	closes time.Time
	client *Client

	// These belong to the asker's lock.
	place   *list.Element // nil once it is closed
	replies []taken
}

// taken is a reply that has been passed on.
type taken struct {
	by      identity.ID
	sponsor string
	bytes   int
}

func (r *request) size() int64 {
	return int64(requestSize + len(r.Event.Bytes()) + replierSize*len(r.replies))
}

// A Client is one connection's requests. One goroutine at a time may use it.
type Client struct {
	service *Service
	conn    Connection
	id      identity.ID
	asker   *asker // nil until it has asked
}

// Connect returns the Client of a new connection, which must be closed.
func (s *Service) Connect(conn Connection) *Client { return &Client{service: s, conn: conn} }

// Open lets the admitted events of b be answered, if they are requests. Call it before any is stored or forwarded.
func (c *Client) Open(now time.Time, b *admission.Burst) {
	if b.Kind != pla.KindEvents || !b.Stream.HasRequests() || len(b.Admitted) == 0 {
		return
	}
	if c.asker == nil {
		c.id = b.Publisher.ID()
		c.asker = c.service.join(c.id)
	}
	s, a := c.service, c.asker
	a.mu.Lock()
	defer a.mu.Unlock()
	for i, leaf := range b.Positions {
		e, _ := event.Decode(bytes.Clone(b.Admitted[i].Bytes())) // it has been decoded before
		r := &request{
			Request: proof.Request{Type: b.Type, Event: e, Asker: b.Publisher},
			id:      wire.RequestOf(&b.Packet, leaf), salt: b.Leaves[leaf].Salt(), closes: now.Add(wire.ReplyWindow), client: c,
		}
		r.place = a.open.PushBack(r)
		s.charge(a, r.size())
		s.open.Store(r.id, r)
	}
	s.trim(now, a)
}

// Done closes a request, and reports whether it was an open one of this connection.
func (c *Client) Done(id wire.RequestID) bool {
	r := c.service.find(id)
	if r == nil || r.client != c {
		return false
	}
	c.asker.mu.Lock()
	defer c.asker.mu.Unlock()
	c.service.close(r)
	return true
}

// Close closes all its requests.
func (c *Client) Close() {
	if c.asker == nil {
		return
	}
	defer c.service.leave(c.id)
	c.asker.mu.Lock()
	defer c.asker.mu.Unlock()
	for e := c.asker.open.Front(); e != nil; {
		r := e.Value.(*request)
		e = e.Next()
		if r.client == c {
			c.service.close(r)
		}
	}
}

func (s *Service) join(id identity.ID) *asker {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.askers[id] == nil {
		s.askers[id] = new(asker)
	}
	s.askers[id].connections++
	return s.askers[id]
}

func (s *Service) leave(id identity.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.askers[id].connections--
	if s.askers[id].connections == 0 {
		delete(s.askers, id)
	}
}

// Prune forgets the requests whose time has passed. Call it every few seconds.
func (s *Service) Prune(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.askers {
		a.mu.Lock()
		s.trim(now, a)
		a.mu.Unlock()
	}
}

// find returns nil unless the request is open in this process.
func (s *Service) find(id wire.RequestID) *request {
	found, _ := s.open.Load(id)
	r, _ := found.(*request)
	return r
}

// trim closes an asker's oldest requests while they are over, or take more room than a queue may. It needs a.mu.
func (s *Service) trim(now time.Time, a *asker) {
	for a.open.Len() > 0 {
		oldest := a.open.Front().Value.(*request)
		if now.Before(oldest.closes) && (a.open.Len() == 1 || s.setup.Quota.Allows(a.size)) {
			return
		}
		s.close(oldest)
	}
}

// close needs the asker's lock.
func (s *Service) close(r *request) {
	if r.place != nil {
		r.client.asker.open.Remove(r.place)
		r.place = nil
		s.charge(r.client.asker, -r.size())
		s.open.CompareAndDelete(r.id, r)
	}
}

func (s *Service) charge(a *asker, bytes int64) {
	a.size += bytes
	s.setup.Quota.Charge(bytes)
}

var (
	errAgain   = wire.Refuse(wire.Replay, "this identity has answered the request already, and may do so only once; give each replier a home of its own")
	errTooMany = wire.Refuse(wire.TooLarge, "the request has had all the replies that it takes, in all or from this sponsor; ask fewer repliers at once")
	// This is for good, or an asker that stops reading could make a replier wait while others need it.
	errBehind = wire.Refuse(wire.SlowConsumer, "the asker has left too many replies unread, so this one is dropped; it can ask again")
)

// take passes a checked reply on to its asker, within the bounds. A request that has closed drops it.
func (s *Service) take(now time.Time, r *request, replier *identity.Credential, packet []byte) *wire.Refusal {
	a, reply := r.client.asker, taken{replier.ID(), replier.Sponsor(), len(packet)}
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case r.place == nil || !now.Before(r.closes):
		return nil
	case slices.ContainsFunc(r.replies, func(t taken) bool { return t.by == reply.by }):
		return errAgain
	case !r.hasRoomFor(reply):
		return errTooMany
	case !r.client.conn.Replied(replier, packet):
		return errBehind
	}
	r.replies = append(r.replies, reply)
	s.charge(a, replierSize)
	return nil
}

func (r *request) hasRoomFor(reply taken) bool {
	allBytes, ownBytes, own := reply.bytes, reply.bytes, 0
	for _, t := range r.replies {
		allBytes += t.bytes
		if t.sponsor == reply.sponsor {
			own, ownBytes = own+1, ownBytes+t.bytes
		}
	}
	return len(r.replies) < wire.MaxReplies && allBytes <= wire.MaxReplyBytes && own < sponsorReplies && ownBytes <= sponsorBytes
}
