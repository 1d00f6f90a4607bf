// Package party is a client's side of who it is and whom it trusts. It greets a
// relay, and keeps what the relay tells it of renewals, revocations and roots.
package party

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/wire"
)

// maxRevoked bounds what a relay can make a client remember.
const maxRevoked = 1 << 17

// A Party is safe for concurrent use. Failing to save is not an error: a home may be
// read-only, and the relay says the same again at the next connection.
type Party struct {
	home *home.Home // nil if nothing is saved

	mu         sync.Mutex
	credential *identity.Credential
	roots      identity.Roots
	statements []string
	revoked    identity.Revocations
}

// New returns the party id, which lives in h if that is not nil.
func New(id *identity.Identity, h *home.Home) (p *Party, err error) {
	if id.Credential == nil {
		return nil, errors.New("the identity has no credential; ask the relay's operator for one")
	}
	p = &Party{home: h, credential: id.Credential, roots: id.Roots}
	if h != nil {
		p.statements = h.Statements()
		p.revoked, err = h.Revoked()
	}
	return p, err
}

// Credential returns the party's latest credential.
func (p *Party) Credential() *identity.Credential {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.credential
}

// Roots returns the roots that the party now trusts.
func (p *Party) Roots() identity.Roots {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.roots
}

// Statements returns what those roots rest on. The caller must not change them.
func (p *Party) Statements() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.statements
}

// Revoked returns the revocations that the party knows of.
func (p *Party) Revoked() identity.Revocations {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.revoked
}

// Learn takes a renewed or a trust frame from the relay that gave g.
func (p *Party) Learn(g *Greeting, kind wire.Kind, body []byte) error {
	if kind == wire.KindRenewed {
		return p.adoptCredential(string(body))
	}
	trust, err := wire.ParseMessage[wire.Trust](body)
	if err != nil {
		return err
	}
	// Another organisation's relay has no say in whom this party trusts.
	if _, foreign := g.Relay.Voucher(); foreign {
		return nil
	}
	if trust.Statements != nil {
		p.adoptRoots(p.rootsWith(*trust.Statements))
	}
	return p.addRevoked(trust.Revoked)
}

// OpenCursor opens a durable subscription in the party's home.
func (p *Party) OpenCursor(name, eventType string) (*home.CursorFile, *wire.Cursor, error) {
	if p.home == nil {
		return nil, nil, errors.New("a durable subscription keeps its cursor in a home; set Config.Home")
	}
	return p.home.OpenCursor(name, eventType)
}

func (p *Party) adoptCredential(chain string) error {
	cred, err := p.Roots().Verify(chain)
	if err != nil || cred.ID() != p.Credential().ID() {
		return wire.Refuse(wire.Untrusted, "the relay sent a renewal that is not this client's; check that it is the right relay")
	}
	p.mu.Lock()
	p.credential = cred
	p.mu.Unlock()
	if p.home != nil {
		_ = p.home.SaveCredential(cred)
	}
	return nil
}

// rootsWith puts a relay's vouches in place of the known ones. Successions are kept,
// and come first, so that a replaced root cannot name another successor.
func (p *Party) rootsWith(statements []string) (identity.Roots, []string) {
	p.mu.Lock()
	roots, kept := p.roots, slices.Clone(p.statements)
	p.mu.Unlock()
	kept = slices.DeleteFunc(kept, func(s string) bool { return strings.Contains(s, "~") })
	for _, s := range statements {
		if !slices.Contains(kept, s) {
			kept = append(kept, s)
		}
	}
	return roots.With(time.Now(), kept)
}

func (p *Party) adoptRoots(roots identity.Roots, statements []string) {
	p.mu.Lock()
	changed := !slices.Equal(statements, p.statements)
	p.roots, p.statements = roots, statements
	p.mu.Unlock()
	if changed && p.home != nil {
		_ = p.home.SaveStatements(statements)
	}
}

func (p *Party) addRevoked(entries []string) error {
	if len(entries) == 0 {
		return nil
	}
	all := p.Revoked().With(entries...)
	if all.Len() > maxRevoked || slices.ContainsFunc(entries, func(e string) bool { return len(e) > 80 || len(strings.Fields(e)) != 1 }) {
		return wire.Unexpected(wire.KindTrust)
	}
	p.mu.Lock()
	p.revoked = all
	p.mu.Unlock()
	if p.home != nil {
		_ = p.home.SaveRevoked(all)
	}
	return nil
}
