package login

import (
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
)

const (
	ticketLife  = 5 * time.Minute
	sessionLife = 12 * time.Hour
	// idleLife ends a session whose page has been closed.
	idleLife = time.Hour
	// maxPasses bounds the tickets, and the sessions. One more ends the oldest.
	maxPasses = 64
)

// A Pass is a ticket or a session: whoever has its secret acts as the admin.
type Pass struct {
	Admin *identity.Credential
	Ends  time.Time

	host string // in the admin's link
	hash [sha256.Size]byte
	used time.Time
}

type passes struct {
	mu  sync.Mutex
	all []Pass // oldest first
}

// lock also drops what has ended.
func (p *passes) lock(now time.Time) {
	p.mu.Lock()
	p.all = slices.DeleteFunc(p.all, func(x Pass) bool { return !now.Before(x.Ends) || now.Sub(x.used) >= idleLife })
}

func (p *passes) add(now time.Time, x Pass) (secret string) {
	secret = rand.Text()
	x.hash, x.used = sha256.Sum256([]byte(secret)), now
	p.lock(now)
	defer p.mu.Unlock()
	p.all = append(p.all[max(0, len(p.all)+1-maxPasses):], x)
	return secret
}

// index compares hashes, so that its time tells nothing of a secret.
func (p *passes) index(secret string) int {
	hash := sha256.Sum256([]byte(secret))
	return slices.IndexFunc(p.all, func(x Pass) bool { return x.hash == hash })
}

func (p *passes) use(now time.Time, secret string) (Pass, bool) {
	p.lock(now)
	defer p.mu.Unlock()
	i := p.index(secret)
	if i < 0 {
		return Pass{}, false
	}
	p.all[i].used = now
	return p.all[i], true
}

// take is use for the last time.
func (p *passes) take(now time.Time, secret string) (Pass, bool) {
	p.lock(now)
	defer p.mu.Unlock()
	i := p.index(secret)
	if i < 0 {
		return Pass{}, false
	}
	x := p.all[i]
	p.all = slices.Delete(p.all, i, i+1)
	return x, true
}

func (p *passes) hasHost(now time.Time, host string) bool {
	p.lock(now)
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.all, func(x Pass) bool { return strings.EqualFold(x.host, host) })
}
