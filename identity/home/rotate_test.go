package home

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/weir-relay/weir/identity"
)

func issueFrom(h *Home) *identity.Identity {
	issuer := must(h.Issuer())
	public, key, _ := ed25519.GenerateKey(nil)
	claims := identity.Claims{Name: "alice", Expires: time.Now().AddDate(1, 0, 0)}
	return &identity.Identity{Key: key, Credential: must(issuer.Issue(public, claims)), Roots: issuer.Roots}
}

func newAgeIdentity(path string) (recipient string) {
	id := must(age.GenerateX25519Identity())
	write(path, id.String())
	return id.Recipient().String()
}

func TestReplaceCutShort(t *testing.T) {
	newUser(t)
	h := must(Init("home", InitOptions{}))
	ownID := func() identity.ID { return must(must(Open("home", Lock{})).Identity()).Credential.ID() }
	second, third := issueFrom(h), issueFrom(h)

	check(h.writeKey(h.stagedKey(".", second.Credential.ID()), second.Key))
	if ownID() != h.Credential().ID() {
		t.Error("a key without its credential took over")
	}
	check(h.writeCredential(".", second.Credential))
	check(h.writeKey(h.stagedKey(".", third.Credential.ID()), third.Key))
	if ownID() != second.Credential.ID() {
		t.Error("the home lost a key whose credential was written")
	}
	check(h.Replace(third))
	check(h.SaveCredential(second.Credential))
	if left := must(filepath.Glob("home/key*")); ownID() != third.Credential.ID() || len(left) != 1 {
		t.Errorf("the home is %s with the keys %q, want %s with one", ownID(), left, third.Credential.ID())
	}
}

func TestReplaceKeepsEveryRecipient(t *testing.T) {
	newUser(t)
	org := must(Init("org", InitOptions{}))
	check(Create("home", issueFrom(org), Lock{Recipients: []string{newAgeIdentity("a"), newAgeIdentity("b")}}, Settings{}))
	next := issueFrom(org)
	check(must(Open("home", Lock{AgeIdentity: "a"})).Replace(next))
	if !must(must(Open("home", Lock{AgeIdentity: "b"})).Identity()).Key.Equal(next.Key) {
		t.Error("the other recipient opens another key")
	}
}

func TestReplaceKeepsThePassphrase(t *testing.T) {
	if testing.Short() {
		t.Skip("scrypt is too slow for -short")
	}
	newUser(t)
	org := must(Init("org", InitOptions{}))
	t.Setenv("WEIR_PASSPHRASE", "right")
	check(Create("home", issueFrom(org), Lock{UsePassphrase: true}, Settings{}))
	t.Setenv("WEIR_PASSPHRASE", "mistyped")
	wantError(t, must(Open("home", Lock{})).Replace(issueFrom(org)), "wrong passphrase")
	t.Setenv("WEIR_PASSPHRASE", "right")
	check(must(Open("home", Lock{})).Replace(issueFrom(org)))
	if !byPassphrase("home/key.age") {
		t.Error("the new key is not under a passphrase")
	}
}

func TestRotateIssuer(t *testing.T) {
	for _, stolen := range []bool{false, true} {
		newUser(t)
		h := must(Init("home", InitOptions{RootOut: "usb"}))
		old, now := must(h.Credentials()), time.Now().Truncate(time.Second)
		if _, err := h.RotateIssuer(Rotation{Now: now}); !errors.Is(err, ErrNoRoot) {
			t.Errorf("without the root: %v", err)
		}
		issuer := must(h.RotateIssuer(Rotation{Root: "usb", Now: now, Overlap: time.Hour, Stolen: stolen}))

		h = must(h.Reopen())
		revoked := must(h.Revoked())
		for i, id := range must(h.Identities()) {
			c := id.Credential
			isIssuer := c.ID() == issuer.ID()
			if newKey := c.ID() != old[i].ID(); newKey != (stolen || isIssuer) || !isIssuer && c.Sponsors()[0].ID != issuer.ID() {
				t.Errorf("stolen %v: %s", stolen, must(c.MarshalJSON()))
			}
			if revoked.Check(c) != nil || (revoked.Check(old[i]) != nil) != stolen {
				t.Errorf("stolen %v: the revocations are wrong about %s", stolen, c.Name())
			}
		}
		until := map[bool]time.Time{true: now, false: now.Add(time.Hour)}[stolen]
		if r := must(h.Retired()); len(r) != 1 || r[0].ID != old[1].ID() || r[0].Stolen != stolen || !r[0].Until.Equal(until) {
			t.Errorf("stolen %v: retired %v", stolen, r)
		}
	}
}

func TestRotateRoot(t *testing.T) {
	newUser(t)
	h := must(Init("home", InitOptions{RootOut: "first"}))
	before, now := issueFrom(h), time.Now().Truncate(time.Second)
	_, err := h.RotateRoot(Rotation{Root: "first", RootOut: "first", Now: now})
	wantError(t, err, "refusing to overwrite")
	must(h.RotateRoot(Rotation{Root: "first", RootOut: "second", Now: now, Overlap: time.Hour}))
	_, err = h.RotateRoot(Rotation{Root: "first", RootOut: "third", Now: now})
	wantError(t, err, "has been replaced")

	// A relay that is behind must not make the home forget its own root.
	check(h.SaveStatements(nil))
	h = must(h.Reopen())
	check(Create("issued", issueFrom(h), Lock{}, Settings{}, h.Statements()...))
	old := must(must(Open("issued", Lock{})).Roots().Verify(before.Credential.String()))
	if !old.Expires().Equal(now.Add(time.Hour)) || h.Credential().Root() == old.Root() {
		t.Errorf("the old root ends at %v, and the operator is under %s", old.Expires(), h.Credential().Root())
	}
}

func TestPendingKeyOutlastsAFailure(t *testing.T) {
	newUser(t)
	first := must(Prepare("home", Lock{}, "token"))
	if !must(Prepare("home", Lock{}, "token")).Key.Equal(first.Key) {
		t.Error("a second run has another key")
	}
	if must(Prepare("other", Lock{}, "token")).Key.Equal(first.Key) || names(".") != "" {
		t.Errorf("two homes share a key, or preparing left %q", names("."))
	}
	first.Discard()
	if must(Prepare("home", Lock{}, "token")).Key.Equal(first.Key) {
		t.Error("a discarded key came back")
	}
}

func TestRestoreRefusesADamagedBackup(t *testing.T) {
	newUser(t)
	var file bytes.Buffer
	must(must(Init("home", InitOptions{})).Backup(&file, BackupOptions{Records: bytes.Repeat([]byte("{}\n"), 50_000)}))
	whole := file.Bytes()
	for _, size := range []int{0, 30, len(whole) / 2, len(whole) - 1} {
		if _, err := Restore("new", bytes.NewReader(whole[:size]), Lock{}); !errors.Is(err, ErrNotBackup) {
			t.Errorf("cut to %d bytes: %v", size, err)
		}
	}
	if _, err := os.Stat("new"); err == nil {
		t.Fatal("a failed restore left a folder")
	}
	must(must(Restore("new", &file, Lock{})).RootKey(""))
}

func TestALargeFileIsBackedUpWhole(t *testing.T) {
	newUser(t)
	h, large := must(Init("home", InitOptions{})), strings.Repeat("x", maxTextSize+1)
	write("home/large", large)
	var file bytes.Buffer
	events := func(yield func([]byte, error) bool) { yield([]byte("event\n"), nil) }
	must(h.Backup(&file, BackupOptions{Records: []byte("record\n"), Events: events}))
	restored := must(Restore("new", &file, Lock{}))
	if string(must(os.ReadFile("new/large"))) != large || string(must(os.ReadFile(restored.RestorePath()))) != "record\nevent\n" {
		t.Error("a file came back changed")
	}
}

func TestRestoreTakesOnlyKnownFormats(t *testing.T) {
	newUser(t)
	key := must(age.GenerateX25519Identity())
	write("key.txt", key.String())
	var file bytes.Buffer
	must(must(Init("home", InitOptions{})).Backup(&file, BackupOptions{Lock: Lock{Recipients: []string{key.Recipient().String()}}}))
	archive := must(io.ReadAll(must(age.Decrypt(&file, key))))
	for version, known := range map[byte]bool{'1': true, '3': false} {
		archive[512] = version // the first entry's text follows its header
		sealed := must(age.Encrypt(&file, key.Recipient()))
		must(sealed.Write(archive))
		check(sealed.Close())
		_, err := Restore("from-"+string(version), &file, Lock{AgeIdentity: "key.txt"})
		if known && err != nil || !known && (err == nil || !strings.Contains(err.Error(), "upgrade weir")) {
			t.Errorf("format %c: %v", version, err)
		}
		file.Reset()
	}
}
