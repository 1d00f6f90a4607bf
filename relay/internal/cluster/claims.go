package cluster

import (
	"sync"
	"sync/atomic"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// claims are the subscriptions and advertisements of this process's clients, which the leader needs.
type claims struct {
	sources atomic.Uint64

	mu  sync.Mutex
	own map[claimKey]*claim
}

// A Source is a [mesh.Source] whose claims and events also reach the site's other processes.
type Source struct {
	*mesh.Source
	site   *Site
	number uint64
}

// NewSource returns a Source with no claims.
func (s *Site) NewSource() Source {
	return Source{s.setup.Mesh.NewSource(), s, s.claims.sources.Add(1)}
}

// Route starts a subscription, or starts or renews an advertisement.
func (s Source) Route(c *admission.Claim) {
	if s.Source.Route(c); s.site.post == nil {
		return
	}
	told := &claim{claimKey: claimKey{s.number, c.Subject}, Kind: c.Kind, Type: c.Type, Filter: c.Filter.String()}
	if c.Signed != nil {
		told.Chain, told.packet = c.Signed.Chain, c.Signed.Packet
	}
	s.site.changeClaim(told)
}

// Unroute ends a claim.
func (s Source) Unroute(c *admission.Claim) {
	if s.Source.Unroute(c); s.site.post != nil {
		s.site.changeClaim(&claim{claimKey: claimKey{s.number, c.Subject}, Ends: true})
	}
}

// Publish passes on admitted events, parsed from frame.
func (s Source) Publish(b *admission.Burst, frame *outbox.Buffer) {
	s.Source.Publish(b, frame)
	s.site.pass(b, s.number)
}

func (s *Site) changeClaim(c *claim) {
	s.claims.mu.Lock()
	defer s.claims.mu.Unlock()
	if s.claims.own[c.claimKey] = c; c.Ends {
		delete(s.claims.own, c.claimKey)
	}
	if s.Led() {
		s.post.send(&message{Claim: c}, c.packet)
	}
}

func (s *Site) tellClaims() {
	s.claims.mu.Lock()
	defer s.claims.mu.Unlock()
	s.post.send(&message{Reset: true}, nil)
	for _, c := range s.claims.own {
		s.post.send(&message{Claim: c}, c.packet)
	}
}

// A mirror stands for another process's connections in the leader's mesh node.
type mirror map[uint64]*reflection

type reflection struct {
	source *mesh.Source
	claims map[pla.StreamID]*admission.Claim
}

func (m mirror) source(number uint64) *mesh.Source {
	if r := m[number]; r != nil {
		return r.source
	}
	return nil
}

func (m *mirror) take(setup *Setup, told *claim, packet []byte) {
	if *m == nil {
		*m = mirror{}
	}
	r := (*m)[told.Source]
	if r == nil {
		r = &reflection{setup.Mesh.NewSource(), map[pla.StreamID]*admission.Claim{}}
		(*m)[told.Source] = r
	}
	c := r.claims[told.Subject]
	if c != nil && (told.Ends || c.Signed == nil) { // only an advertisement is renewed in place
		r.source.Unroute(c)
		delete(r.claims, told.Subject)
		c = nil
	}
	if c == nil {
		c = &admission.Claim{Kind: told.Kind, Subject: told.Subject, Type: told.Type}
	}
	if !told.Ends && told.fill(setup, c, packet) {
		r.claims[told.Subject] = c
		r.source.Route(c)
	}
	if len(r.claims) == 0 {
		delete(*m, told.Source)
	}
}

// fill reports false for a claim that does not verify.
func (told *claim) fill(setup *Setup, c *admission.Claim, packet []byte) bool {
	var err error
	if told.Filter != "" && c.Filter == nil {
		c.Filter, err = filter.Parse(told.Filter)
	}
	if err != nil || told.Kind != pla.KindAdvertisement {
		return err == nil
	}
	signed, err := wire.ParseNotice(told.Chain, packet)
	publisher := setup.Verify(told.Chain)
	if err != nil || publisher == nil || signed.Credential != publisher.Hash() || signed.Verify() != nil {
		return false
	}
	c.Signed, c.Publisher = signed, publisher
	return true
}

func (m *mirror) clear() {
	for _, r := range *m {
		for _, c := range r.claims {
			r.source.Unroute(c)
		}
	}
	*m = nil
}
