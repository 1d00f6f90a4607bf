// Package embedded has the steps of running a relay inside a test, which testbed and relaytest share.
package embedded

import (
	"context"
	"crypto/ed25519"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"filippo.io/age"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/relay"
)

// NewAgeIdentity writes a file in dir that locks homes in place of the user's own, and returns its path.
func NewAgeIdentity(dir string) (string, error) {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "age-identity")
	return path, os.WriteFile(path, []byte(key.String()), 0o600)
}

// Claims returns those of an identity with no grant and no rate limit, valid from a day ago for 100 days.
func Claims(name string) identity.Claims {
	return identity.Claims{Name: name, IssuedAt: time.Now().Add(-24 * time.Hour), Expires: time.Now().Add(100 * 24 * time.Hour)}
}

// Issue makes an identity with a new key.
func Issue(issuer *identity.Identity, claims identity.Claims) (*identity.Identity, error) {
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	cred, err := issuer.Issue(public, claims)
	return &identity.Identity{Key: key, Credential: cred, Roots: issuer.Roots}, err
}

// Serve runs a relay until stop is called, which waits for it. It calls failed if the relay does.
func Serve(r *relay.Relay, ln net.Listener, failed func(error)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := r.Serve(ctx, ln); err != nil {
			failed(err)
		}
	})
	return func() { cancel(); serving.Wait() }
}
