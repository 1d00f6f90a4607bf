package cluster

import (
	"sync"
	"sync/atomic"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// ownClaims are the subscriptions and advertisements of this process's clients, which the leader needs.
type ownClaims struct {
	sources atomic.Uint64

	mu    sync.Mutex
	byKey map[claimKey]*claim
}

// A feed is one source of packets, as the other processes see it.
type feed struct {
	process *Process
	number  uint64 // of a client's connection, or else 0
	flags   uint64 // of all its events
}

// Open makes a Process a [broker.Sink].
func (p *Process) Open(source broker.Source) broker.Feed {
	switch {
	case p.sender == nil || source.Origin == broker.FromCluster:
		return nil
	case source.Origin == broker.FromClient:
		return feed{process: p, number: p.claims.sources.Add(1)}
	case source.Origin == broker.FromReview:
		return feed{process: p, flags: flagReview}
	default:
		return feed{process: p}
	}
}

// Route waits for the other processes, if it is the first subscription here to its type.
func (f feed) Route(c *admission.Claim) {
	change := &claim{claimKey: claimKey{f.number, c.Subject}, Kind: c.Kind, Type: c.Type, Filter: c.Filter.String()}
	if c.Signed != nil {
		change.Chain, change.packet = c.Signed.Chain, c.Signed.Packet
	}
	f.process.changeClaim(change)
	if c.Kind == pla.KindSubscription {
		f.process.want(c.Type)
	}
}

func (f feed) Unroute(c *admission.Claim) {
	old := f.process.changeClaim(&claim{claimKey: claimKey{f.number, c.Subject}, Ends: true})
	if old != nil && old.Kind == pla.KindSubscription {
		f.process.interest.release(old.Type)
	}
}

func (f feed) Publish(b *admission.Burst, _ *outbox.Buffer) {
	f.process.sender.offer(b, f.number, f.flags)
}

func (feed) Congested() bool { return false }

func (p *Process) changeClaim(c *claim) (old *claim) {
	p.claims.mu.Lock()
	defer p.claims.mu.Unlock()
	old = p.claims.byKey[c.claimKey]
	if c.Ends {
		delete(p.claims.byKey, c.claimKey)
	} else {
		p.claims.byKey[c.claimKey] = c
	}
	if p.Follows() {
		p.sender.send(&message{Claim: c}, c.packet)
	}
	return old
}

func (p *Process) sendAllClaims() {
	p.claims.mu.Lock()
	defer p.claims.mu.Unlock()
	p.sender.send(&message{Reset: true}, nil)
	for _, c := range p.claims.byKey {
		p.sender.send(&message{Claim: c}, c.packet)
	}
}

// remoteSources stand for another process's connections in the leader's mesh node, by their numbers.
type remoteSources map[uint64]*remoteSource

type remoteSource struct {
	*mesh.Source
	claims map[pla.StreamID]*admission.Claim
}

func (l *Listener) applyClaim(sources remoteSources, change *claim, packet []byte) {
	source := sources[change.Source]
	if source == nil {
		source = &remoteSource{l.node.NewSource(), map[pla.StreamID]*admission.Claim{}}
		sources[change.Source] = source
	}
	c := source.claims[change.Subject]
	if c != nil && (change.Ends || c.Signed == nil) { // only an advertisement is renewed in place
		source.Unroute(c)
		delete(source.claims, change.Subject)
		c = nil
	}
	if c == nil {
		c = &admission.Claim{Kind: change.Kind, Subject: change.Subject, Type: change.Type}
	}
	if !change.Ends && l.fillClaim(c, change, packet) {
		source.claims[change.Subject] = c
		source.Route(c)
	}
	if len(source.claims) == 0 {
		delete(sources, change.Source)
	}
}

// fillClaim reports false for a claim that does not verify.
func (l *Listener) fillClaim(c *admission.Claim, change *claim, packet []byte) bool {
	var err error
	if change.Filter != "" && c.Filter == nil {
		c.Filter, err = filter.Parse(change.Filter)
	}
	if err != nil || change.Kind != pla.KindAdvertisement {
		return err == nil
	}
	signed, err := wire.ParseNotice(change.Chain, packet)
	publisher := l.setup.Authority.Verify(change.Chain)
	if err != nil || publisher == nil || signed.Credential != publisher.Hash() || signed.Verify() != nil {
		return false
	}
	c.Signed, c.Publisher = signed, publisher
	return true
}

func (sources remoteSources) unrouteAll() {
	for _, source := range sources {
		for _, c := range source.claims {
			source.Unroute(c)
		}
	}
	clear(sources)
}
