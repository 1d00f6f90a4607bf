package link

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/chore"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/mesh"
)

const (
	// The wait before dialling again doubles from the first to the last, with jitter.
	firstRedial, lastRedial = 100 * time.Millisecond, 2 * time.Second
	// steady is how long a link must have lasted for the waits to start over.
	steady = 5 * time.Second

	refusedPeer = "this relay refused the other"
)

// A seat is an address that the relay keeps a link to.
type seat struct {
	address string

	mu      sync.Mutex
	relay   *identity.Credential // last found there
	failure *wire.Refusal        // of the latest try, if it made no link
	since   time.Time
}

// Accept takes over a connection on which a relay, known by cred, has asked for a link.
// shown is the credential in its hello, if that has been renewed.
func (k *Keeper) Accept(stream *conn.Conn, cred, shown *identity.Credential, offer *wire.LinkOffer) *wire.Refusal {
	c := k.newLink(stream, cred)
	c.offer, c.keepalive = *offer, time.Duration(k.setup.Policy.Load().Connections.Keepalive)
	welcome := wire.Welcome{KeepaliveMS: c.keepalive.Milliseconds(), Link: &k.offer}
	if cred != shown {
		welcome.Credential = cred.String()
	}
	c.opening = wire.AppendMessage(nil, wire.KindWelcome, &welcome)
	if r := k.checkPeer(c.self, cred); r != nil {
		return r
	}
	if r := c.checkListing(lists.WithoutWaiting(context.Background()), true); r != nil {
		return r
	}
	return k.join(c)
}

func (k *Keeper) checkPeer(self, cred *identity.Credential) *wire.Refusal {
	switch {
	case !cred.Has(identity.RoleRelay):
		return wire.Refuse(wire.NotGranted, "%q has no relay role; only a home made by `weir init`, or by `weir issue --role relay`, can link", cred.Name())
	case cred.ID() == self.ID():
		return errSelf
	case len(mesh.SharedTypes(self, cred)) == 0:
		return wire.Refuse(wire.NotGranted, "%q and %q are granted no type in common; check their grants, and the types given to `weir trust add`", self.Name(), cred.Name())
	default:
		return nil
	}
}

func (k *Keeper) keepDialling(ctx context.Context, s *seat) {
	backoff := chore.Backoff{First: firstRedial, Max: lastRedial}
	for {
		for k.setup.Cluster.Lead() != nil {
			if !chore.Sleep(ctx, firstRedial) {
				return
			}
		}
		began := time.Now()
		c, r := k.dial(ctx, s)
		if ctx.Err() != nil {
			return
		}
		if s.note(r) {
			k.setup.Log.Warn("cannot link to a relay, and will keep trying", "address", s.address, "code", r.Reason, "why", r.Message)
		}
		var retryAfter time.Duration
		if r != nil {
			retryAfter = min(r.Retry(), lastRedial/5) // with the jitter, at most lastRedial
		} else {
			select {
			case <-ctx.Done():
				return
			case <-c.detached:
			}
			if time.Since(began) > steady {
				backoff.Reset()
			}
		}
		if !backoff.Wait(ctx, retryAfter) {
			return
		}
	}
}

// note reports whether a try has failed in a new way.
func (s *seat) note(failure *wire.Refusal) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	news := failure != nil && (s.failure == nil || s.failure.Reason != failure.Reason)
	if s.failure = failure; news {
		s.since = time.Now()
	}
	return news && failure.Message != errTwice.Message
}

// dial returns the link to the relay at a seat, which may be one that that relay made.
func (k *Keeper) dial(ctx context.Context, s *seat) (*link, *wire.Refusal) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(k.setup.Policy.Load().Connections.HandshakeTimeout))
	defer cancel()
	raw, err := k.setup.Dial(ctx, "tcp", s.address)
	if err != nil {
		return nil, wire.Failure("cannot reach", s.address, err, false)
	}
	keep := context.AfterFunc(ctx, func() { raw.Close() })
	c, err := k.greet(ctx, s, raw)
	if !keep() {
		err = errors.New("it did not answer in time")
	}
	if err == nil && c.Raw() == raw {
		if r := k.join(c); r != nil {
			err = r
		}
	}
	if err != nil || c.Raw() != raw {
		raw.Close()
	}
	if err != nil {
		return nil, wire.Failure("had no greeting from", s.address, err, false)
	}
	return c, nil
}

func (k *Keeper) greet(ctx context.Context, s *seat, raw net.Conn) (*link, error) {
	trust := k.setup.Authority.Refresh(time.Now())
	stream := conn.New(raw, nil)
	stream.StartTLS(trust.TLS, tls.Client)
	hello, key, err := wire.ReadHello(stream.TLS)
	if err != nil {
		return nil, err
	}
	k.setup.Authority.LearnSuccessions(time.Now(), hello.Statements)
	trust = k.setup.Authority.Trust()
	shown, r := checkHello(trust, hello, key)
	if r != nil {
		return nil, r
	}
	s.mu.Lock()
	s.relay = shown
	s.mu.Unlock()
	if c := k.find(shown.ID()); c != nil {
		return c, nil
	}
	c := k.newLink(stream, shown)
	c.dialled, c.address = true, s.address
	if r := cmp.Or(k.checkPeer(c.self, shown), c.checkCredential(trust), c.checkListing(ctx, true)); r != nil {
		return nil, wire.Refuse(r.Reason, "%s: %s", refusedPeer, r.Message)
	}
	welcome, err := wire.SendHello(stream.TLS, &wire.Hello{Credential: c.self.String(), Statements: trust.Successions(), Link: &k.offer})
	if r, ok := errors.AsType[*wire.Refusal](err); ok && r.Reason == wire.Untrusted {
		return nil, wire.Refuse(r.Reason, "%s; if it is another organisation's, its operator must run `weir trust add` too", r.Message)
	}
	if err != nil {
		return nil, err
	}
	if welcome.Link == nil {
		return nil, wire.Refuse(wire.Malformed, "the relay at %s does not take links; upgrade it", s.address)
	}
	c.offer, c.keepalive = *welcome.Link, time.Duration(max(1000, min(welcome.KeepaliveMS, time.Hour.Milliseconds())))*time.Millisecond
	if welcome.Credential != "" {
		c.adopt(welcome.Credential)
	}
	return c, nil
}

func checkHello(trust *authority.Trust, hello *wire.Hello, key ed25519.PublicKey) (*identity.Credential, *wire.Refusal) {
	cred, r := hello.Check(refusedPeer, key, trust.Roots, time.Now())
	if r == nil || r.Reason != wire.Untrusted {
		return cred, r
	}
	return nil, wire.Refuse(r.Reason, "%s; if it is another organisation's, run `weir trust add` with that one's root", r.Message)
}
