package gossip

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/retention"
)

// reviewEvery is how often Run looks for notices to sign anew.
const reviewEvery = time.Hour

// Setup is what a Gossip works with.
type Setup struct {
	Authority *authority.Authority
	Lists     *lists.Manager
	Retention *retention.Table
	Records   *records.DB
	Log       *slog.Logger
}

// A Gossip signs and announces what has changed or is getting old, and takes in what other relays
// announce. It is safe for concurrent use.
type Gossip struct {
	Notices   *Notices
	setup     Setup
	stored    records.Table[sentNotice]
	recovered chan struct{} // nudged when a notice of the relay's own has come back
	kept      keptNotices
	restored  uint64 // when the store last went back in time

	// deciding is held from reading what the relay has decided until that is announced, and comes before mu.
	deciding  sync.Mutex
	announced bool // in this run

	mu   sync.Mutex
	sent map[string]*sentNotice
}

// New returns a Gossip that has loaded what the relay has announced before.
func New(setup Setup) *Gossip {
	g := &Gossip{setup: setup, stored: records.NewTable[sentNotice](setup.Records, "said."), recovered: make(chan struct{}, 1), sent: map[string]*sentNotice{}}
	g.Notices = NewNotices(g)
	setup.Records.LoadOrSkip("the note of an announcement is damaged, and is left out", g.stored.Reader(func(name string, n *sentNotice) (bool, error) {
		g.sent[name] = n
		return false, nil
	}))
	setup.Records.LoadOrSkip("the time of the last restore is damaged", records.NewTable[uint64](setup.Records, "restored").Reader(func(_ string, at *uint64) (bool, error) {
		g.restored = *at
		return false, nil
	}))
	g.loadKept(time.Now())
	// An admin may have given its notice to another process of the cluster.
	setup.Records.Follow(nil, g.stored.Reader(func(_ string, n *sentNotice) (bool, error) {
		if n != nil && n.Signed != nil {
			g.repeat(n)
		}
		return false, nil
	}))
	return g
}

// Run announces what the relay has to say until ctx ends: at the start, after each change,
// and again long before it expires.
func (g *Gossip) Run(ctx context.Context) {
	review := time.NewTicker(reviewEvery)
	defer review.Stop()
	listsChanged, authorityChanged := g.setup.Lists.Watch(), g.setup.Authority.Watch()
	retentionChanged := g.setup.Retention.Watch()
	g.applyKept(time.Now())
	for trustChanged := true; ; {
		g.deciding.Lock()
		g.announceDue(time.Now(), trustChanged)
		g.deciding.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-listsChanged:
			trustChanged = false
		case <-retentionChanged:
			trustChanged = false
		case <-g.recovered:
			trustChanged = true
		case <-authorityChanged:
			trustChanged = true
		case <-review.C:
			g.pruneKept(time.Now())
			trustChanged = true
		}
	}
}

// announceDue needs g.deciding.
func (g *Gossip) announceDue(now time.Time, trustChanged bool) {
	trust := g.setup.Authority.Trust()
	if trustChanged {
		g.announceAll(now, trust, pla.KindTrust, trustBundles(now, trust))
		g.announceAll(now, trust, pla.KindRevocation, g.revocations(trust))
		g.setup.Lists.ReviewReports(now)
	}
	g.announceAll(now, trust, pla.KindRetention, g.retentionPages())
	g.announceAll(now, trust, pla.KindListing, g.listings(now))
	g.announced = true
}

// Verify is as in [Checker].
func (g *Gossip) Verify(chain string) *identity.Credential { return g.setup.Authority.Verify(chain) }

// Apply is as in [Checker]. What one relay rejects, no relay keeps, whatever its roots, policy and clock.
func (g *Gossip) Apply(now time.Time, n *wire.Notice, by *identity.Credential) (keep bool, reject *wire.Refusal) {
	keep, reject = g.apply(now, n, by)
	if keep {
		g.store(n, by)
	}
	return keep, reject
}

func (g *Gossip) apply(now time.Time, n *wire.Notice, by *identity.Credential) (keep bool, reject *wire.Refusal) {
	if g.setup.Lists.Refuse(by) != nil {
		return false, nil //nolint:nilerr // our own lists are no reason to blame the neighbour
	}
	switch n.Kind {
	case pla.KindRevocation:
		return g.applyRevocation(now, n, by)
	case pla.KindTrust:
		return g.applyTrust(now, n, by)
	case pla.KindListing:
		return g.applyListing(now, n, by)
	case pla.KindRetention:
		return g.applyRetention(now, n, by)
	case pla.KindReleaseCount:
		return by.Has(identity.RoleRelay), nil
	}
	return false, nil
}

// validNow is asked of whoever revokes, names roots or states retention. By the signed time alone, a former
// admin or relay could do that by backdating.
func validNow(now time.Time, by *identity.Credential) bool { return by.ValidAt(now) == nil }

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
	text, _ := json.Marshal(body, lenient, json.Deterministic(true))
	return text
}
