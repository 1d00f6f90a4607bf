package mesh

import (
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/lru"
)

const (
	// maxPublishers is as many as an outbox takes its reader to remember.
	maxPublishers    = 4096
	maxPublisherText = 16 << 20
)

// publishers are the trusted credentials that a neighbour has sent for its events.
type publishers struct {
	byHash lru.Cache[[32]byte, *publisher]
	text   int
}

type publisher struct {
	chain string
	cred  *identity.Credential // nil if it is no longer trusted
	trust uint64               // the count of changes to the roots when it was verified
}

func newPublishers() *publishers {
	p := new(publishers)
	p.byHash = lru.New(maxPublishers, func(_ [32]byte, old *publisher) { p.text -= len(old.chain) })
	return p
}

// add does nothing if cred is nil.
func (p *publishers) add(cred *identity.Credential, trust uint64) {
	if cred == nil {
		return
	}
	p.byHash.Remove(cred.Hash())
	p.byHash.Add(cred.Hash(), &publisher{cred.String(), cred, trust})
	for p.text += len(cred.String()); p.text > maxPublisherText; {
		p.byHash.RemoveOldest()
	}
}

// get verifies a credential again if the roots have changed.
func (p *publishers) get(hash [32]byte, trust uint64, verify func(string) *identity.Credential) *identity.Credential {
	known, ok := p.byHash.Peek(hash)
	if !ok {
		return nil
	}
	if known.trust != trust {
		known.cred, known.trust = verify(known.chain), trust
	}
	return known.cred
}
