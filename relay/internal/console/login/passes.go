package login

import (
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	ticketLife = 5 * time.Minute
	// SessionLife is the longest that a session lasts.
	SessionLife = 12 * time.Hour
	// idleLife ends a session whose page has been closed.
	idleLife = time.Hour
	// maxPasses bounds the tickets, and the sessions. One more ends the oldest.
	maxPasses = 64
)

// A Pass is a ticket or a session: whoever has its secret acts as the admin.
type Pass struct {
	Admin *identity.Credential
	Ends  time.Time
	// Refused is why the pass no longer works. A page makes several calls at once, and each is to
	// get this answer.
	Refused *wire.Refusal

	host string // in the admin's link
	hash [sha256.Size]byte
	used time.Time
}

// Passes are the tickets, or the sessions.
type Passes struct {
	mu  sync.Mutex
	all []Pass // oldest first
}

// lock also drops what has ended.
func (p *Passes) lock(now time.Time) {
	p.mu.Lock()
	p.all = slices.DeleteFunc(p.all, func(x Pass) bool { return !now.Before(x.Ends) || now.Sub(x.used) >= idleLife })
}

// Add returns the secret of a new pass.
func (p *Passes) Add(now time.Time, x Pass) (secret string) {
	secret = rand.Text()
	x.hash, x.used = sha256.Sum256([]byte(secret)), now
	p.lock(now)
	defer p.mu.Unlock()
	p.all = append(p.all[max(0, len(p.all)+1-maxPasses):], x)
	return secret
}

// update changes the pass with a secret, and returns it as it was. It compares hashes, so that
// its time tells nothing of a secret.
func (p *Passes) update(now time.Time, secret string, change func(*Pass)) (Pass, bool) {
	hash := sha256.Sum256([]byte(secret))
	p.lock(now)
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.all, func(x Pass) bool { return x.hash == hash })
	if i < 0 {
		return Pass{}, false
	}
	was := p.all[i]
	change(&p.all[i])
	return was, true
}

// Use returns a pass, and keeps it from ending as idle.
func (p *Passes) Use(now time.Time, secret string) (Pass, bool) {
	return p.update(now, secret, func(x *Pass) { x.used = now })
}

// Take returns a pass, and ends it.
func (p *Passes) Take(now time.Time, secret string) (Pass, bool) {
	return p.update(now, secret, func(x *Pass) { x.Ends = time.Time{} })
}

// Refuse leaves a pass good for nothing but hearing why.
func (p *Passes) Refuse(now time.Time, secret string, why *wire.Refusal) {
	p.update(now, secret, func(x *Pass) { x.Refused = why })
}

// HasHost reports whether a working pass came from a link with this host name.
func (p *Passes) HasHost(now time.Time, host string) bool {
	p.lock(now)
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.all, func(x Pass) bool { return x.Refused == nil && strings.EqualFold(x.host, host) })
}
