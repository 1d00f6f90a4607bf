package home

import (
	"crypto/ed25519"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

// newUser gives the test a user folder and a working folder of its own.
func newUser(t *testing.T) {
	user := t.TempDir()
	for _, name := range []string{"HOME", "USERPROFILE", "XDG_CONFIG_HOME", "AppData"} {
		t.Setenv(name, user)
	}
	for _, name := range []string{"WEIR_HOME", "WEIR_AGE_IDENTITY", "WEIR_PASSPHRASE", "CREDENTIALS_DIRECTORY"} {
		t.Setenv(name, "")
	}
	t.Chdir(t.TempDir())
}

func read(path string) string { return string(must(os.ReadFile(path))) }

func write(path, text string) {
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path, []byte(text), 0o600))
}

func names(dir string) string {
	var list []string
	for _, entry := range must(os.ReadDir(dir)) {
		list = append(list, entry.Name())
	}
	return strings.Join(list, " ")
}

func newParty(roles ...identity.Role) *identity.Identity {
	rootPublic, root, _ := ed25519.GenerateKey(nil)
	public, key, _ := ed25519.GenerateKey(nil)
	claims := identity.Claims{Name: "alice", Roles: roles, Expires: time.Now().Add(time.Hour)}
	return &identity.Identity{Key: key, Credential: must(identity.IssueFromRoot(root, public, claims)), Roots: identity.NewRoots(rootPublic)}
}

func unlock(dir string, lock Lock) error {
	h, err := Open(dir, lock)
	if err == nil {
		_, err = h.Identity()
	}
	return err
}

func TestInit(t *testing.T) {
	newUser(t)
	now := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	must(Init("a/home/", InitOptions{Now: now}))
	h := must(Open("a/home", Lock{}))
	operator, relay, issuer := must(h.Identity()).Credential, must(h.RelayIdentity()).Credential, must(h.Issuer()).Credential

	for c, role := range map[*identity.Credential]identity.Role{operator: identity.RoleAdmin, relay: identity.RoleRelay} {
		own := c.Claims()
		publish, _ := c.PublishScope("*")
		subscribe, _ := c.SubscribeScope("*")
		if !slices.Equal(own.Roles, []identity.Role{role}) || !c.Has(role) || !publish.Wide() || !subscribe.Wide() ||
			c.Allowance() != (identity.Allowance{}) || c.Expires().Year() != 2022 || own.RenewUntil.Year() != 2120 {
			t.Errorf("%s", must(c.MarshalJSON()))
		}
	}
	if h.Credential().Name() != "operator" || issuer.Expires().Year() != 2030 || operator.Sponsors()[0].ID != issuer.ID() {
		t.Error("the operator is not below a ten-year issuer")
	}
	if !h.Roots().Keys()[0].Equal(must(h.keys.decrypt("a/home/root/key.age")).Public()) {
		t.Error("the root's key is not the trust anchor's")
	}

	check(h.RecordRun(Run{Address: "127.0.0.1:1"}))
	for _, dir := range []string{"a", filepath.Join(must(os.UserConfigDir()), "weir")} {
		check(filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
			if mode := must(d.Info()).Mode(); mode&0o077 != 0 && runtime.GOOS != "windows" {
				t.Errorf("%s has mode %v", path, mode)
			}
			return err
		}))
	}
	if got := names("a") + ": " + names("a/home"); got != "home: credential.jwt issuer key.age relay root roots.pem run.toml settings.toml" {
		t.Errorf("the layout is %s", got)
	}
}

func TestInitInAnEmptyFolder(t *testing.T) {
	newUser(t)
	check(os.Mkdir("lost+found", 0o700))
	before := must(os.Stat("."))
	must(must(Init(".", InitOptions{})).Issuer())
	if !os.SameFile(before, must(os.Stat(must(os.Getwd())))) || strings.Contains(names("."), stagingDir) {
		t.Errorf("the folder was replaced or littered: %s", names("."))
	}
}

func TestNothingIsOverwritten(t *testing.T) {
	newUser(t)
	must(Init("home", InitOptions{}))
	key := read("home/key.age")
	write("full/notes.txt", "")
	for dir, cause := range map[string]string{"home": "the home in", "full": "notes.txt"} {
		_, err := Init(dir, InitOptions{RootOut: "usb"})
		wantError(t, err, cause)
		if !errors.Is(err, ErrExists) || !errors.Is(Create(dir, newParty(), Lock{}, Settings{}), ErrExists) {
			t.Errorf("%s: want ErrExists", dir)
		}
	}
	if _, err := Init("new", InitOptions{RootOut: "home"}); !errors.Is(err, ErrExists) {
		t.Errorf("a root over another key: %v", err)
	}
	if read("home/key.age") != key || names(".") != "full home" {
		t.Errorf("something changed: %s", names("."))
	}
}

func TestRootOut(t *testing.T) {
	newUser(t)
	write("usb/notes.txt", "")
	h := must(Init("home", InitOptions{RootOut: "usb"}))
	if _, err := os.Stat("home/root"); err == nil || !h.Roots().Keys()[0].Equal(must(h.keys.decrypt("usb/key.age")).Public()) {
		t.Error("the root is not in its own folder alone")
	}
	_, err := Init("other", InitOptions{RootOut: "other/keys"})
	wantError(t, err, "inside the home")
}

func TestFailureLeavesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("scrypt is too slow for -short")
	}
	newUser(t)
	check(os.Mkdir("empty", 0o700))
	for _, dir := range []string{"new", "empty"} {
		wantError(t, (&draft{files: map[string][]byte{settingsFile: nil, "clash": nil, "clash/file": nil}}).place(dir), "cannot write")
		wantError(t, Create(dir, newParty(), Lock{}, Settings{Relay: "nowhere"}), "HOST:PORT")
		wantError(t, Create(dir, &identity.Identity{}, Lock{}, Settings{}), "without a key")
	}
	if names(".") != "empty" || names("empty") != "" {
		t.Errorf("left %q and %q", names("."), names("empty"))
	}

	// The folder fills while the user is at the prompt.
	_, err := Init("empty", InitOptions{RootOut: "usb", Lock: Lock{UsePassphrase: true, Passphrase: func() (string, error) {
		write("empty/notes.txt", "")
		return "secret", nil
	}}})
	if !errors.Is(err, ErrExists) || exists("usb") || names("empty") != "notes.txt" {
		t.Errorf("%v; left %q and %q", err, names("."), names("empty"))
	}
}

func TestRacingMakers(t *testing.T) {
	newUser(t)
	check(os.Mkdir("empty", 0o700))
	for _, dir := range []string{"new", "empty"} {
		var wg sync.WaitGroup
		winners := make(chan *Home, 8)
		for range cap(winners) {
			wg.Go(func() {
				if h, err := Init(dir, InitOptions{}); err == nil {
					winners <- h
				} else if !errors.Is(err, ErrExists) {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		if len(winners) != 1 {
			t.Fatalf("%s was made %d times", dir, len(winners))
		}
		check(unlock(dir, Lock{}))
	}
}

func TestRolesOfAnIssuedHome(t *testing.T) {
	newUser(t)
	id := newParty(identity.RoleRelay)
	check(Create("home", id, Lock{}, Settings{}))
	h := must(Open("home", Lock{}))
	if !must(h.RelayIdentity()).Key.Equal(id.Key) {
		t.Error("the relay is not the home's own identity")
	}
	_, err := h.Issuer()
	wantError(t, err, "--role issuer")
}

func TestNoHome(t *testing.T) {
	newUser(t)
	for _, dir := range []string{".", "missing", must(Locate(""))} {
		if _, err := Open(dir, Lock{}); !errors.Is(err, ErrNoHome) {
			t.Errorf("%s: %v", dir, err)
		}
	}
	t.Setenv("WEIR_HOME", "elsewhere")
	if got := must(Locate("")); got != "elsewhere" {
		t.Errorf("the default is %s", got)
	}
}

func TestDamagedFiles(t *testing.T) {
	newUser(t)
	must(Init("home", InitOptions{}))
	must(Init("other", InitOptions{}))
	for _, c := range []struct{ file, text, cause string }{
		{keyFile, "", "key.age is damaged"},
		{keyFile, read("home/key.age")[:300], "key.age is damaged"},
		{keyFile, read("home/relay/key.age"), "not the key of the credential"},
		{credentialFile, read("home/credential.jwt")[:300], "credential.jwt"},
		{credentialFile, read("other/credential.jwt"), "unknown root"},
		{rootsFile, "", "roots.pem is damaged"},
		{rootsFile, read("home/roots.pem") + read("other/roots.pem")[:50], "broken"},
		{settingsFile, "format = 2\nnew = true", "upgrade weir"},
	} {
		path := filepath.Join("home", c.file)
		good := read(path)
		write(path, c.text)
		wantError(t, unlock("home", Lock{}), c.cause)
		write(path, good)
	}
	check(os.Remove("home/key.age"))
	wantError(t, unlock("home", Lock{}), "key.age is missing")
}

func TestMailedFiles(t *testing.T) {
	newUser(t)
	check(Create("home", newParty(), Lock{}, Settings{Relay: "relay.example:1"}))
	chain := read("home/credential.jwt")
	write("home/credential.jwt", chain[:72]+"\n"+chain[72:])
	for _, path := range append(must(filepath.Glob("home/*")), must(Lock{}.source()).path) {
		write(path, "\ufeff"+strings.ReplaceAll(read(path), "\n", "\r\n")+"\r\n \r\n")
	}
	check(unlock("home", Lock{}))
}

func TestRelayAddress(t *testing.T) {
	newUser(t)
	h := must(Init("home", InitOptions{}))
	pinned := must(Init("pinned", InitOptions{Relay: "relay.example:1"}))
	before := h.RelayAddress()
	check(errors.Join(h.RecordRun(Run{Address: "[::1]:2"}), h.RecordRun(Run{Address: "[::1]:3"}), pinned.RecordRun(Run{Address: "[::1]:4"})))
	if got := before + " " + h.RelayAddress() + " " + pinned.RelayAddress(); got != "127.0.0.1:7460 [::1]:3 relay.example:1" {
		t.Errorf("got %s", got)
	}
}
