package home

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
)

// maxRevoked bounds what a relay can make a client remember.
const maxRevoked = 1 << 17

// A Client is who a client is and whom it trusts. It greets a relay, and keeps what the relay
// says of renewals, revocations and roots. It is safe for concurrent use.
//
// Failing to save is not an error: a home may be
// read-only, and the relay says the same again at the next connection.
type Client struct {
	home *Home // nil if nothing is saved

	mu         sync.Mutex
	credential *identity.Credential
	roots      identity.Roots
	statements []string
	revoked    identity.Revocations
}

// NewClient returns the client with the identity id, which lives in h if that is not nil.
func NewClient(id *identity.Identity, h *Home) (c *Client, err error) {
	if id.Credential == nil {
		return nil, errors.New("the identity has no credential; ask the relay's operator for one")
	}
	c = &Client{home: h, credential: id.Credential, roots: id.Roots}
	if h != nil {
		c.statements = h.Statements()
		c.revoked, err = h.Revoked()
	}
	return c, err
}

// Credential returns the client's latest credential.
func (c *Client) Credential() *identity.Credential {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.credential
}

// Roots returns the roots that the client now trusts.
func (c *Client) Roots() identity.Roots {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.roots
}

// Statements returns what those roots rest on. The caller must not change them.
func (c *Client) Statements() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.statements
}

// Revoked returns the revocations that the client knows of.
func (c *Client) Revoked() identity.Revocations {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.revoked
}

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
		return nil, nil, errors.New("a durable subscription keeps its cursor in a home; set Config.Home")
	}
	return c.home.OpenCursor(name, eventType)
}

func (c *Client) adoptCredential(chain string) error {
	cred, err := c.Roots().Verify(chain)
	if err != nil || cred.ID() != c.Credential().ID() {
		return wire.Refuse(wire.Untrusted, "the relay sent a renewal that is not this client's; check that it is the right relay")
	}
	c.mu.Lock()
	c.credential = cred
	c.mu.Unlock()
	if c.home != nil {
		_ = c.home.SaveCredential(cred)
	}
	return nil
}

// rootsWith puts a relay's vouches in place of the known ones. Successions are kept,
// and come first, so that a replaced root cannot name another successor.
func (c *Client) rootsWith(statements []string) (identity.Roots, []string) {
	c.mu.Lock()
	roots, kept := c.roots, slices.Clone(c.statements)
	c.mu.Unlock()
	kept = slices.DeleteFunc(kept, func(s string) bool { return strings.Contains(s, "~") })
	for _, s := range statements {
		if !slices.Contains(kept, s) {
			kept = append(kept, s)
		}
	}
	return roots.With(time.Now(), kept)
}

func (c *Client) adoptRoots(roots identity.Roots, statements []string) {
	c.mu.Lock()
	changed := !slices.Equal(statements, c.statements)
	c.roots, c.statements = roots, statements
	c.mu.Unlock()
	if changed && c.home != nil {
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
	c.mu.Lock()
	c.revoked = all
	c.mu.Unlock()
	if c.home != nil {
		_ = c.home.SaveRevoked(all)
	}
	return nil
}
