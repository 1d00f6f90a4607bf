package issuance

import (
	"context"
	"crypto/ed25519"
	"net/netip"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/topology"
)

const (
	// answerTimeout is how long the issuer's relay has to answer, on each of two paths.
	answerTimeout = 3 * time.Second
	// handshakeWait is the most that a new connection waits for it.
	handshakeWait = 2*answerTimeout + time.Second
	// These bound the requests that wait, and those of each kind that are being answered.
	maxArrivals, maxAnswering = 1024, 16
)

// A request is for a renewal or an enrolment. No relay on its way learns a secret from it.
type request struct {
	Renew string `json:"renew,omitempty"` // a chain
	Force bool   `json:"force,omitzero"`  // although it is not due

	Enrol   *wire.Enrolment   `json:"enrol,omitzero"`
	Key     ed25519.PublicKey `json:"key,omitempty"`
	Address netip.Addr        `json:"address,omitzero"`
	Device  bool              `json:"device,omitzero"` // the relay that asks holds the key
}

type answer struct {
	Credential string        `json:"credential,omitempty"`
	Refusal    *wire.Refusal `json:"refusal,omitzero"`
}

func (s *Service) pathTo(to identity.ID, avoid []identity.ID) []identity.ID {
	return s.setup.Mesh.PathTo(to, topology.Control, avoid)
}

// ask sends a request to the issuer's relay of a party's organisation. It returns nil if no answer comes.
func (s *Service) ask(ctx context.Context, pace *rate.Limiter, of *identity.Credential, q request) *answer {
	to, known := s.setup.Gossip.IssuersRelay(of)
	if !known || s.pathTo(to, nil) == nil || pace.Wait(ctx) != nil {
		return nil
	}
	body, _ := json.Marshal(q) // its strings were read from JSON
	path := s.pathTo(to, nil)
	a := s.send(ctx, path, body)
	if a == nil && len(path) > 2 {
		a = s.send(ctx, s.pathTo(to, path[1:len(path)-1]), body)
	}
	if of.OfOwnOrganisation() && ctx.Err() == nil {
		s.failing.Store(a == nil)
	}
	return a
}

func (s *Service) send(ctx context.Context, path []identity.ID, body []byte) *answer {
	if path == nil {
		return nil
	}
	subject, answered, end := s.exchanges.Begin(path[len(path)-1])
	defer end()
	s.setup.Mesh.Send(time.Now(), &mesh.Datagram{Kind: pla.KindApplication, Path: path, Type: event.AnyType, Subject: subject, Body: body})
	select {
	case text := <-answered:
		var a answer
		if json.Unmarshal(text, &a) == nil {
			return &a
		}
	case <-time.After(answerTimeout):
	case <-ctx.Done():
	}
	return nil
}

// Receive takes a datagram from another relay, and ignores it unless it is about credentials. It is quick.
func (s *Service) Receive(d *mesh.Datagram) {
	switch d.Kind {
	case pla.KindApplication:
		select {
		case s.arrivals <- d:
		default: // its sender asks again
		}
	case pla.KindIssuance:
		s.exchanges.Answer(d)
	}
}

// answerAll renews by itself, and leaves enrolments, which wait for the store, to other goroutines.
func (s *Service) answerAll(ctx context.Context) {
	var enrolling errgroup.Group
	enrolling.SetLimit(maxAnswering)
	for {
		select {
		case <-ctx.Done():
			_ = enrolling.Wait()
			return
		case d := <-s.arrivals:
			var q request
			switch {
			case json.Unmarshal(d.Body, &q) != nil:
				s.reply(d, "", wire.Refuse(wire.Invalid, "the issuer's relay cannot read the request; check that both relays run the same version of weir"))
			case q.Enrol == nil:
				chain, r := s.renewHere(q)
				s.reply(d, chain, r)
			case !enrolling.TryGo(func() error { s.answerEnrolment(d, q); return nil }):
				s.reply(d, "", wire.Defer(wire.Unavailable, 100*time.Millisecond, "the issuer's relay is busy with other enrolments; try again shortly"))
			}
		}
	}
}

func (s *Service) reply(d *mesh.Datagram, chain string, r *wire.Refusal) {
	body, _ := json.Marshal(answer{chain, r}) // a refusal quotes what is not UTF-8
	s.setup.Mesh.Send(time.Now(), d.Reply(pla.KindIssuance, body))
}

// answerEnrolment takes the sender's word for the address, so only that of one of our own relays.
func (s *Service) answerEnrolment(d *mesh.Datagram, q request) {
	if _, err := pla.NewPublicKey(q.Key); err != nil || !d.Sender.OfOwnOrganisation() {
		s.reply(d, "", wire.Refuse(wire.NotGranted, "only the organisation's own relays pass on enrolments; enrol at one of those"))
		return
	}
	chain, r := s.enrolHere(q, d.Sender)
	s.reply(d, chain, r)
}

// renewHere needs no proof of the key, since the renewal is of use only to whoever has it.
func (s *Service) renewHere(q request) (chain string, _ *wire.Refusal) {
	now := time.Now()
	s.setup.Authority.Refresh(now)
	cred := s.setup.Authority.Verify(q.Renew)
	if cred == nil || !cred.OfOwnOrganisation() {
		return "", wire.Refuse(wire.Untrusted, "the credential is not of this issuer's organisation; renew at a relay of its own")
	}
	known, r := s.setup.Authority.Authenticate(now, cred, q.Force)
	if r != nil {
		return "", r
	}
	return known.Credential.String(), nil
}
