package home_test

import (
	"crypto/ed25519"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
)

func TestAJobsHomeOpensWithoutAConfigurationFolder(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	file := filepath.Join(t.TempDir(), "file")
	check(os.WriteFile(file, nil, 0o600))
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "AppData"} {
		t.Setenv(name, file)
	}
	t.Setenv("WEIR_AGE_IDENTITY", "")
	rootKey, root, err := ed25519.GenerateKey(nil)
	check(err)
	public, key, err := ed25519.GenerateKey(nil)
	check(err)
	cred, err := identity.IssueFromRoot(root, public, identity.Claims{Name: "ci", Expires: time.Now().Add(time.Hour)})
	check(err)
	id, dir := &identity.Identity{Key: key, Credential: cred, Roots: identity.NewRoots(rootKey)}, t.TempDir()
	if home.CreateForJob(dir, id, home.Lock{AgeIdentity: file}, home.Settings{}, nil) == nil {
		t.Fatal("an age identity that was named and is of no use was passed over")
	}
	check(home.CreateForJob(dir, id, home.Lock{}, home.Settings{}, nil))
	h, err := home.Open(dir, home.Lock{})
	check(err)
	_, err = h.Identity()
	check(err)
}
