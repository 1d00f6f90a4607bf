package home

import (
	"crypto/ed25519"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
)

// These bound what a relay can make a client remember.
const maxRevoked, maxSuccessions = 1 << 17, 64

// A Client is who a client is and whom it trusts. It greets a relay, and keeps what the relay
// says of renewals, revocations and roots. It is safe for concurrent use.
//
// Failing to save is not an error: a home may be
// read-only, and the relay says the same again at the next connection.
type Client struct {
	Hints bool // its hello asks for them; set it before the first greeting

	home *Home // nil if nothing is saved

	credential atomic.Pointer[identity.Credential]
	trust      atomic.Pointer[trustedRoots]
	revoked    atomic.Pointer[identity.Revocations]
}

type trustedRoots struct {
	roots      identity.Roots
	statements []string // what the roots rest on
}

// NewClient returns the client with the identity id, which lives in h if that is not nil.
func NewClient(id *identity.Identity, h *Home) (_ *Client, err error) {
	if id.Credential == nil {
		return nil, errors.New("the identity has no credential; ask the relay's operator for one")
	}
	c, trust, revoked := &Client{home: h}, trustedRoots{roots: id.Roots}, identity.Revocations{}
	if h != nil {
		trust.statements = h.Statements()
		revoked, err = h.Revoked()
	}
	c.credential.Store(id.Credential)
	c.trust.Store(&trust)
	c.revoked.Store(&revoked)
	return c, err
}

// Credential returns the client's latest credential.
func (c *Client) Credential() *identity.Credential { return c.credential.Load() }

// Roots returns the roots that the client trusts.
func (c *Client) Roots() identity.Roots { return c.trust.Load().roots }

// Statements returns what those roots rest on. The caller must not change them.
func (c *Client) Statements() []string { return c.trust.Load().statements }

// Revoked returns the revocations that the client knows of.
func (c *Client) Revoked() identity.Revocations { return *c.revoked.Load() }

// Learn takes a renewed or a trust frame from the relay that gave g.
func (c *Client) Learn(g *Greeting, kind wire.Kind, body []byte) error {
	if kind == wire.KindRenewed {
		return c.adoptCredential(string(body))
	}
	trust, err := wire.ParseMessage[wire.Trust](body)
	if err != nil {
		return err
	}
	// Another organisation's relay has no say in whom this client trusts.
	if _, foreign := g.Relay.Voucher(); foreign {
		if trust.Statements != nil {
			c.adoptRoots(c.rootsFollowing(*trust.Statements))
		}
		return nil
	}
	if trust.Statements != nil {
		c.adoptRoots(c.rootsWith(*trust.Statements))
	}
	return c.addRevoked(trust.Revoked)
}

// OpenCursor opens a durable subscription in the client's home.
func (c *Client) OpenCursor(name, eventType string) (*CursorFile, *wire.Cursor, error) {
	if c.home == nil {
		return nil, nil, errNoHome
	}
	return c.home.OpenCursor(name, eventType)
}

func (c *Client) adoptCredential(chain string) error {
	cred, err := c.Roots().Verify(chain)
	if err != nil || cred.ID() != c.Credential().ID() {
		return wire.Refuse(wire.Untrusted, "the relay sent a renewal that is not this client's; check that it is the right relay")
	}
	c.credential.Store(cred)
	if c.home != nil {
		_ = c.home.SaveCredential(cred)
	}
	return nil
}

// rootsWith puts a relay's vouches in place of the known ones. Successions are kept,
// and come first, so that a replaced root cannot name another successor.
func (c *Client) rootsWith(statements []string) (identity.Roots, []string) {
	known := c.trust.Load()
	return known.roots.With(time.Now(), identity.MergeStatements(identity.Successions(known.statements), statements))
}

// rootsFollowing takes only the successions in some statements. A root signs each, so anyone may bring them.
func (c *Client) rootsFollowing(statements []string) (identity.Roots, []string) {
	known := c.trust.Load()
	all := identity.MergeStatements(slices.Clone(known.statements), identity.Successions(statements))
	if roots, believed := known.roots.With(time.Now(), all); len(believed) > len(known.statements) && len(identity.Successions(believed)) <= maxSuccessions {
		return roots, believed
	}
	return known.roots, known.statements
}

func (c *Client) adoptRoots(roots identity.Roots, statements []string) {
	old := c.trust.Swap(&trustedRoots{roots, statements})
	if c.home != nil && !slices.Equal(statements, old.statements) {
		_ = c.home.SaveStatements(statements)
	}
}

func (c *Client) addRevoked(entries []string) error {
	if len(entries) == 0 {
		return nil
	}
	all := c.Revoked().With(entries...)
	if all.Len() > maxRevoked || slices.ContainsFunc(entries, func(e string) bool { return len(e) > 80 || len(strings.Fields(e)) != 1 }) {
		return wire.Unexpected(wire.KindTrust)
	}
	c.revoked.Store(&all)
	if c.home != nil {
		_ = c.home.SaveRevoked(all)
	}
	return nil
}

// A Greeting is what the opening exchange settled.
type Greeting struct {
	Relay                            *identity.Credential
	Skew                             time.Duration // how far the relay's clock is ahead
	Keepalive                        time.Duration
	Credit                           wire.Credit
	Marks                            bool // a subscription may choose its [wire.Spam]
	Atomic, Current, Replies, Groups bool // as in [wire.Welcome]
	Echo                             bool // likewise
}

// Greet runs the opening exchange. It shows the client's credential only to a relay
// that has passed.
func (c *Client) Greet(conn *wire.Conn) (*Greeting, error) {
	hello, key, err := wire.ReadHello(conn)
	if err != nil {
		return nil, err
	}
	g := &Greeting{Skew: time.Until(hello.Time)}
	if g.Relay, err = c.checkRelay(hello, key); err != nil {
		return nil, err
	}
	own := &wire.Hello{Credential: c.Credential().String(), Revoked: wire.Digest(c.Revoked()), Marks: true, Hints: c.Hints}
	if _, foreign := g.Relay.Voucher(); foreign {
		own.Statements = identity.Successions(c.Statements()) // it may not have heard of the client's new root
	}
	welcome, err := wire.SendHello(conn, own)
	if err == nil && welcome.Credential != "" {
		err = c.adoptCredential(welcome.Credential)
	}
	if err != nil {
		return nil, err
	}
	g.Credit, g.Marks, g.Echo = welcome.Credit, welcome.Marks, welcome.Echo
	g.Atomic, g.Current = welcome.Atomic, welcome.Current
	g.Replies, g.Groups = welcome.Replies, welcome.Groups
	g.Keepalive = time.Duration(max(1000, min(welcome.KeepaliveMS, time.Hour.Milliseconds()))) * time.Millisecond
	return g, nil
}

// checkRelay takes the statements of a relay under the client's own roots. Another
// organisation's relay must pass by what the client already knows, and the successors of that.
func (c *Client) checkRelay(hello *wire.Hello, key ed25519.PublicKey) (*identity.Credential, error) {
	roots, statements := c.rootsWith(hello.Statements)
	relay, err := wire.CheckRelay(hello, key, roots)
	own := false
	if err == nil {
		_, foreign := relay.Voucher()
		own = !foreign
	}
	if r, _ := errors.AsType[*wire.Refusal](err); !own && (r == nil || r.Reason == wire.Untrusted) {
		roots, statements = c.rootsFollowing(hello.Statements)
		relay, err = wire.CheckRelay(hello, key, roots)
	}
	if err != nil {
		return nil, err
	}
	if err := c.Revoked().Check(relay); err != nil {
		return nil, wire.Refuse(wire.Untrusted, "%s: %v", wire.RefusedRelay, err)
	}
	c.adoptRoots(roots, statements)
	return relay, nil
}
