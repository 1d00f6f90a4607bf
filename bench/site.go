package main

import (
	"context"
	"crypto/ed25519"
	"os"
	"path/filepath"
	"time"

	"filippo.io/age"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
)

const eventType = "reading"

// largeAllowance is far above what a run can reach, yet metered like any other.
var largeAllowance = identity.Allowance{Events: 1e8, Bytes: 1e11}

// A site is a throwaway folder with a relay's home.
type site struct {
	dir    string
	issuer *identity.Identity
}

func newSite() (*site, error) {
	dir, err := os.MkdirTemp("", "weir-bench")
	if err != nil {
		return nil, err
	}
	s := &site{dir: dir}
	key, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, err
	}
	// The servers and commands inherit this, and leave the user's own key alone.
	keyFile := filepath.Join(dir, "age-identity")
	if err := os.Setenv("WEIR_AGE_IDENTITY", keyFile); err != nil {
		return nil, err
	}
	if err := os.WriteFile(keyFile, []byte(key.String()), 0o600); err != nil {
		return nil, err
	}
	h, err := home.Init(filepath.Join(dir, "home"), home.InitOptions{})
	if err != nil {
		return nil, err
	}
	if s.issuer, err = h.Issuer(); err != nil {
		return nil, err
	}
	return s, writeCertificate(dir)
}

// ordinary returns a plain party's claims. To read a whole feed it must be wide.
func ordinary(wide bool) identity.Claims {
	return identity.Claims{
		Name: "bench", Allowance: largeAllowance, Expires: time.Now().Add(time.Hour),
		Publish: []identity.Grant{{Type: eventType}}, Subscribe: []identity.Grant{{Type: eventType, Wide: wide}},
	}
}

func (s *site) issue(claims identity.Claims) (*identity.Identity, error) {
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	cred, err := s.issuer.Issue(public, claims)
	return &identity.Identity{Key: key, Credential: cred, Roots: s.issuer.Roots}, err
}

// dial connects as a new identity.
func (s *site) dial(ctx context.Context, cfg client.Config, wide bool) (c *client.Client, err error) {
	if cfg.Identity, err = s.issue(ordinary(wide)); err != nil {
		return nil, err
	}
	return client.Dial(ctx, cfg)
}
