package testbed

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/testing/embedded"
	"github.com/weir-relay/weir/relay"
)

// StartAtHome runs a relay from a new home, so that it has an issuer. open is
// [relay.New] or a stand-in for it.
func StartAtHome(t testing.TB, network Network, policy string, open func(relay.Config) (*relay.Relay, error)) *Bed {
	t.Helper()
	if os.Getenv("WEIR_TESTBED") != t.Name() {
		path, err := embedded.NewAgeIdentity(t.TempDir())
		Check(t, err)
		t.Setenv("WEIR_AGE_IDENTITY", path)
		t.Setenv("WEIR_TESTBED", t.Name()) // a test's second organisation shares the key
	}
	b := &Bed{Organisation: &Organisation{t: t}, Network: network, Home: filepath.Join(t.TempDir(), "site"), t: t, open: open}
	h, err := home.Init(b.Home, home.InitOptions{Now: time.Now().Add(-48 * time.Hour)})
	Check(t, err)
	b.issuer, err = h.Issuer()
	Check(t, err)
	b.Identity, err = h.RelayIdentity()
	Check(t, err)
	b.Run(policy)
	t.Cleanup(b.Stop)
	return b
}

// OpenHome opens a home as it now is on disk.
func OpenHome(t testing.TB, dir string) (*home.Home, *identity.Identity) {
	t.Helper()
	h, err := home.Open(dir, home.Lock{})
	Check(t, err)
	id, err := h.Identity()
	Check(t, err)
	return h, id
}

// MakeHome saves an identity in a new folder.
func MakeHome(t testing.TB, id *identity.Identity, statements ...string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "home")
	Check(t, home.Create(dir, id, home.Lock{}, home.Settings{}, statements...))
	return dir
}

// Reach returns a context in which package admin reaches the relay from an address.
func (b *Bed) Reach(from string) context.Context {
	return adminclient.WithDialer(Context(b.t), b.Config(nil, from).Dial)
}

// CallAs makes one call as id.
func CallAs[Request, Item any](b *Bed, id *identity.Identity, method admin.Method[Request, Item], request Request) ([]Item, error) {
	ctx := b.Reach("")
	conn, err := adminclient.Dial(ctx, "relay.test:7460", nil, id)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return adminclient.Do(ctx, conn, method, request)
}

// Call makes one call as the operator, which must succeed.
func Call[Request, Item any](b *Bed, method admin.Method[Request, Item], request Request) []Item {
	b.t.Helper()
	_, operator := OpenHome(b.t, b.Home)
	items, err := CallAs(b, operator, method, request)
	Check(b.t, err)
	return items
}
