package admission

import (
	"maps"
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
	// standingLife is how long an answer about revocations and listings is used.
	standingLife = 250 * time.Millisecond
	// reordering is how far apart in signed time an origin's streams may arrive, since
	// an ingress holds some of them back.
	reordering = 5 * time.Second
)

var (
	errOrigins       = wire.Defer(wire.Unavailable, 0, "this relay is tracking too many publishers of one organisation")
	errOriginStreams = wire.Defer(wire.Rate, 0, "the publisher or its organisation has too many live streams; send many events per run")
)

// origins are the publishers whose packets come through other relays. Nothing that a
// forwarder does to an origin touches the same identity's party.
type origins struct {
	mu     sync.Mutex // comes before an origin's
	realms map[identity.ID]*realm
}

// A realm is the origins under one root.
type realm struct {
	origins map[identity.ID]*origin
	streams atomic.Int64
}

type origin struct {
	realm *realm
	used  time.Time // belongs to origins.mu

	mu        sync.Mutex
	key       *pla.PublicKey
	streams   *pla.Window[struct{}]
	allowance ratelimit.Bucket // on the clock of its signed times
	ads       claimSet
	judged    *identity.Credential
	judgedAt  time.Time
	refusal   *wire.Refusal
}

// obtain returns a publisher's origin, locked.
func (t *origins) obtain(now time.Time, cred *identity.Credential) (*origin, *wire.Refusal) {
	t.mu.Lock()
	if t.realms == nil {
		t.realms = map[identity.ID]*realm{}
	}
	r := t.realms[cred.Root()]
	if r == nil {
		r = &realm{origins: map[identity.ID]*origin{}}
		t.realms[cred.Root()] = r
	}
	o := r.origins[cred.ID()]
	if o == nil {
		if len(r.origins) >= maxOrigins {
			t.mu.Unlock()
			return nil, errOrigins
		}
		o = &origin{realm: r, streams: pla.NewWindow[struct{}](maxPartyStreams)}
		r.origins[cred.ID()] = o
	}
	o.used = now
	t.mu.Unlock()
	o.mu.Lock()
	return o, nil
}

func (t *origins) sweep(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.realms {
		var streams int
		maps.DeleteFunc(r.origins, func(_ identity.ID, o *origin) bool {
			o.mu.Lock()
			defer o.mu.Unlock()
			live := o.streams.Live(now)
			streams += live
			return live == 0 && o.ads.count == 0 && now.Sub(o.used) > time.Minute
		})
		r.streams.Store(int64(streams))
	}
	maps.DeleteFunc(t.realms, func(_ identity.ID, r *realm) bool { return len(r.origins) == 0 })
}

// standing refuses a publisher that is revoked or listed here, or is a relay. A relay's grants
// say what it carries, and would otherwise let it advertise all of that.
func (o *origin) standing(now time.Time, g *Gate, cred *identity.Credential) *wire.Refusal {
	if cred.Has(identity.RoleRelay) {
		return wire.Refuse(wire.NotGranted, "%q is a relay, and what a relay publishes or advertises crosses no link; publish from a home made by `weir issue --publish`", cred.Name())
	}
	if o.judged != cred {
		a, ahead := cred.Allowance(), reordering.Seconds()
		o.allowance.SetLimit(now.Add(-pla.TransitTolerance), ratelimit.Limit{
			Events: a.Events, Burst: a.Burst + int(min(a.Events*ahead, 1<<30)),
			Bytes: a.Bytes, ByteBurst: a.ByteBurst + int(min(a.Bytes*ahead, 1<<30)),
		})
	}
	if o.judged != cred || now.Sub(o.judgedAt) >= standingLife {
		o.judged, o.judgedAt, o.refusal = cred, now, g.setup.Lists.Refuse(cred)
	}
	return o.refusal
}

// take makes duplicates of a verified packet's events, and of all before them.
func (o *origin) take(now time.Time, b *Burst) *wire.Refusal {
	known := o.streams.Find(&b.Header) != nil
	if !known && o.realm.streams.Load() >= maxOriginStreams && o.streams.Live(now) >= fewStreams {
		return errOriginStreams
	}
	s, err := o.streams.Open(&b.Header, now)
	if err != nil {
		return errOriginStreams
	}
	if !known {
		o.realm.streams.Add(1)
	}
	s.Take(b.First + uint64(b.Leaves[len(b.Leaves)-1].Index))
	return nil
}
