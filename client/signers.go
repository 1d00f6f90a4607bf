package client

import (
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	// maxSigners is above the number of credentials that a relay assumes we remember.
	maxSigners = 8192
	// credentialWait is how long a packet waits for a credential that was asked for.
	credentialWait = 5 * time.Second
)

// A signer is a publisher's credential, or the wait for one.
type signer struct {
	known chan struct{} // closed once the rest is set
	asked time.Time
	cred  *identity.Credential
	key   *pla.PublicKey
}

func (s *signer) isKnown() bool {
	select {
	case <-s.known:
		return true
	default:
		return false
	}
}

// signers keeps the publishers' credentials that the relay has sent.
type signers struct {
	self *home.Client
	wake chan struct{}

	mu     sync.Mutex
	byHash lru.Cache[[32]byte, *signer]
	wants  []byte // frames that ask for credentials
}

func newSigners(self *home.Client, wake chan struct{}) *signers {
	return &signers{self: self, wake: wake, byHash: lru.New[[32]byte, *signer](maxSigners, nil)}
}

// learn keeps a credential if it verifies. If not, packets that name it will fail.
func (ss *signers) learn(chain string) {
	cred, err := ss.self.Roots().Verify(chain)
	if err != nil {
		return
	}
	key, err := pla.NewPublicKey(cred.Key())
	if err != nil {
		return
	}
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if s := ss.entry(cred.Hash()); !s.isKnown() {
		s.cred, s.key = cred, key
		close(s.known)
	}
}

// find returns the signer with the given credential, and asks for it if need be.
func (ss *signers) find(now time.Time, hash [32]byte) *signer {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s := ss.entry(hash)
	if !s.isKnown() && now.Sub(s.asked) > credentialWait && len(ss.wants) < wire.MaxBody {
		s.asked = now
		ss.wants = wire.AppendFrame(ss.wants, wire.KindWantCredential, hash[:])
		async.Wake(ss.wake)
	}
	return s
}

// forget drops the known credentials, which are then verified anew as they are needed.
func (ss *signers) forget() {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for _, hash := range ss.byHash.Keys() {
		if s, _ := ss.byHash.Peek(hash); s.isKnown() {
			ss.byHash.Remove(hash)
		}
	}
}

func (ss *signers) entry(hash [32]byte) *signer {
	s, ok := ss.byHash.Get(hash)
	if !ok {
		s = &signer{known: make(chan struct{})}
		ss.byHash.Add(hash, s)
	}
	return s
}

func (ss *signers) appendWants(dst []byte) []byte {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	dst, ss.wants = append(dst, ss.wants...), nil
	return dst
}
