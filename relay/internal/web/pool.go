package web

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/client/proxy"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/quota"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/devices"
)

const (
	maxPlaces = 4096
	// placeIdle is how long a place stays after its last request.
	placeIdle  = time.Minute
	sweepEvery = 15 * time.Second
)

// A pool has a place for each device that is active, at each of its addresses.
type pool struct {
	policy  func() *policies.Policy
	host    func(*devices.Login, net.Addr) (*proxy.Hosted, error)
	filled  chan struct{} // has a value once a place has been made
	closing sync.WaitGroup

	mu     sync.Mutex
	places map[device][]*place
	ledger *quota.Ledger
}

// A device is one until its password is reset.
type device struct {
	holder   identity.ID
	password [8]byte
}

// A place is a proxy that the requests of one device from one address share.
type place struct {
	device  device
	addr    netip.Addr
	charges []quota.Charge
	// await connects the proxy, or waits for the request that is doing so.
	await func() error

	// These are under the pool's lock. Whoever has awaited the proxy may use it without.
	proxy  *proxy.Hosted
	failed bool
	users  int
	used   time.Time
}

func newPool(policy func() *policies.Policy, host func(*devices.Login, net.Addr) (*proxy.Hosted, error)) *pool {
	return &pool{policy: policy, host: host, filled: make(chan struct{}, 1), places: map[device][]*place{}, ledger: quota.NewLedger()}
}

// enter returns a place that stays until leave.
func (p *pool) enter(login *devices.Login, c *caller, path string) (*place, *wire.Refusal) {
	d, addr := device{login.Credential.Holder(), login.PasswordID()}, c.peer.Addr()
	p.mu.Lock()
	defer p.mu.Unlock()
	// A job or a request may be answered from another address than it was taken at.
	at := slices.IndexFunc(p.places[d], func(x *place) bool { return x.proxy != nil && x.proxy.Holds(path) })
	if at < 0 {
		at = slices.IndexFunc(p.places[d], func(x *place) bool { return x.addr == addr && x.works() })
	}
	if at >= 0 {
		p.places[d][at].users++
		return p.places[d][at], nil
	}
	x := &place{device: d, addr: addr, charges: placeCharges(p.policy(), login.Credential, addr), users: 1}
	if r := p.makeRoom(x.charges); r != nil {
		return nil, r
	}
	from := c.RemoteAddr()
	x.await = sync.OnceValue(func() error {
		hosted, err := p.host(login, from)
		p.mu.Lock()
		defer p.mu.Unlock()
		x.proxy, x.failed = hosted, err != nil
		return err
	})
	p.ledger.Pay(x.charges)
	p.places[d] = append(p.places[d], x)
	async.Wake(p.filled)
	return x, nil
}

// works is false once a place has lost its connection. The next request then asks the relay anew, so it
// meets a new grant or the end of a ban at once.
func (x *place) works() bool { return !x.failed && (x.proxy == nil || x.proxy.Connected()) }

// spare reports whether closing a place would cost its device nothing.
func (x *place) spare() bool { return x.users == 0 && (!x.works() || !x.proxy.Busy()) }

func (p *pool) leave(x *place) {
	p.mu.Lock()
	defer p.mu.Unlock()
	x.users--
	x.used = time.Now()
	if x.users == 0 && !x.works() {
		p.remove(x)
	}
}

// makeRoom closes the spare places that have been unused for longest, of the accounts that are full. It needs p.mu.
func (p *pool) makeRoom(charges []quota.Charge) *wire.Refusal {
	for {
		full := p.ledger.Overdraft(time.Now(), charges, nil)
		if full == nil {
			return nil
		}
		var oldest *place
		for _, places := range p.places {
			for _, x := range places {
				if (oldest == nil || x.used.Before(oldest.used)) && x.chargedTo(full.Account) && x.spare() {
					oldest = x
				}
			}
		}
		if oldest == nil {
			return wire.Defer(wire.Rate, time.Second, "%s has its limit of %d devices that are active over HTTPS, counting each of their addresses; "+
				"end some streams, or use MQTT", full.Quota, full.Limit)
		}
		p.remove(oldest)
	}
}

func (x *place) chargedTo(a quota.Account) bool {
	return slices.ContainsFunc(x.charges, func(c quota.Charge) bool { return c.Account == a })
}

// remove closes a place that has no users. It needs p.mu.
func (p *pool) remove(x *place) {
	p.ledger.Refund(x.charges)
	p.places[x.device] = slices.DeleteFunc(p.places[x.device], func(other *place) bool { return other == x })
	if len(p.places[x.device]) == 0 {
		delete(p.places, x.device)
	}
	if x.proxy != nil {
		p.closing.Go(x.proxy.Close)
	}
}

// removeIf reports whether any place is left.
func (p *pool) removeIf(due func(*place) bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, places := range p.places {
		for _, x := range slices.Clone(places) {
			if due(x) {
				p.remove(x)
			}
		}
	}
	return len(p.places) > 0
}

// closeIdle runs until ctx ends, and sleeps while there is no place.
func (p *pool) closeIdle(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.filled:
		}
		for left := true; left && async.Sleep(ctx, sweepEvery); {
			left = p.removeIf(func(x *place) bool { return x.spare() && (!x.works() || time.Since(x.used) >= placeIdle) })
		}
	}
}

// close is for when no request is left.
func (p *pool) close() {
	p.removeIf(func(*place) bool { return true })
	p.closing.Wait()
}
