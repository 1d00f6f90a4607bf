package demo

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"filippo.io/age"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
)

const (
	credentialLife = 365 * 24 * time.Hour
	pollEvery      = 20 * time.Millisecond
)

// A Organisation is a throwaway organisation. All its files are in one temporary folder, and its
// keys open with an age identity of its own.
type Organisation struct {
	Dir         string
	AgeIdentity string // the file that opens every home
	Operator    string // the admin's home

	operator, issuer *identity.Identity
}

// A Node is where one of a site's relays listens.
type Node struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	HTTP    string `json:"http"`
	DNS     string `json:"dns"`
}

// NewOrganisation makes a site whose operator dials relay by default. It must be closed.
func NewOrganisation(relay string) (*Organisation, error) {
	dir, err := os.MkdirTemp("", "weir-demo-")
	if err != nil {
		return nil, fmt.Errorf("%w; name a folder that can be written in TMPDIR (TMP on Windows)", err)
	}
	s := &Organisation{Dir: dir, AgeIdentity: filepath.Join(dir, "age.txt"), Operator: filepath.Join(dir, "operator")}
	if err := s.found(relay); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Organisation) found(relay string) error {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		return err
	}
	if err := os.WriteFile(s.AgeIdentity, []byte(key.String()+"\n"), 0o600); err != nil {
		return err
	}
	h, err := home.Init(s.Operator, home.InitOptions{Lock: home.Lock{AgeIdentity: s.AgeIdentity}, Relay: relay})
	if err != nil {
		return err
	}
	if s.issuer, err = h.Issuer(); err != nil {
		return err
	}
	s.operator, err = h.Identity()
	return err
}

// Close removes the site's folder.
func (s *Organisation) Close() error { return os.RemoveAll(s.Dir) }

// Issue makes an identity.
func (s *Organisation) Issue(terms admin.Terms) (*identity.Identity, error) {
	terms.TTL = admin.Seconds(credentialLife.Seconds())
	claims, err := terms.Claims(time.Now())
	if err != nil {
		return nil, err
	}
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	cred, err := s.issuer.Issue(public, claims)
	return &identity.Identity{Key: key, Credential: cred, Roots: s.issuer.Roots}, err
}

// SaveHome saves an identity in a home, and returns its folder.
func (s *Organisation) SaveHome(id *identity.Identity) (string, error) {
	dir := filepath.Join(s.Dir, id.Credential.Name())
	return dir, home.Create(dir, id, home.Lock{AgeIdentity: s.AgeIdentity}, home.Settings{})
}

// RelayHome makes the home of a relay that carries every type.
func (s *Organisation) RelayHome(name string) (string, error) {
	all := []string{"*"}
	id, err := s.Issue(admin.Terms{Name: name, Roles: []identity.Role{identity.RoleRelay}, Publish: all, Subscribe: all, Wide: true})
	if err != nil {
		return "", err
	}
	return s.SaveHome(id)
}

// AwaitMesh returns once each relay can reach all the others.
func (s *Organisation) AwaitMesh(ctx context.Context, nodes []Node) error {
	for _, node := range nodes {
		err := await(ctx, func() (bool, error) {
			peers, err := call(ctx, s, node, admin.Peers, admin.None{})
			reached := 0
			for _, peer := range peers {
				if peer.State != admin.PeerUp {
					return false, nil
				}
				reached += peer.Relays
			}
			return reached >= len(nodes)-1, err
		})
		if err != nil {
			return fmt.Errorf("linking the relay %s: %w", node.Name, err)
		}
	}
	return nil
}

// call makes one admin call as the operator.
func call[Request, Item any](ctx context.Context, s *Organisation, at Node, method admin.Method[Request, Item], request Request) ([]Item, error) {
	conn, err := admin.Dial(ctx, at.Address, nil, s.operator)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return admin.Do(ctx, conn, method, request)
}

// await asks until the answer is yes or an error, or ctx ends.
func await(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if !Pause(ctx, pollEvery) {
			return context.Cause(ctx)
		}
	}
}

// Pause waits for d, and reports false if ctx ends first.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
