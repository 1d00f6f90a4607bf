package authority

import (
	"crypto/sha256"
	"slices"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/weir-relay/weir/identity"
)

// So many verified chains are kept, each of at most usualChain bytes.
const maxVerified, usualChain = 8192, 4 << 10

// verifiedChains spares the signatures of the chains that several links bring.
type verifiedChains struct {
	mu     sync.Mutex
	trust  *Trust // under whose roots they were verified
	byHash *simplelru.LRU[[sha256.Size]byte, *identity.Credential]
}

// Verify returns the credential in a chain, or nil if its root is not trusted.
func (a *Authority) Verify(chain string) *identity.Credential {
	v, key := &a.verified, sha256.Sum256([]byte(chain))
	v.mu.Lock()
	trust := a.Trust()
	if v.trust == nil || trust != v.trust && !slices.Equal(trust.Statements, v.trust.Statements) {
		v.byHash, _ = simplelru.NewLRU[[sha256.Size]byte, *identity.Credential](maxVerified, nil) // fails only on a size below 1
	}
	v.trust = trust
	cred, known := v.byHash.Get(key)
	v.mu.Unlock()
	if known {
		return cred
	}
	cred, err := trust.Roots.Verify(chain)
	if err != nil {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.trust == trust && len(chain) <= usualChain {
		v.byHash.Add(key, cred)
	}
	return cred
}
