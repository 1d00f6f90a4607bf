// Package gossip is what relays tell each other of revocations, trusted roots and
// listings, and what they believe of it. It is specified in docs/shared-defence.md.
package gossip

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

// reviewEvery is how often Run looks for notices to sign anew.
const reviewEvery = time.Hour

// Setup is what a Defence works with.
type Setup struct {
	Authority *authority.Authority
	Desk      *lists.Manager
	Policy    *atomic.Pointer[policies.Policy]
	Log       *slog.Logger
	// Announce floods one of ours. It is quick, safe for concurrent use, and never calls back.
	Announce func(*wire.Notice)
}

// A Gossip is safe for concurrent use.
type Gossip struct {
	setup     Setup
	announcer *announcer
}

// New returns a Gossip.
func New(setup Setup) *Gossip {
	return &Gossip{setup: setup, announcer: newAnnouncer(setup)}
}

// Run announces what the relay has to say until ctx ends: at the start, after each change,
// and again long before it expires.
func (d *Gossip) Run(ctx context.Context) {
	review := time.NewTicker(reviewEvery)
	defer review.Stop()
	listsChanged, authorityChanged := d.setup.Desk.Watch(), d.setup.Authority.Watch()
	for trustChanged := true; ; {
		now, trust := time.Now(), d.setup.Authority.Trust()
		if trustChanged {
			d.announcer.announceAll(now, trust, pla.KindTrust, charters(now, trust))
			d.announcer.announceAll(now, trust, pla.KindRevocation, revocations(trust))
			d.setup.Desk.ReviewReports(now)
		}
		d.announcer.announceAll(now, trust, pla.KindListing, d.listings(now))
		select {
		case <-ctx.Done():
			return
		case <-listsChanged:
			trustChanged = false
		case <-d.announcer.recalled:
			trustChanged = false
		case <-authorityChanged:
			trustChanged = true
		case <-review.C:
			trustChanged = true
		}
	}
}

// Hear takes a notice whose signature has been verified, and whose chain by is trusted
// and not revoked. It may write to the store. If pass is set the notice is to be kept and
// spread; a reject blames the neighbour that sent it.
//
// What one relay rejects, no relay passes, whatever its roots, policy and clock.
func (d *Gossip) Hear(now time.Time, n *wire.Notice, by *identity.Credential) (pass bool, reject *wire.Refusal) {
	switch n.Kind {
	case pla.KindRevocation:
		return d.hearRevocation(now, n, by)
	case pla.KindTrust:
		return d.hearTrust(now, n, by)
	case pla.KindListing:
		return d.hearListing(now, n, by)
	}
	return false, nil
}

// Blame lists a neighbouring relay for the policy's ladder.list time.
func (d *Gossip) Blame(now time.Time, relay *identity.Credential, why string) {
	d.setup.Desk.Blame(now, relay, why, now.Add(time.Duration(d.setup.Policy.Load().Ladder.List)))
}

// inForce is asked of whoever revokes or names roots. By the signed time alone, a former
// admin could do that by backdating.
func inForce(now time.Time, by *identity.Credential) bool { return by.ValidAt(now) == nil }

// parse reads a body. The refusal leaves out the parser's error, which quotes the peer.
func parse[Body any](text []byte, what string) (body Body, _ *wire.Refusal) {
	if json.Unmarshal(text, &body) != nil {
		return body, unreadable(what)
	}
	return body, nil
}

func unreadable(what string) *wire.Refusal {
	return wire.Refuse(wire.Malformed, "a notice of %s cannot be read; check that both relays speak weir/1", what)
}

func encode[Body any](body Body) []byte {
	// With invalid UTF-8 replaced, no body has a value that could fail.
	text, _ := json.Marshal(body, lenient)
	return text
}
