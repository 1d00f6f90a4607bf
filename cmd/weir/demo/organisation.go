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

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
)

const (
	credentialLife = 365 * 24 * time.Hour
	pollEvery      = 20 * time.Millisecond
)

// An Organisation is a throwaway organisation. All its files are in one temporary folder, and its
// keys open with an age identity of its own.
type Organisation struct {
	Dir         string
	AgeIdentity string // the file that opens every home
	Operator    string // the admin's home

	home             *home.Home // the operator's
	operator, issuer *identity.Identity
}

// A Node is where one of an organisation's relays listens.
type Node struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	HTTP    string `json:"http"`
	DNS     string `json:"dns"`
}

// NewOrganisation makes an organisation. It must be closed.
func NewOrganisation() (*Organisation, error) {
	dir, err := os.MkdirTemp("", "weir-demo-")
	if err != nil {
		return nil, fmt.Errorf("%w; name a folder that can be written in TMPDIR (TMP on Windows)", err)
	}
	o := &Organisation{Dir: dir, AgeIdentity: filepath.Join(dir, "age.txt"), Operator: filepath.Join(dir, "operator")}
	if err := o.create(); err != nil {
		return nil, errors.Join(err, o.Close())
	}
	return o, nil
}

func (o *Organisation) create() error {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		return err
	}
	if err := os.WriteFile(o.AgeIdentity, []byte(key.String()+"\n"), 0o600); err != nil {
		return err
	}
	o.home, err = home.Init(o.Operator, home.InitOptions{Lock: home.Lock{AgeIdentity: o.AgeIdentity}})
	if err != nil {
		return err
	}
	if o.issuer, err = o.home.Issuer(); err != nil {
		return err
	}
	o.operator, err = o.home.Identity()
	return err
}

// Close removes the organisation's folder.
func (o *Organisation) Close() error { return os.RemoveAll(o.Dir) }

// Issue makes an identity that relays take as named.
func (o *Organisation) Issue(terms admin.Terms) (*identity.Identity, error) {
	return o.issueByInvite(terms, "")
}

// issueByInvite makes an identity as a shared invite does, if one is given.
func (o *Organisation) issueByInvite(terms admin.Terms, invite string) (*identity.Identity, error) {
	terms.TTL = admin.Seconds(credentialLife.Seconds())
	claims, err := terms.Claims(time.Now())
	if err != nil {
		return nil, err
	}
	claims.Invite = invite
	return o.IssueClaims(claims)
}

// dial connects a new identity.
func (o *Organisation) dial(ctx context.Context, at Node, terms admin.Terms) (*client.Client, error) {
	id, err := o.Issue(terms)
	if err != nil {
		return nil, err
	}
	return client.Dial(ctx, client.Config{Identity: id, Relay: at.Address})
}

// IssueClaims makes an identity whose credential has exactly these claims.
func (o *Organisation) IssueClaims(claims identity.Claims) (*identity.Identity, error) {
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	cred, err := o.issuer.Issue(public, claims)
	return &identity.Identity{Key: key, Credential: cred, Roots: o.issuer.Roots}, err
}

// SaveHome saves an identity in a home, and returns its folder.
func (o *Organisation) SaveHome(id *identity.Identity) (string, error) {
	dir := filepath.Join(o.Dir, id.Credential.Name())
	return dir, home.Create(dir, id, home.Lock{AgeIdentity: o.AgeIdentity}, home.Settings{})
}

// RelayHome makes the home of a relay that carries every type.
func (o *Organisation) RelayHome(name string) (string, error) {
	all := []string{"*"}
	id, err := o.Issue(admin.Terms{Name: name, Roles: []identity.Role{identity.RoleRelay}, Publish: all, Subscribe: all, Wide: true})
	if err != nil {
		return "", err
	}
	return o.SaveHome(id)
}

// AwaitMesh returns once each relay can reach all the others.
func (o *Organisation) AwaitMesh(ctx context.Context, nodes []Node) error {
	for _, node := range nodes {
		err := await(ctx, func() (bool, error) {
			peers, err := call(ctx, o, node, admin.Peers, admin.None{})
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
func call[Request, Item any](ctx context.Context, o *Organisation, at Node, method admin.Method[Request, Item], request Request) ([]Item, error) {
	conn, err := adminclient.Dial(ctx, at.Address, nil, o.operator)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return adminclient.Do(ctx, conn, method, request)
}

// await asks until the answer is yes or an error, or ctx ends.
func await(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if !async.Sleep(ctx, pollEvery) {
			return context.Cause(ctx)
		}
	}
}
