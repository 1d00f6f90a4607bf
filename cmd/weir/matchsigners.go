package main

import (
	"sync"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/proof"
)

// keptSigners bounds the credentials that `weir match` remembers.
const keptSigners = 8192

// lineSigners names the publishers of signed lines as this home's relay would.
type lineSigners struct {
	roots   func() identity.Roots
	byChain lru.Shared[string, *filter.Signer]
}

func newLineSigners(g *globals) *lineSigners {
	return &lineSigners{byChain: lru.NewShared[string, *filter.Signer](keptSigners), roots: sync.OnceValue(func() identity.Roots {
		h, err := g.openHome()
		if err != nil {
			note("The publishers of signed lines have ids but no names, since no home says whom to trust; give --home.")
			return identity.Roots{}
		}
		return h.Roots()
	})}
}

// find returns nil unless the proof has a credential under a root that the home trusts.
func (s *lineSigners) find(text string) *filter.Signer {
	if s == nil {
		return nil
	}
	chain, _, damaged := proof.Split(text)
	if damaged != nil {
		return nil
	}
	by, known := s.byChain.Get(chain)
	if !known {
		if cred, err := s.roots().Verify(chain); err == nil {
			by = cred.Signer()
		}
		s.byChain.Add(chain, by)
	}
	return by
}
