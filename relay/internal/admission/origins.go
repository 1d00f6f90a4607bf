package admission

import (
	"cmp"
	"crypto/subtle"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/ratelimit"
)

const (
	// These hold for each root, so that one organisation cannot crowd out another.
	maxOrigins       = 1 << 16
	maxOriginStreams = 1 << 18
	// listsAnswerLife is how long an answer about revocations and listings is used.
	listsAnswerLife = 250 * time.Millisecond
	// reordering is how far apart in signed time an origin's streams may arrive, since
	// an ingress holds some of them back.
	reordering = 5 * time.Second
)

var (
	errOrigins       = wire.Defer(wire.Unavailable, 0, "this relay is tracking too many publishers of one organisation")
	errOriginStreams = wire.Defer(wire.Rate, 0, "the publisher or its organisation has too many live streams; send many events per run")
)

// origins are the publishers whose packets come through other relays. Nothing that a
// forwarder does to an origin touches the same identity's state as a client.
type origins struct {
	byKey sync.Map // from originKey to *origin; packets only read it

	mu    sync.Mutex // for adding and removing; comes after an origin's
	roots map[identity.ID]*rootUsage
}

type originKey struct{ root, id identity.ID }

// A rootUsage counts what the origins under one root hold.
type rootUsage struct {
	origins int // belongs to origins.mu
	streams atomic.Int64
}

type origin struct {
	root *rootUsage

	mu        sync.Mutex
	used      time.Time
	removed   bool
	key       *pla.PublicKey
	streams   *pla.Window[struct{}]
	allowance ratelimit.Bucket // on the clock of its signed times
	ads       claimSet
	judged    *identity.Credential
	judgedAt  time.Time
	refusal   *wire.Refusal
}

// lockOrigin returns a publisher's origin, locked, unless what it signed at that time is to be refused.
func (g *Gate) lockOrigin(now time.Time, cred *identity.Credential, signed time.Time) (*origin, *wire.Refusal) {
	o, r := g.origins.obtain(now, cred)
	if r != nil {
		return nil, r
	}
	r = cmp.Or(o.checkPublisher(now, g.setup.Lists, cred), wire.CheckDates("a publisher", cred, signed))
	if r != nil {
		o.mu.Unlock()
		return nil, r
	}
	return o, nil
}

// obtain returns a publisher's origin, locked.
func (t *origins) obtain(now time.Time, cred *identity.Credential) (*origin, *wire.Refusal) {
	key := originKey{cred.Root(), cred.ID()}
	for {
		found, ok := t.byKey.Load(key)
		if !ok {
			if !t.add(now, key) {
				return nil, errOrigins
			}
			continue
		}
		o := found.(*origin)
		o.mu.Lock()
		if !o.removed {
			o.used = now
			return o, nil
		}
		o.mu.Unlock()
	}
}

// add reports false if the root has no room.
func (t *origins) add(now time.Time, key originKey) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	root := cmp.Or(t.roots[key.root], new(rootUsage))
	if root.origins >= maxOrigins {
		return false
	}
	_, known := t.byKey.LoadOrStore(key, &origin{root: root, used: now, streams: pla.NewWindow[struct{}](maxIdentityStreams)})
	if !known {
		root.origins++
		t.roots[key.root] = root
	}
	return true
}

func (t *origins) prune(now time.Time) {
	streams := map[*rootUsage]int{}
	for key, found := range t.byKey.Range {
		o := found.(*origin)
		o.mu.Lock()
		live := o.streams.Live(now)
		streams[o.root] += live
		if live == 0 && o.ads.count == 0 && now.Sub(o.used) > time.Minute {
			t.remove(key.(originKey), o)
		}
		o.mu.Unlock()
	}
	for root, live := range streams {
		root.streams.Store(int64(live))
	}
}

func (t *origins) remove(key originKey, o *origin) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byKey.Delete(key)
	o.removed = true
	o.root.origins--
	if o.root.origins == 0 {
		delete(t.roots, key.root)
	}
}

// refuseRelay refuses a relay as a publisher. Its grants say what it carries, and would otherwise
// let it advertise all of that.
func refuseRelay(cred *identity.Credential) *wire.Refusal {
	if !cred.Has(identity.RoleRelay) {
		return nil
	}
	return wire.Refuse(wire.NotGranted, "%q is a relay, and what a relay publishes or advertises crosses no link; publish from a home made by `weir issue --publish`", cred.Name())
}

// checkPublisher refuses a publisher that is revoked or listed here, or is a relay.
func (o *origin) checkPublisher(now time.Time, lists Lists, cred *identity.Credential) *wire.Refusal {
	if r := refuseRelay(cred); r != nil {
		return r
	}
	if o.judged != cred {
		a, ahead := cred.Allowance(), reordering.Seconds()
		o.allowance.SetLimit(now.Add(-pla.TransitTolerance), ratelimit.Limit{
			Events: a.Events, Burst: a.Burst + int(min(a.Events*ahead, 1<<30)),
			Bytes: a.Bytes, ByteBurst: a.ByteBurst + int(min(a.Bytes*ahead, 1<<30)),
		})
	}
	if o.judged != cred || now.Sub(o.judgedAt) >= listsAnswerLife {
		o.judged, o.judgedAt, o.refusal = cred, now, lists.Refuse(cred)
	}
	return o.refusal
}

// atIngress returns a header whose stream stands for the packet's at its ingress alone. After a
// failover, the later part of a stream can overtake the earlier, which is then no duplicate.
func atIngress(b *Burst) pla.Header {
	h := b.Header
	subtle.XORBytes(h.Stream[:], h.Stream[:], h.Ingress[:])
	return h
}

// take makes duplicates of a verified packet's events, and of all before them.
func (o *origin) take(now time.Time, b *Burst) *wire.Refusal {
	h := atIngress(b)
	s, r := openStream(now, o.streams, &h, &o.root.streams, maxOriginStreams, errOriginStreams)
	if r == nil {
		s.Take(b.First + uint64(b.Leaves[len(b.Leaves)-1].Index))
	}
	return r
}

// keyOf returns the key that a packet of the origin names. It needs o.mu.
func (o *origin) keyOf(b *Burst) (_ *pla.PublicKey, err error) {
	if o.key == nil {
		o.key, err = pla.NewPublicKey(b.Signer[:])
	}
	return o.key, err
}
