package replies

import (
	"crypto/rand"
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/proof"
	"github.com/weir-relay/weir/internal/varint"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

const (
	rememberedSent = 16384
	// maxUnfinished bounds the replies of which only some parts have come.
	maxUnfinished = 64
	// maxSize has room for the largest reply, with its signer's credential.
	maxSize = event.MaxSize + wire.MaxHello
)

// Mesh is the way to other relays. A cluster's view of the mesh is one.
type Mesh interface {
	ID() identity.ID
	PathTo(to identity.ID, eventType string, avoid []identity.ID) []identity.ID
	Send(now time.Time, d *mesh.Datagram)
}

// Cluster is the relay's other processes, of which there may be none.
type Cluster interface {
	// ShareReply has each of them call [Service.Deliver].
	ShareReply(body []byte)
}

// Setup is what a Service works with.
type Setup struct {
	Authority *authority.Authority
	Lists     admission.Lists
	Reporter  admission.Reporter
	Mesh      Mesh
	Cluster   Cluster
	Quota     *outbox.Quota // which an identity's open requests count against, as one queue
}

// A Service is safe for concurrent use.
type Service struct {
	setup Setup
	open  sync.Map // from a wire.RequestID to its *request
	keys  pla.Keys
	// sent spares the mesh a client's repeats, and tells the client of them. What it forgets, the open request still knows.
	sent  lru.Shared[sentKey, struct{}]
	parts *mesh.Joiner

	mu     sync.Mutex // comes before an asker's
	askers map[identity.ID]*asker
}

type sentKey struct {
	by identity.ID
	to wire.RequestID
}

// New returns a Service with no open requests.
func New(setup Setup) *Service {
	s := &Service{setup: setup, askers: map[identity.ID]*asker{}, parts: mesh.NewJoiner(maxUnfinished, maxSize)}
	// These fail only on a size below 1.
	s.keys = pla.NewKeys()
	s.sent = lru.NewShared[sentKey, struct{}](rememberedSent)
	return s
}

var (
	errNoRequest = wire.Refuse(wire.Invalid, "the reply does not come with the request that it names; only an event that was published as a request can be answered")
	errLate      = wire.Refuse(wire.Stale, "the request is older than the %v in which it can be answered; reply sooner, or check the clocks", wire.ReplyWindow)
)

// Send takes a client's reply, which the gate has admitted, with the request that it answers and the
// asker's chain. The result does not say whether the asker still waits.
func (s *Service) Send(now time.Time, replier *identity.Credential, reply, asked *pla.Packet, askerChain []byte) *wire.Refusal {
	id, _, _ := wire.ReadReply(reply)
	if !asked.Stream.HasRequests() || len(asked.Leaves) != 1 || wire.RequestOf(asked, 0) != id {
		return errNoRequest
	}
	if now.Sub(asked.Time) > wire.ReplyWindow {
		return errLate
	}
	open := s.find(id)
	request, refusal := s.checkRequest(open, asked, askerChain)
	if refusal == nil {
		_, refusal = request.CheckReply(reply, replier)
	}
	if refusal != nil {
		return refusal
	}
	key := sentKey{replier.ID(), id}
	again, _ := s.sent.ContainsOrAdd(key, struct{}{})
	if again {
		return errAgain
	}
	if open != nil {
		refusal = s.take(now, open, replier, reply.Bytes())
	} else {
		refusal = s.forward(now, &asked.Header, append(wire.AppendChain(nil, replier), reply.Bytes()...))
	}
	if refusal != nil {
		s.sent.Remove(key)
	}
	return refusal
}

// checkRequest checks the request that a replier shows. One that is open here has been verified, so its salt is proof enough.
func (s *Service) checkRequest(open *request, asked *pla.Packet, chain []byte) (*proof.Request, *wire.Refusal) {
	if open != nil && open.salt == asked.Leaves[0].Salt() {
		return &open.Request, nil
	}
	asker := s.setup.Authority.Verify(string(chain))
	if asker == nil {
		return nil, wire.Refuse(wire.Untrusted, "the asker's credential is damaged, or under a root that the relay does not trust; reply where you received the request")
	}
	e, refusal := proof.Open(asked, asked.Bytes(), asker, s.keys.Of(asker.Key()))
	return &proof.Request{Type: asked.Type, Event: e, Asker: asker}, refusal
}

// forward sends a reply, behind its signer's chain, toward the process that admitted its request.
func (s *Service) forward(now time.Time, asked *pla.Header, body []byte) *wire.Refusal {
	ingress := identity.ID(asked.Ingress)
	if ingress == s.setup.Mesh.ID() {
		s.setup.Cluster.ShareReply(body)
		return nil
	}
	d := mesh.Datagram{Kind: pla.KindReplyPart, Path: s.setup.Mesh.PathTo(ingress, asked.Type, nil), Type: asked.Type, Body: body}
	if d.Path == nil {
		return wire.Defer(wire.Unavailable, 250*time.Millisecond, "the asker's relay (%.8s) cannot be reached from here; try again shortly", ingress)
	}
	rand.Read(d.Subject[:])
	for part := range d.Parts() {
		s.setup.Mesh.Send(now, part)
	}
	return nil
}

// Receive takes a datagram from another relay, and ignores it unless it is a part of a reply. It never waits.
func (s *Service) Receive(d *mesh.Datagram) {
	if d.Kind != pla.KindReplyPart {
		return
	}
	body, whole := s.parts.Add(d)
	if whole && !s.Deliver(time.Now(), body) {
		s.setup.Cluster.ShareReply(body)
	}
}

// Deliver takes a reply from another relay or process, and checks it again. It reports false if the
// request may be open in another process.
func (s *Service) Deliver(now time.Time, body []byte) (settled bool) {
	var reply pla.Packet
	chain, raw, _ := varint.CutString(body)
	if reply.Parse(raw) != nil {
		return true
	}
	id, _, _ := wire.ReadReply(&reply)
	open := s.find(id)
	if open == nil {
		return false
	}
	replier := s.setup.Authority.Verify(string(chain))
	refusal := s.checkRemote(now, open, &reply, replier)
	if refusal == nil {
		refusal = s.take(now, open, replier, raw)
	}
	// The replier is not named, since a relay on the way could have repeated or altered its reply.
	if refusal != nil {
		s.setup.Reporter.Report(admission.Report{Refusal: wire.Refuse(refusal.Reason, "a reply was dropped: %s", refusal.Message), Type: open.Type})
	}
	return true
}

func (s *Service) checkRemote(now time.Time, open *request, reply *pla.Packet, replier *identity.Credential) *wire.Refusal {
	if replier == nil {
		return wire.Refuse(wire.Untrusted, "its signer is under a root that this relay does not trust; add that with `weir trust add`")
	}
	if refusal := s.setup.Lists.Refuse(replier); refusal != nil {
		return refusal
	}
	if err := reply.Fresh(now, pla.TransitTolerance); err != nil {
		return wire.Refuse(wire.Stale, "%v", err)
	}
	if err := reply.Verify(s.keys.Of(replier.Key())); err != nil {
		return wire.RefusePacket(err)
	}
	_, refusal := open.CheckReply(reply, replier)
	return refusal
}
