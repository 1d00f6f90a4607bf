package console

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
	ticketLife  = 5 * time.Minute
	sessionLife = 12 * time.Hour
	// idleLife ends a session whose page has been closed.
	idleLife = time.Hour
	// maxPasses bounds the tickets, and the sessions. One more ends the oldest.
	maxPasses = 64
)

// A pass is a ticket or a session: whoever has its secret acts as the admin.
type pass struct {
	admin *identity.Credential
	ends  time.Time
	// refused is why the pass no longer works. A page makes several calls at once, and each is to
	// get this answer.
	refused *wire.Refusal

	host string // in the admin's link
	hash [sha256.Size]byte
	used time.Time
}

type passes struct {
	mu  sync.Mutex
	all []pass // oldest first
}

// lock also drops what has ended.
func (p *passes) lock(now time.Time) {
	p.mu.Lock()
	p.all = slices.DeleteFunc(p.all, func(x pass) bool { return !now.Before(x.ends) || now.Sub(x.used) >= idleLife })
}

func (p *passes) add(now time.Time, x pass) (secret string) {
	secret = rand.Text()
	x.hash, x.used = sha256.Sum256([]byte(secret)), now
	p.lock(now)
	defer p.mu.Unlock()
	p.all = append(p.all[max(0, len(p.all)+1-maxPasses):], x)
	return secret
}

// update changes the pass with a secret, and returns it as it was. It compares hashes, so that
// its time tells nothing of a secret.
func (p *passes) update(now time.Time, secret string, change func(*pass)) (pass, bool) {
	hash := sha256.Sum256([]byte(secret))
	p.lock(now)
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.all, func(x pass) bool { return x.hash == hash })
	if i < 0 {
		return pass{}, false
	}
	was := p.all[i]
	change(&p.all[i])
	return was, true
}

// use returns a pass, and keeps it from ending as idle.
func (p *passes) use(now time.Time, secret string) (pass, bool) {
	return p.update(now, secret, func(x *pass) { x.used = now })
}

// take is use for the last time.
func (p *passes) take(now time.Time, secret string) (pass, bool) {
	return p.update(now, secret, func(x *pass) { x.ends = time.Time{} })
}

// refuse leaves a pass good for nothing but hearing why.
func (p *passes) refuse(now time.Time, secret string, why *wire.Refusal) {
	p.update(now, secret, func(x *pass) { x.refused = why })
}

// hasHost reports whether a working pass came from a link with this host name.
func (p *passes) hasHost(now time.Time, host string) bool {
	p.lock(now)
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.all, func(x pass) bool { return x.refused == nil && strings.EqualFold(x.host, host) })
}
