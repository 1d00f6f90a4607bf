package home

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
)

// killedInit leaves in dir what an Init does that is killed after so many steps past its staging: the
// first writes the root, and each other moves a file. It reports whether those were all.
func killedInit(dir, rootOut string, steps int) (finished bool) {
	d := &draft{
		files:    map[string][]byte{settingsFile: nil, keyFile: nil, "issuer/key.age": nil},
		rootPath: filepath.Join(rootOut, keyFile), rootKey: []byte("the root of " + dir),
	}
	moves := slices.Concat(must(d.stage(dir)).Names, []string{settingsFile})
	write(filepath.Join(dir, stagingLock), "")
	if steps > 0 {
		check(writeRoot(d.rootPath, d.rootKey))
		for _, name := range moves[:steps-1] {
			check(os.Rename(filepath.Join(dir, stagedHome, name), filepath.Join(dir, name)))
		}
	}
	return steps > len(moves)
}

func TestAKilledInitCanBeRunAgain(t *testing.T) {
	for steps := 0; ; steps++ {
		newUser(t)
		if killedInit("home", "usb", steps) {
			break
		}
		h := must(Init("home", InitOptions{RootOut: "usb"}))
		must(h.RootKey("usb"))
		must(h.Identities())
		if strings.Contains(names("home"), stagingDir) {
			t.Errorf("after %d steps the home holds %s", steps, names("home"))
		}
	}

	// That one finished, so its root may be in use, even by a home that has lost its settings.
	for range 2 {
		if _, err := Init("home", InitOptions{RootOut: "usb"}); !errors.Is(err, ErrExists) {
			t.Errorf("over a finished home: %v", err)
		}
		os.Remove("home/settings.toml")
	}
	killedInit("other", "elsewhere", 1)
	if _, err := Init("other", InitOptions{RootOut: "usb"}); !errors.Is(err, ErrExists) || read("usb/key.age") != "the root of home" {
		t.Errorf("over another home's root: %v", err)
	}
}

func TestAKilledIssueIsRecordedByTheNext(t *testing.T) {
	newUser(t)
	h := must(Init("home", InitOptions{}))
	first := issueFrom(h)
	check(h.Issue("alice", first, Lock{}, Settings{}))
	check(Create("stranger", issueFrom(h), Lock{}, Settings{}))
	for _, dir := range []string{"alice", "stranger"} {
		wantError(t, h.Issue(dir, issueFrom(h), Lock{}, Settings{}), "use it as it is")
	}
	if got := names("home/issued"); got != first.Credential.ID().String()+".jwt" {
		t.Errorf("the records are %s", got)
	}
}

func TestAKilledRootRotationCanBeRunAgain(t *testing.T) {
	for _, succeeded := range []bool{false, true} {
		newUser(t)
		h := must(Init("home", InitOptions{RootOut: "old"}))
		r := Rotation{Root: "old", RootOut: "new", Now: time.Now(), Overlap: time.Hour}
		root := must(h.saveNewRoot("new"))
		if succeeded {
			must(h.handOver(r))
		}
		if issuer := must(h.RotateRoot(r)); issuer.Root() != identity.IDOf(publicOf(root)) {
			t.Errorf("the issuer is under %s, and not the root that was saved", issuer.Root())
		}
		must(must(h.Reopen()).Identities())
		_, err := h.RotateRoot(r)
		wantError(t, err, "has been replaced")
	}
}
